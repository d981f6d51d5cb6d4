"""Console pages and commands, on a small store and on one with a million messages.

Run `python -m bench.console`; it exits 1 if a goal is missed.
"""

import asyncio
import contextlib
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import aiohttp

from replylane.dispatcher.outbox import Origin, OutboundMessage, Progress
from replylane.hooks.messages import Conversation, ReplyPayload
from replylane.hooks.models import ChatMessage
from replylane.hooks.pairing import Member, PairingRequest, Person
from replylane.host.admin.usage import periods
from replylane.host.config import parse_config
from replylane.host.features.schedules.manager import JobManager
from replylane.host.store import Store, database_for
from replylane.host.store.feedback import FeedbackTable, Vote
from replylane.host.store.groups import Group, GroupTable
from replylane.host.store.outbox import SentAnswer
from replylane.host.store.permissions import Permission, PermissionTable
from replylane.host.store.sessions import Session
from replylane.host.store.usage import day_of
from replylane.host.store.values import id_at, to_json
from replylane.host.testing import Bot, HostProcess, until
from replylane.pairing import AuditEntry

from .stage import header, row

MESSAGES = 1_000_000
PAGE_GOAL_MS = 100
COMMAND_GOAL_MS = 400
TOKEN = "a-token-for-the-benchmark"
FIRST_NAMES = ("Grace", "Ada", "Alan", "Edsger", "Barbara")
PAGES = (
    *("", "pairing", "pairing?find=grace", "traces", "traces?sender=nobody", "traces?chat=nobody"),
    *("trace?id={trace}", "held", "sessions", "session?id=s0", "usage", "usage?period=last-month"),
    *(
        "people",
        "people?find=nobody",
        "people?find=grace+ho",
        "people?find=@user0",
        "person?id=telegram:default:0",
    ),
    *(
        "traces?find=grace",
        "traces?find=group",
        "traces?find=nobody",
        "sessions?find=grace",
        "sessions?find=group",
    ),
    *("plugins", "schedules", "skills", "feedback", "metrics", "readyz"),
)
WITH_GOAL = ("--help", "status", "pairing list")
COMMANDS = (
    *WITH_GOAL,
    *("pairing log", "trace", "trace --sender 0", "outbox list", "sessions list", "sessions show s0"),
    *("cron list", "skills list", "plugins list", "hooks", "people list", "people show 0", "usage"),
    *("people export 0", "feedback", "groups list", "permissions list"),
)


def fill(path, messages):
    """A busy week: 50 messages a session, and as many traces as retention keeps. Returns a trace's id."""
    now, people = time.time(), range(max(1, messages // 50))
    first, to = id_at(now - 86400), Conversation("telegram", "default", "0")
    text = to_json(ChatMessage("user", "A message of a common length, with nothing special in it. " * 3))
    way = ("access", "message_received", "model", "message_sending", "send", "reply")
    steps = "".join(
        to_json([now - 86400 + n, step, "someone", "ok", 1.5]) + "\n" for n, step in enumerate(way)
    )
    letter = to_json(
        OutboundMessage(to, ReplyPayload("A reply that was refused."), origin=Origin(trace_id=first))
    )
    members = [
        Member(Person("telegram", "default", str(n)), "approved", "bench", now, f"P {n}") for n in people
    ]
    asking = [Person("telegram", "default", f"9{n:08}") for n in range(min(100, messages // 50))]
    tables = {
        "inbox": (
            (first + n, f"event {n}", f"queue {n % 9999}", "done", 0, 0, None) for n in range(messages)
        ),
        "transcript": (  # every tenth session is a group's
            (f"s{n // 50}", n % 50, now, text, None if n // 50 % 10 else f"telegram:default:{n % 9999}")
            for n in range(messages)
        ),
        "names": (
            (
                kind,
                f"telegram:default:{id}",
                "telegram",
                "default",
                id,
                name,
                handle,
                chat,
                1,
                now - n,
                handle,
                name.lower(),
                0,
            )
            for n in people
            for kind, id, name, handle, chat in (
                ("person", str(n), f"{FIRST_NAMES[n % 5]} Hopper-{n}", f"user{n}", str(n)),
                ("chat", f"-{n}", f"Group {n}", "", None),
            )[: 1 if n % 10 else 2]
        ),
        "spending": (
            (tally, period, sender, "main", model, 0, 12, 30_000 + n, 900, 0, 30_900 + n, n / 1000, 0)
            for model in ("small", "large")
            for tally, period, sender, n in (
                *(("everyone", day_of(now - day * 86400), "", 10**9) for day in range(400)),
                *(("person", each.name, f"telegram:{n}", n) for each in periods("UTC") for n in people),
            )
        ),
        "sessions": (
            (
                f"s{n}",
                f"k{n}",
                1,
                now - n,
                0,
                to_json(Session(f"s{n}", f"k{n}", "main", now, now - n, now, to, 50)),
                f"telegram:default:{n}" if n % 10 else None,
            )
            for n in people
        ),
        "traces": (
            (first + n, f"telegram:default:{n % 9999}", str(n % 9999), steps) for n in range(messages // 10)
        ),
        "outbox": ((first + n, to.key, "held", now, letter) for n in range(messages // 1000)),
        "progress": ((first + n, to_json(Progress())) for n in range(messages // 1000)),
        "people": (
            ("telegram", "default", m.person.sender_id, m.standing, to_json(m), m.at) for m in members
        ),
        "audit": ((first + n, to_json(AuditEntry(now, "approve", str(n), "bench"))) for n in people),
        "pairing_requests": (
            ("telegram", "default", p.sender_id, p.sender_id, "pending", now + 3600, to_json(request))
            for p in asking
            for request in [PairingRequest(p, p.sender_id, to, now + 3600)]
        ),
        "usage": (
            ("", day_of(now - day * 86400), model, 0, 900, 800_000, 90_000, 0)
            for day in range(min(400, messages // 50))
            for model in ("small", "large")
        ),
    }
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        for table, rows in tables.items():
            if example := next(rows, None):
                columns = [info[1] for info in db.execute(f"PRAGMA table_info({table})")][: len(example)]
                sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(example))})"
                db.execute(sql, example)
                db.executemany(sql, rows)
    return first


async def fill_features(store, config, messages):
    """A vote for every hundredth message, and a job, a group and a permission for every thousandth."""
    now, filling = time.time(), []
    for n in range(messages // 100):
        voter, chat = Person("telegram", "default", str(n)), Conversation("telegram", "default", str(n))
        vote = Vote(SentAnswer(n, (f"s{n}", 48)), bool(n % 4), voter, chat, now - n)
        filling.append(FeedbackTable(store.db).cast(f"telegram:{n}", vote))
    for n in range(messages // 1000):
        filling += [
            JobManager(store, config).add(f"Job {n}", every="7d"),
            GroupTable(store.db).save(Group("telegram:default", f"-{n + 1}", f"Group {n}", "allowed", now)),
            PermissionTable(store.db).grant([Permission(f"telegram:{n}", "site", "example.org")]),
        ]
    await asyncio.gather(*filling)


async def median_ms(work, runs):
    await work()
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        await work()
        times.append((time.perf_counter() - began) * 1000)
    return statistics.median(times)


async def measure(folder, messages):
    async with (
        Bot(folder) as bot,
        aiohttp.ClientSession(headers={"Authorization": f"Bearer {TOKEN}"}) as http,
    ):
        tree = bot.tree(http={"token": TOKEN})
        config = parse_config(tree, folder)
        async with Store(database_for(config)) as store:
            await fill_features(store, config, messages)
        trace, figures = fill(config.state_dir / "replylane.db", messages), {}
        async with HostProcess(folder, tree) as host:
            await until(lambda: "is receiving" in host.log)
            url = host.log.partition("the console is at ")[2].partition(";")[0]

            async def get(page):
                async with http.get(url + page.format(trace=trace), raise_for_status=True) as response:
                    await response.read()

            async def run(command):
                config = () if command == "--help" else ("--config", host.config_file)
                words = (sys.executable, "-m", "replylane.host", *command.split(), *config)
                await asyncio.to_thread(subprocess.run, words, check=True, stdout=subprocess.DEVNULL)

            for page in PAGES:
                figures[f"/{page}"] = await median_ms(lambda page=page: get(page), 9)
            for command in COMMANDS:
                figures[command] = await median_ms(lambda command=command: run(command), 3)
        return figures


def main():
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        few, many = asyncio.run(measure(Path(small), 50)), asyncio.run(measure(Path(large), MESSAGES))
    header("Median ms", "50 messages", f"{MESSAGES:,}", "Goal")
    missed = False
    for name, ms in many.items():
        goal = PAGE_GOAL_MS if name.startswith("/") else COMMAND_GOAL_MS if name in WITH_GOAL else None
        missed |= (is_late := bool(goal and ms > goal))
        row(name, few[name], ms, f"{goal or ''}{', missed' * is_late}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
