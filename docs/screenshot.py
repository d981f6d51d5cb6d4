"""Takes the console's screenshot from a real host, on simulated platforms with made-up people and usage.

`python docs/screenshot.py` writes docs/console.png. Given a folder, it writes every page there instead, for a
phone and a desktop, light and dark. It needs `chromium` on the PATH.
"""

import asyncio
import io
import itertools
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from PIL import Image
from playwright.async_api import async_playwright

from replylane.host.features.schedules.manager import JobManager
from replylane.host.store.usage import day_of
from replylane.host.testing import Answer, Bot, call

SCREENS = {"desktop": {"width": 1180, "height": 820}, "phone": {"width": 390, "height": 800}}
SKILL = "---\nname: trip-planner\ndescription: Plans a trip by train.\n---\nAsk for the dates first.\n{}\n"


def footer(api):
    @api.on("message_sending", priority=10, previews="ignore")
    async def sign(event):
        return {"content": f"{event.content}\n\n_Sent by a bot_"}


def guard(api):
    @api.before_deliver
    async def check_links(payload, info):
        await asyncio.sleep(0.02)
        return payload

    @api.on("skill_proposal_evaluate")
    async def lint(event):
        finding = {
            "rule_id": "vague",
            "severity": "warn",
            "message": "Say which timetable.",
            "file": "SKILL.md",
        }
        return {"decision": "pass", "summary": "Nothing unsafe.", "findings": [finding]}

    @api.tool
    async def weather(city: str) -> str:
        """Today's weather."""
        await asyncio.sleep(0.1)
        return "14 °C, light rain"


async def populate(bot):
    """Returns the pages to show, by name."""
    await bot.start(
        footer,
        guard,
        channel={"dm_policy": "pairing"},
        model={"name": "example-large", "price": {"input": 3, "output": 15}},
    )
    host, chance = bot.host, random.Random(1)
    for user, name in [(21, "Grace"), (22, "Linus"), (23, "Ada"), (24, "Katherine")]:
        await bot.ask("Hello", user, name=name)
    for user in ("21", "22"):
        await bot.operator.pairing.approve(user, by="telegram:default:1")
        await bot.chat.wait_for(int(user), "approved")
    await bot.ask("Can I try this bot?", 25, name="Alan")
    bot.chat.fail(22, "refused")
    await bot.ask("Summarize this thread for me", 22, name="Linus")
    bot.model.reply(Answer(tool_calls=[call("weather", city="Oslo")]), "Yes: it is 14 °C with light rain.")
    await bot.ask("Do I need an umbrella in Oslo?", 21, name="Grace")
    host.tracer.flush()
    [trace], [session] = await host.store.traces.find(1, sender="21"), await host.store.sessions.latest(1)
    for back in range(30):
        calls = chance.randrange(40, 160) - back
        row = (day_of(time.time() - back * 86400), calls, calls * 1900, calls * chance.randrange(250, 600))
        await host.store.db.write(
            """INSERT INTO spending VALUES ('everyone', $1, '', 'main', 'example-small', 0,
            $2, $3, $4, $3 / 2, $3 + $4, ($3 + 5 * $4) / 1e6, 0)""",
            *row,
        )
    timetable, workshop = JobManager(host.store, host.config), host.skills.workshop
    await timetable.add(
        "Send me the weather and my agenda.",
        cron="0 8 * * 1-5",
        name="Morning brief",
        creator="telegram:default:1",
    )
    await timetable.add("Remind me to water the plants", at="in 3h", creator="telegram:default:1")
    await workshop.apply(
        (await workshop.propose({"SKILL.md": SKILL.format("Prefer day trains.").encode()})).proposal.id
    )
    review = await workshop.propose({"SKILL.md": SKILL.format("Prefer night trains.").encode()})
    plain = (
        "people",
        "pairing",
        "traces",
        "held",
        "sessions",
        "feedback",
        "usage",
        "plugins",
        "schedules",
        "skills",
    )
    return (
        {"overview": ""}
        | {name: name for name in plain}
        | {
            "person": "person?id=telegram:default:21",
            "trace": f"trace?id={trace.id}",
            "session": f"session?id={session.id}",
            "proposal": f"proposal?id={review.proposal.id}",
        }
    )


async def main(folder):
    with tempfile.TemporaryDirectory() as state, patch("socket.gethostname", lambda: "example"):
        async with Bot(Path(state), "telegram", "discord") as bot, async_playwright() as playwright:
            pages, server = await populate(bot), bot.host.server
            browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
            for screen, scheme in itertools.product(SCREENS, ("light", "dark")):
                page = await browser.new_page(viewport=SCREENS[screen], color_scheme=scheme)
                await page.goto(f"{server.url}#{server.access.issue('link')}")
                await page.wait_for_selector(".tiles")
                if folder is None:
                    picture = Image.open(io.BytesIO(await page.screenshot())).convert("RGB")
                    picture.quantize(128).save(Path(__file__).with_name("console.png"), optimize=True)
                    return
                for name, path in pages.items():
                    await page.goto(server.url + path)
                    await page.screenshot(path=Path(folder, f"{name}-{screen}-{scheme}.png"), full_page=True)
                await page.close()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if sys.argv[1:] else None))
