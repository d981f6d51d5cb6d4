import asyncio
import json
import re
import time

import msgspec
import pytest
from skill_files import Watcher, files, next_request, skill_md, use, write

from replylane.host import Host
from replylane.host.features.skills import tables as tables
from replylane.host.features.skills.records import SkillError
from replylane.host.testing import OWNER, USER, until


def evaluator(handler, **options):
    return {handler.__name__: lambda api: api.on("skill_proposal_evaluate", handler, **options)}


@pytest.fixture
def changes():
    return Watcher("skill_proposal_changed")


async def started(bot, *plugins, **config):
    await bot.start(*plugins, **config)
    return bot.host.skills.workshop


async def test_the_agent_proposes_and_an_owner_reads_and_applies_it_in_the_chat(bot, changes):
    judged, live = Watcher("skill_proposal_evaluate"), Watcher("skill_changed")
    await bot.start({"changes": changes, "judged": judged, "live": live})
    said = await use(bot, "propose_skill", OWNER, skill_md=skill_md(), files={"kinds.md": "Green."})
    id = re.search(r"/skills apply (\w+) 1", said)[1]
    assert "tea" not in (await next_request(bot)).system
    assert f"Proposal {id}, revision 1: create tea, pending" in (await bot.ask("/skills", OWNER))[0]
    assert "+Steep for three minutes." in (await bot.ask(f"/skills diff {id}", OWNER))[0]
    assert "Only an owner" in (await bot.ask(f"/skills apply {id}", USER))[0]
    assert "create tea, applied" in (await bot.ask(f"/skills apply {id} 1", OWNER))[0]
    assert await use(bot, "read_skill", name="tea", path="kinds.md") == "Green."
    assert await bot.ask(f"/skills apply {id}", OWNER) == [f"Not done: the proposal {id} is already applied."]

    assert [event.reason for event in judged.seen] == ["created", "apply"]
    assert changes.actions == ["created", "evaluation_completed", "evaluation_completed", "applied"]
    assert changes.seen == (await bot.host.skills.workshop.replay()).events
    [event] = live.seen
    assert (event.action, event.source, event.before, event.proposal.id) == ("created", "workshop", None, id)
    assert event.after.tree_sha256 == judged.seen[0].candidate.tree_sha256 == event.proposal.revision_sha256


async def test_only_an_owners_turn_may_propose_and_no_tool_applies(bot):
    await bot.start()
    assert "There is no tool" in await use(bot, "propose_skill", skill_md=skill_md())
    assert [tool for tool in (await next_request(bot, OWNER)).tools if "skill" in tool] == ["propose_skill"]
    await bot.restart(skills={"workshop": False})
    assert "propose_skill" not in (await next_request(bot, OWNER)).tools


@pytest.mark.parametrize("words", ["apply", "apply x y", "apply x ²", "diff \0", "reject nope", "what"])
async def test_a_mistyped_chat_command_gets_a_plain_answer(bot, words):
    await bot.start()
    assert (await bot.ask(f"/skills {words}", OWNER))[0].startswith(("Use one of", "Not done: there is no"))


async def test_a_revision_goes_live_only_for_someone_who_names_it(bot):
    workshop = await started(bot, tools={"everyone": ["propose_skill"]})
    id = re.search(
        r"Proposal (\w+)", await use(bot, "propose_skill", skill_md=skill_md(), files={"a.md": "A"})
    )[1]
    assert "someone else's" in await use(bot, "propose_skill", 6, skill_md=skill_md(body="Mine"), revises=id)
    assert "cannot rename" in await use(bot, "propose_skill", skill_md=skill_md("mate"), revises=id)
    assert "revision 2" in await use(bot, "propose_skill", skill_md=skill_md(body="Boil."), revises=id)
    with pytest.raises(SkillError, match="is now at revision 2"):
        await workshop.apply(id)
    await workshop.apply(id, 2)
    assert await use(bot, "read_skill", name="tea") == skill_md(body="Boil.") + "\n\n[Other files: a.md]"


async def test_an_update_has_the_live_skill_as_its_baseline_and_makes_its_rivals_stale(bot, changes):
    judged, live = Watcher("skill_proposal_evaluate"), Watcher("skill_changed")
    workshop = await started(bot, {"changes": changes, "judged": judged, "live": live})
    first = await workshop.apply((await workshop.propose(files() | {"a.md": b"A", "b.md": b"B"})).proposal.id)
    winner = (await workshop.propose(files(body="Boil.") | {"a.md": None})).proposal
    assert (winner.kind, judged.seen[-1].baseline) == ("update", first.contents.candidate)
    assert [file.path for file in judged.seen[-1].candidate.files] == ["b.md"]
    rival, other = [
        (await workshop.propose(each)).proposal.id for each in (files(body="Chill."), files("mate"))
    ]
    await workshop.apply(winner.id)
    with pytest.raises(SkillError, match="is stale"):
        await workshop.apply(rival)
    assert [each.id for each in await workshop.proposals("pending")] == [other]
    await bot.host.skills.library.remove("tea")
    await bot.idle()
    assert changes.actions.count("stale") == 1 and live.actions == ["created", "updated", "removed"]
    assert [event.before for event in live.seen[1:]] == [event.after for event in live.seen[:2]]


async def test_evaluators_run_side_by_side_on_a_frozen_bundle_and_report_in_order(bot):
    together = asyncio.Barrier(3)

    async def passes(event):
        await together.wait()
        return {"decision": "pass", "metrics": {"size": len(event.candidate.skill_md)}}

    async def meddles(event):
        await together.wait()
        event.candidate.skill_md = "changed"

    async def abstains(event):
        await together.wait()

    workshop = await started(bot, evaluator(passes), evaluator(meddles), evaluator(abstains, priority=1))
    id = (await workshop.propose(files())).proposal.id
    assert [(each.evaluator_id, each.status) for each in (await workshop.review(id)).evaluations] == [
        ("abstains", "skipped"),
        ("passes", "completed"),
        ("meddles", "error"),
    ]
    await workshop.apply(id)
    assert (await bot.host.skills.library.bundle("tea")).skill_md == skill_md()


@pytest.mark.parametrize(
    ("verdict", "fail_closed", "is_applied"),
    [("revise", False, True), ("block", False, False), ("typo", False, True), ("typo", True, False)],
)
async def test_apply_asks_the_evaluators_again_and_only_a_veto_stops_it(
    bot, verdict, fail_closed, is_applied
):
    async def judge(event):
        return {"decision": verdict if event.reason == "apply" else "pass"}

    workshop = await started(bot, evaluator(judge, fail_closed=fail_closed))
    id = (await workshop.propose(files())).proposal.id
    [answer] = await bot.ask(f"/skills apply {id}", OWNER)
    assert answer.startswith("Proposal" if is_applied else "Not done: judge blocks")
    assert (await workshop.review(id)).proposal.status == ("applied" if is_applied else "pending")
    assert len(await bot.host.skills.library.list()) == is_applied


@pytest.mark.parametrize("meanwhile", ["revised", "rejected", "stale"])
async def test_what_happens_while_the_evaluators_work_stops_the_apply(bot, meanwhile):
    go_on, held = asyncio.Event(), []

    async def slow(event):
        if event.correlation_id == "slow":
            held.append(event)
            await go_on.wait()

    workshop = await started(bot, evaluator(slow))
    id = (await workshop.propose(files())).proposal.id
    applying = asyncio.create_task(workshop.apply(id, correlation_id="slow"))
    await until(lambda: held)
    if meanwhile == "revised":
        await workshop.revise(id, files(body="Unseen."))
    elif meanwhile == "rejected":
        await workshop.reject(id)
    else:
        await workshop.apply((await workshop.propose(files(body="Rival."))).proposal.id)
    go_on.set()
    with pytest.raises(SkillError, match=meanwhile):
        await applying
    assert len(await bot.host.skills.library.list()) == (meanwhile == "stale")


async def test_of_rival_applies_from_several_connections_exactly_one_wins(bot):
    workshop = await started(bot)
    ids = [(await workshop.propose(files(body=f"Way {number}"))).proposal.id for number in range(4)]

    async def apply(id):
        async with (host := Host(bot.config())).inspected():
            await ready.wait()
            return await host.skills.workshop.apply(id)

    ready = asyncio.Barrier(len(ids) + 1)
    outcomes = await asyncio.gather(*map(apply, [*ids, ids[0]]), return_exceptions=True)
    [winner] = [each for each in outcomes if not isinstance(each, SkillError)]
    assert await bot.host.skills.library.bundle("tea") == winner.contents.candidate
    events = (await workshop.replay()).events
    assert [event.action for event in events] == ["created"] * 4 + ["applied"] + ["stale"] * 3
    assert [event.sequence for event in events] == list(range(1, 9))


async def test_files_that_no_longer_match_the_hash_are_not_applied(bot):
    workshop = await started(bot)
    id = (await workshop.propose(files())).proposal.id
    await bot.host.store.db.write("UPDATE skill_proposals SET contents = REPLACE(contents, 'three', 'nine')")
    with pytest.raises(SkillError, match="no longer match its tree hash"):
        await workshop.apply(id)
    assert not await bot.host.skills.library.list()


async def test_observers_hear_of_a_change_whose_caller_was_stopped(bot, changes):
    workshop = await started(bot, {"changes": changes})
    id = (await workshop.propose(files())).proposal.id
    run = bot.host.store.db.run

    def run_and_stop(*statements):
        if any("INSERT INTO skill_events" in sql for sql, _ in statements):
            rejecting.cancel()
        return run(*statements)

    bot.host.store.db.run = run_and_stop
    rejecting = asyncio.create_task(workshop.reject(id))
    await until(lambda: changes.actions == ["created", "rejected"])
    assert rejecting.cancelled()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"skill_md": "Just text"}, "must start with front matter"),
        ({"skill_md": skill_md(body="é" * 20_000)}, "may have 40,000"),
        ({"files": {"big.md": "x" * 512 * 1024}}, "may hold 512 KiB"),
        ({"files": {"../out.md": "x"}}, "leads outside"),
        ({"files": {"/out.md": "x"}}, "leads outside"),
        ({"files": {"a\n+++ b/forged": "x"}}, "no usable path"),
        ({"files": {"./SKILL.md": "x"}}, "no path for a skill's file"),
        ({"files": {".env": "x"}}, "no path for a skill's file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_proposal_is_refused_and_leaves_no_trace(bot, arguments, cause):
    workshop = await started(bot, model={"context_window": 1_000_000})
    bot.model.context_window = 1_000_000
    assert cause in await use(bot, "propose_skill", OWNER, **{"skill_md": skill_md()} | arguments)
    assert not await workshop.proposals() and not (await workshop.replay()).events


async def test_at_most_fifty_proposals_are_pending(bot):
    workshop = await started(bot)
    made = await asyncio.gather(
        *(workshop.propose(files(f"s{n}")) for n in range(52)), return_exceptions=True
    )
    assert [str(each) for each in made if isinstance(each, SkillError)] == [
        "50 proposals are pending. Apply or reject some first"
    ] * 2
    await workshop.quarantine((await workshop.proposals())[0].id)
    assert (await workshop.propose(files())).proposal.status == "pending"


async def test_an_evaluation_past_512_kib_loses_details_but_never_its_veto_and_holds_no_secret(bot):
    async def wordy(event):
        return {"decision": "block", "decision_reason": "Unsafe", "summary": "x" * 600_000}

    async def brief(event):
        return {"summary": f"Checked with {bot.model.api_key}"}

    async def odd(event):
        return {"decision": "pass", "metrics": {"score": float("nan")}}

    workshop = await started(bot, evaluator(wordy), evaluator(brief), evaluator(odd))
    id = (await workshop.propose(files())).proposal.id
    stored = (await workshop.review(id)).evaluations
    assert len(msgspec.json.encode(stored)) <= 512 * 1024 and "512 KiB" in stored[0].result.summary
    assert stored[1].result.summary.startswith("Checked with") and bot.model.api_key not in str(stored)
    assert stored[2].result.decision == "pass"
    with pytest.raises(SkillError, match=r"wordy blocks .*: Unsafe"):
        await workshop.apply(id)


@pytest.mark.parametrize(
    ("limit", "page_bytes", "sizes"), [(2, 2**20, [2, 2, 1]), (9, 1, [1] * 5), (5, 2**20, [5])]
)
async def test_replay_is_paged_by_count_and_by_size(bot, monkeypatch, limit, page_bytes, sizes):
    monkeypatch.setattr(tables, "PAGE_BYTES", page_bytes)
    workshop = await started(bot)
    ids = [(await workshop.propose(files(f"s{number}"))).proposal.id for number in range(5)]
    pages = [await workshop.replay(0, limit)]
    while pages[-1].next_sequence is not None:
        pages.append(await workshop.replay(pages[-1].next_sequence, limit))
    assert [len(page.events) for page in pages] == sizes
    assert [event.proposal.id for page in pages for event in page.events] == ids
    assert [event.sequence for event in (await workshop.replay(proposal_id=ids[3])).events] == [4]


async def test_an_operator_runs_the_whole_workshop_with_commands(bot, command):
    echo = """
def register(api):
    api.on("skill_proposal_evaluate", lambda event: {"summary": f"{event.reason} {event.correlation_id}"})
"""
    write(
        bot.folder,
        {"echo.py": echo, "tea/SKILL.md": skill_md(), "tea/a.md": "A", "new.md": skill_md(body="Boil.")},
    )

    async def propose(path, *words):
        made = await command(
            "skills", "propose", bot.folder / path, "--json", *words, plugins={"paths": ["echo.py"]}
        )
        return json.loads(made)["proposal"]["id"]

    id, unwanted, unsafe = [await propose("tea") for _ in range(3)]
    await command("skills", "reject", unwanted, "--reason", "A repeat")
    await command("skills", "quarantine", unsafe)
    assert await propose("new.md", "--revises", id) == id
    assert "manual None" in await command("skills", "evaluate", id)
    assert re.search(rf"\n{id} +2 +create tea +pending +operator .*\n$", await command("skills", "proposals"))
    assert "+Boil.\n" in await command("skills", "diff", id)
    assert "rejected (A repeat)" in await command("skills", "diff", unwanted)
    assert "apply ci-7" in await command("skills", "apply", id, "--revision", "2", "--correlation-id", "ci-7")
    assert await command("skills", "show", "tea") == skill_md(body="Boil.") + "[a.md, 1 bytes]\n"
    assert "tea" in await command("skills", "list")
    statuses = [
        each["status"] for each in json.loads(await command("skills", "proposals", "--all", "--json"))
    ]
    assert statuses == ["quarantined", "rejected", "applied"]
    assert (await command("skills", "events", "--limit", "2")).endswith("More: --after 2\n")
    last = json.loads(await command("skills", "events", "--proposal", id, "--json"))["events"][-1]
    assert (last["action"], last["correlation_id"]) == ("applied", "ci-7")
    await command("skills", "remove", "tea")
    assert await command("skills", "list") == "There are no skills.\n"


async def test_retention_takes_closed_proposals_and_never_reuses_a_sequence_number(bot):
    workshop = await started(bot)
    pending, applied = [(await workshop.propose(files(name))).proposal.id for name in ("coffee", "tea")]
    await workshop.apply(applied)

    async def left(days):
        await bot.host.skills.library.tables.prune(time.time() + days * 86400)
        events = (await workshop.replay()).events
        return {each.id for each in await workshop.proposals()}, [each.sequence for each in events]

    assert await left(399) == ({pending, applied}, [1, 2, 3])
    assert await left(401) == ({pending}, [1, 3])
    await workshop.reject(pending)
    assert await left(0) == ({pending}, [1, 4])
    assert [skill.name for skill in await bot.host.skills.library.list()] == ["tea"]
