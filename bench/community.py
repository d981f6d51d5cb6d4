"""A busy community: 2,000 members write in one minute, and 200 of them ask the bot. Pacing and rate limits are on.
The bot has docs and hand-off, as in the tutorial, and the channel is silent until the first question.

`python -m bench.community [discord] [telegram]`. Telegram takes 20 messages a minute in a group, so it runs for 11.
"""

import asyncio
import json
import re
import statistics
import sys
import time

from replylane.host.testing import until

from .stage import Stage, header, row

MEMBERS, QUESTIONS, SECONDS = 2000, 200, 60
MEMBER_ROLE = 41
PATIENCE = 1200
TALK = "Has anyone else tried the new release? It works for me."


class Community(Stage):
    def __init__(self, platform):
        super().__init__(platform, gap=0.05, delay=1)
        self.sizes, self.answered = {}, {}

    def answer(self, request):
        for number in re.findall(r"question (\d+)", request.prompt):
            self.sizes[int(number)] = len(json.dumps(request.raw))
        return super().answer(request)

    def _saw(self, chat, text):
        super()._saw(chat, text)
        for number in re.findall(r"answered (\d+) fully", text):
            self.answered.setdefault(int(number), time.monotonic())


async def measure(platform):
    async with Community(platform) as stage:
        chat, members = stage.kit.chat, range(10_000, 10_000 + MEMBERS)
        group, rule = chat.group(), {"threads": True, "staff_roles": ["admin"]}
        place = group
        if platform == "discord":
            chat.roles = {member: [MEMBER_ROLE] for member in members}
            place, rule = chat.server(group), {"threads": True, "roles": [MEMBER_ROLE]}
        stage.kit.tree(plugins={"entries": {"handoff": {}}})
        (stage.folder / "docs").mkdir()
        (stage.folder / "docs/index.md").write_text("# Welcome")
        await stage.start(
            channel={"pacing": True, "streaming": True, "groups": {str(place): rule}},
            agent={"knowledge": ["docs"]},
        )
        chat.enforce_rate_limits = True
        asked, began = {}, time.monotonic()
        for count, member in enumerate(members):
            await asyncio.sleep(began + count * SECONDS / MEMBERS - time.monotonic())
            if count % (MEMBERS // QUESTIONS):
                chat.say(member, TALK, chat=group)
            else:
                asked[member] = time.monotonic()
                chat.say(member, f"Here is question {member}, please.", chat=group, mention=True)
        try:
            await until(lambda: asked.keys() <= stage.answered.keys(), PATIENCE)
        finally:
            waits = [stage.answered[each] - at for each, at in asked.items() if each in stage.answered]
            first, last = stage.sizes[min(asked)], stage.sizes.get(max(asked), 0)
            threads = {message.thread for message in chat.messages(group)} - {None}
            counts = (len(waits), len(threads), chat.rate_limited, first, last, last / first)
            row(platform, *counts, statistics.median(waits), max(waits))
        return not chat.rate_limited and last <= 2 * first


async def measure_all(platforms):
    sizes = ("characters in the first request", "in the last", "ratio")
    header("platform", "answered", "in threads", "429s", *sizes, "median wait, s", "longest")
    assert all(await asyncio.gather(*map(measure, platforms))), "a 429, or requests that grow"


if __name__ == "__main__":
    asyncio.run(measure_all(sys.argv[1:] or ["discord", "telegram"]))
