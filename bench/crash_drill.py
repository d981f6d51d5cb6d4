"""Kills real hosts at random moments while the platforms, the model and a guard fail, then reads what the chats show.

Run `python -m bench.crash_drill`; it exits 1 if a promise in docs/delivery.md is broken. The seed fixes the
messages and the mishaps, but not what a host is doing when one strikes.

One message in 20 waits for an owner's approval. A lost approval or an unexpected error in a host's log fails the
drill too. Held items are counted apart and retried, and must then arrive, though out of order.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import random
import re
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

from replylane.hooks.channel import REPEAT_MARK
from replylane.host.testing import OWNER, Answer, Bot, Fault, HostProcess, until

from .drill_approvals import Approvals
from .drill_outages import SECRET, Outages

DIRECT_CHATS, GROUPS = 30, 10
FAULTS = {None: 92, Fault("rate_limit", 0.2): 2, Fault("unavailable"): 3, Fault("cut_before"): 1.5}
FAULTS |= {Fault("cut_after"): 1.5}
SHAPES = {"short": 75, "approved": 5, "long": 10, "streamed": 7, "long streamed": 3}
STALL_SECONDS = 90

# Previews skip this hook, so what a preview left behind cannot pass for a reply.
PLUGIN = """
def register(api):
    @api.on("message_sending", previews="ignore")
    async def stamp(event):
        return {"content": event.content.replace("draft", "final")}
"""
_PIECE = re.compile(r"final-(\d+)-(\d)")
_ASKED = re.compile(r"ask-(\d+)")


async def kill(drill, host):
    with drill.striking():
        await host.kill()
    drill.say(drill.random.randrange(8))
    await host.start()


async def deploy(drill, host):
    with drill.striking():
        await host.kill(signal.SIGTERM)
    drill.say(drill.random.randrange(8))
    await host.start()


async def freeze(drill, host):
    """For longer than a lease, so that the host wakes to find its work taken over."""
    with drill.striking():
        host.send_signal(signal.SIGSTOP)
    drill.say(drill.random.randrange(8))
    await asyncio.sleep(drill.random.uniform(7, 10))
    host.send_signal(signal.SIGCONT)


async def restart_database(drill, host):
    with drill.striking():
        await asyncio.to_thread(drill.options.server.stop)
    drill.say(drill.random.randrange(8))
    await asyncio.sleep(drill.random.uniform(0, 8))
    await asyncio.to_thread(drill.options.server.start)


MISHAPS = {"kill": kill, "deploy": deploy, "freeze": freeze, "database": restart_database}
"""Each takes the drill and one of its hosts, and leaves everything running or starting."""


class Drill:
    def __init__(self, bot, folder, options):
        self.bot, self.folder, self.options = bot, folder, options
        self.random = random.Random(options.seed)
        self.shapes = self.random.choices(list(SHAPES), list(SHAPES.values()), k=options.messages)
        self.chats = [
            (platform, chat)
            for platform in bot.platforms.values()
            for chat in (*range(100, 100 + DIRECT_CHATS), *(platform.group() for _ in range(GROUPS)))
        ]
        self.hosts = []
        self.asked = []
        """The chat of each message so far."""
        self.shown_at = defaultdict(list)
        """For each piece of an answer, as (message, part)."""
        self.cuts = defaultdict(list)
        self.strikes = []
        """When each mishap began, and when it had taken effect."""
        self.figures, self.broken = Counter(), Counter()
        self.is_stormy = False
        self._weather = random.Random(options.seed)
        self.outages = Outages(folder, random.Random(options.seed), self.figures)
        platforms = list(bot.platforms.values())
        self.approvals = Approvals(folder, platforms, random.Random(options.seed), self.figures, self.broken)
        bot.model.respond = self._answer
        for platform in bot.platforms.values():
            platform.fault_for, platform.on_text = partial(self._fault, platform), self._saw

    async def run(self):
        folder = self.folder
        (folder / "stamp.py").write_text(PLUGIN)
        tree = self.bot.tree(
            {"group_policy": "open"},
            plugins={"paths": ["stamp.py", "guard.py", "shop.py"]},
            limits={"sender_per_minute": 100_000, "backlog": 10_000, "turn_seconds": 3600},
        )
        async with contextlib.AsyncExitStack() as running:
            for number in range(self.options.hosts):
                self.hosts.append(
                    await running.enter_async_context(HostProcess(folder, tree, f"host{number}"))
                )
            await self._greet()
            owner = asyncio.create_task(self.approvals.answer_questions())
            running.callback(owner.cancel)
            await self._storm()
            held = await self._settle()
            self.figures.update(f"held for the operator: {entry['reason']}" for entry in held)
            self._check_order_and_repeats()
            self._check_alerts()
            if held:
                await self.hosts[0].command("outbox", "retry", "--all")
                self.broken["still held after a retry"] = len(await self._settle())
            self._check_what_stands()
            self.approvals.check()
            self._check_logs()
            if owner.done():
                owner.result()

    @contextlib.contextmanager
    def striking(self):
        """A host that was told to stop goes on sending for a while, and cuts off the last of its sends."""
        began = time.monotonic()
        yield
        self.strikes.append((began, time.monotonic()))

    def say(self, count):
        for _ in range(min(count, self.options.messages - len(self.asked))):
            self.asked.append(chat := self.random.choice(self.chats))
            self._write(chat, f"ask-{len(self.asked) - 1}")

    def _write(self, where, text):
        platform, chat = where
        is_direct = 0 < chat < 1000
        platform.say(chat if is_direct else 1000 + chat % 997, text, chat=chat, mention=not is_direct)

    def _pieces(self, number):
        return [(number, part) for part in range(3 if "long" in self.shapes[number] else 1)]

    def _answer(self, request):
        numbers = [int(number) for number in _ASKED.findall(request.prompt)]
        calls = self.approvals.calls_for(request, [n for n in numbers if self.shapes[n] == "approved"])
        if self.outages.model_fault:
            self.figures["model calls that failed"] += 1
            return self.outages.model_fault
        if calls:
            return Answer(tool_calls=calls)
        paragraphs = [
            f"draft-{number}-{part} {SECRET} " + "word " * (300 if "long" in self.shapes[number] else 3)
            for number in numbers
            for _, part in self._pieces(number)
        ]
        text = "\n\n".join(paragraphs) or "Nothing was asked."
        if not any("streamed" in self.shapes[number] for number in numbers):
            return text
        size = len(text) // 4 + 1
        return Answer(deltas=[text[at : at + size] for at in range(0, len(text), size)], gap=0.15)

    def _fault(self, platform, chat):
        [fault] = self._weather.choices(list(FAULTS), list(FAULTS.values())) if self.is_stormy else [None]
        if fault:
            self.figures[f"faults: {fault.kind}"] += 1
            if fault.kind == "cut_after":
                self.cuts[platform, chat].append(time.monotonic())
        return fault

    def _saw(self, chat, text):
        self.broken["texts shown unchecked"] += SECRET in text
        for piece in _pieces_in(text):
            self.shown_at[piece].append(time.monotonic())

    def _is_connected(self):
        return all(platform.connected for platform in self.bot.platforms.values())

    async def _greet(self):
        """Discord's catch-up needs a stored message in each chat. Half of the chats get a turn for each message."""
        await until(self._is_connected, STALL_SECONDS)
        for number, chat in enumerate(self.chats):
            self._write(chat, "/queue followup" if number % 2 else "hello")
        await until(lambda: all(platform.shown(chat) for platform, chat in self.chats), STALL_SECONDS)

    async def _storm(self):
        self.is_stormy = True
        for done in range(self.options.mishaps):
            due = self.options.messages * (done + 1) // self.options.mishaps - len(self.asked)
            outage = self.outages.begin(done)
            if self.random.random() < 0.1:
                self.figures["mishaps at any moment of a start"] += 1
                await asyncio.sleep(self.random.uniform(0, 1.5))
            else:
                await asyncio.sleep(0.05)  # for the platforms to notice that a host has gone
                await until(self._is_connected, STALL_SECONDS)
                seconds = self.random.uniform(0, 1)
                for left in range(due, 0, -1):  # faster and faster, so that the mishap meets work
                    await asyncio.sleep(seconds * 2 * left / (due * (due + 1)))
                    self.say(1)
                await asyncio.sleep(self.random.uniform(0, 0.02))
            name = self.random.choice(self.options.kinds)
            self.figures[f"mishaps: {name}"] += 1
            self.figures["approvals pending at a mishap"] += len(self.approvals.pending)
            self.bot.discord.gateway.sessions_left = 1000  # or the host would ration its last sessions
            await MISHAPS[name](self, self.random.choice(self.hosts))
            self.outages.end_soon(outage)
            await self._revive()
        self.say(self.options.messages)
        self.is_stormy = False

    async def _revive(self):
        """As a supervisor would. A host refuses to start without its database, but must otherwise live on."""
        for host in self.hosts:
            if not host.is_running:
                if host.log.splitlines()[-1].startswith("replylane: cannot use PostgreSQL"):
                    self.figures["starts refused while the database was down"] += 1
                else:
                    print(f"a host ended with code {host.process.returncode}:", host.log[-2000:], sep="\n")
                    self.broken["hosts that ended by themselves"] += 1
                await host.start()

    async def _settle(self):
        """Wait until each answer is shown or held, or nothing happens any more. Gives what is held."""
        wanted = {piece for number in range(len(self.asked)) for piece in self._pieces(number)}
        seen, deadline = -1, 0
        while True:
            await self._revive()
            missing = wanted - self.shown_at.keys()
            listing = await self.hosts[0].command("outbox", "list", "--limit", "100000", "--json")
            entries = json.loads(listing.out)
            held = [entry for entry in entries if entry["state"] == "held"]
            texts = " ".join(entry["text"] for entry in held)
            explained = {int(number) for number in re.findall(r"(?:ask|final|pay)-(\d+)", texts)}
            is_withheld = any(SECRET in entry["text"] for entry in held)  # the host is to try those again
            if len(self.shown_at) > seen:
                seen, deadline = len(self.shown_at), time.monotonic() + STALL_SECONDS
            is_done = held == entries and not is_withheld and all(n in explained for n, _ in missing)
            if is_done or time.monotonic() > deadline:
                self.broken["runs that stalled"] += not is_done
                return held
            await asyncio.sleep(0.5)

    def _check_order_and_repeats(self):
        """Before any retry, since what the operator sends again arrives late."""
        withheld = self.outages.withheld()
        self.figures["answers that the guard withheld for a time"] = len(withheld)
        for platform, chat in self.chats:
            copies = Counter(piece for text in platform.shown(chat) for piece in _pieces_in(text))
            in_order = [piece for piece in copies if piece[0] not in withheld]
            if swaps := [pair for pair in itertools.pairwise(in_order) if pair[0] > pair[1]]:
                print(f"{platform.channel} chat {chat} shows these pieces out of order: {swaps}")
                self.broken["chats out of order"] += 1
            self.broken["repeated more than once"] += sum(count > 2 for count in copies.values())

    def _check_alerts(self):
        """Before any retry, which could get an item held anew."""
        for platform in self.bot.platforms.values():
            shown = [text for text in platform.shown(OWNER) if not text.endswith(REPEAT_MARK)]
            told = Counter(id for text in shown for id in re.findall(r"held as (\d+)", text))
            self.figures["held items named to an owner"] += len(told)
            self.broken["alerts repeated unmarked"] += sum(count > 1 for count in told.values())
            self.broken["alerts with message text"] += sum(
                bool(_ASKED.search(t) or "word" in t) for t in shown
            )

    def _check_what_stands(self):
        standing = set()
        for where in self.chats:
            platform, chat = where
            for text in platform.shown(chat):
                pieces = _pieces_in(text)
                self.broken["in the wrong chat"] += any(self.asked[number] != where for number, _ in pieces)
                self.figures["messages marked as a possible repeat"] += text.endswith(REPEAT_MARK)
                if repeated := standing.intersection(pieces):
                    self._judge_repeat(where, text, min(repeated))
                if "draft" in text and platform.channel == "discord":
                    self.broken["previews left on Discord"] += 1
                elif "draft" in text:
                    self.figures["previews left on Telegram"] += 1
                standing.update(pieces)
        self.figures["messages"] = len(self.asked)
        self.figures["pieces of answers delivered"] = len(standing)
        self.broken["lost"] = sum(not standing.issuperset(self._pieces(n)) for n in range(len(self.asked)))

    def _check_logs(self):
        """A sweep can make up for an unexpected error, and so hide it."""
        for host in self.hosts:
            for record in re.split(r"\n(?=\S)", host.log):
                is_expected = "plugin guard" in record.partition("\n")[0] or ".Expelled: " in record
                if "Traceback" in record and not is_expected:
                    if not self.broken["unexpected errors in the logs"]:
                        print(record)
                    self.broken["unexpected errors in the logs"] += 1

    def _judge_repeat(self, where, text, piece):
        first, last = self.shown_at[piece][0], self.shown_at[piece][-1]
        was_cut = any(first - 0.1 < at < last for at in self.cuts[where])
        # A request can outlive its sender.
        was_struck = any(first - 1 < ended and began < last for began, ended in self.strikes)
        if where[0].channel == "discord":
            self.broken["repeats on Discord"] += 1
        elif not text.endswith(REPEAT_MARK):
            self.broken["unmarked repeats on Telegram"] += 1
        elif not (was_cut or was_struck):
            near = min((at - first for strike in self.strikes for at in strike), key=abs, default=0)
            print(f"piece {piece} came again after {last - first:.1f} s; the nearest mishap: {near:+.1f} s")
            self.broken["repeats with no uncertain send"] += 1
        else:
            self.figures["marked repeats on Telegram"] += 1


def _pieces_in(text):
    return [(int(number), int(part)) for number, part in _PIECE.findall(text)]


async def _drill(folder, options):
    async with contextlib.AsyncExitStack() as running:
        url = options.store_url
        if options.link_ms:
            from tests.slow_link import SlowLink

            link = await running.enter_async_context(SlowLink(options.server.port, options.link_ms / 1000))
            url = link.url(url)
        bot = await running.enter_async_context(Bot(folder, "telegram", "discord", store_url=url))
        drill = Drill(bot, folder, options)
        await drill.run()
    return drill


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--messages", type=int, default=5000)
    parser.add_argument("--mishaps", type=int, default=200)
    parser.add_argument(
        "--kinds", nargs="+", choices=MISHAPS, default=["kill"], help="repeat one to favour it"
    )
    parser.add_argument("--hosts", type=int, default=1)
    parser.add_argument("--store-url", help="an empty PostgreSQL database")
    parser.add_argument("--postgres", action="store_true", help="start a PostgreSQL server for the drill")
    parser.add_argument("--link-ms", type=float, help="put that server a round trip of this length away")
    parser.add_argument("--folder", type=Path, help="keep the hosts' state and logs in this new folder")
    options, began = parser.parse_args(), time.monotonic()
    if options.hosts > 1 and not (options.store_url or options.postgres):
        parser.error("several hosts need --store-url or --postgres")
    if ("database" in options.kinds or options.link_ms) and not options.postgres:
        parser.error("the drill restarts or delays only a database of its own: add --postgres")
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as servers:
        if options.postgres:
            from tests.postgres_server import PostgresServer

            options.server = servers.enter_context(PostgresServer(durable=True))
            options.store_url = options.server.new_store()
        if options.folder:
            options.folder.mkdir(parents=True)
        drill = asyncio.run(_drill((options.folder or Path(scratch)).resolve(), options))
    for name, count in sorted(drill.figures.items()):
        print(f"{count:7}  {name}")
    print(f"{time.monotonic() - began:7.0f}  seconds")
    print(
        "\n".join(f"BROKEN: {count} {name}" for name, count in (+drill.broken).items())
        or "Every promise held."
    )
    sys.exit(bool(+drill.broken))


if __name__ == "__main__":
    main()
