"""OpenClaw's scheduled jobs, from its database or from the file that earlier releases kept."""

import re

from .....hooks.pairing import Person
from ....config.schema import DEFAULT
from .. import parts
from ..found import Found, FoundJob
from ..source import Unusable, parsed, tree_in
from ..tree import Tree
from .agents import Agents
from .home import Home
from .policy import tools_named

_SESSION = r"agent:[^:]+:(\w+):(?:([^:]+):)?(direct|dm|group|channel):(.+)"
_TARGET = (
    r"(?:(?:telegram|tg|discord):)?(?:(user|direct|dm|group|channel):|(<@!?))?(-?\d+)>?(?::(?:topic:)?(\d+))?"
)


def read_jobs(found: Found, home: Home, agents: Agents) -> None:
    place = f"a job in {home.database}"
    jobs = [Tree(parsed(row["job_json"], place), place) for row in home.tables.get("cron_jobs", [])]
    settings = home.config["cron"]
    for job in jobs or tree_in(home.source.locate(settings.text("store") or "cron/jobs.json")).rows("jobs"):
        with found.trying(f"the job {job.text('name')}"):
            found.jobs.append(taken := _job(found, agents, job))
            taken.is_paused |= not settings.flag("enabled", True)


def _job(found: Found, agents: Agents, job: Tree) -> FoundJob:
    payload, schedule = job["payload"], job["schedule"]
    if job.text("declarationKey") or "[managed-by=" in job.text("description"):
        raise Unusable("it is OpenClaw's own upkeep")
    if payload.text("kind") not in ("agentTurn", "systemEvent") or "trigger" in job:
        raise Unusable("it runs a script, and a job here is a prompt")
    kind, when = parts.schedule_of(schedule)
    if kind == "cron" and len(when.split()) == 6:
        when = re.sub(r"^\d+\s+", "", when)  # the second
    creator, group, thread = _target(found, agents, job)
    is_silent = job["delivery"].text("mode") in ("none", "webhook") or not payload.flag("deliver", True)
    allowed = payload.texts("toolsAllow")
    is_limited = "toolsAllow" in payload and "*" not in allowed
    if is_limited and group:
        raise Unusable("a group's job cannot have a tool list of its own here")
    if is_silent := is_silent and job.text("sessionTarget") != "main":
        found.remarks.append(
            f"The job {job.text('name')} answered in no chat. Here it would, so it is paused."
        )
    anchor = schedule.number("anchorMs") or job.number("createdAtMs")
    return FoundJob(
        job.text("id") or job.text("jobId"),
        job.text("name"),
        payload.text("message") or payload.text("text"),
        kind,
        when,
        schedule.text("tz") or None,
        anchor and anchor / 1000,
        creator,
        group,
        thread,
        session="fresh" if job.text("sessionTarget") == "isolated" else "main",
        # A run checks that its creator may still use `cron`.
        tools=("cron", "read_skill", *sorted(tools_named(allowed))) if is_limited else None,
        is_paused=is_silent or not job.flag("enabled", True),
    )


def _target(found: Found, agents: Agents, job: Tree) -> tuple[Person, str | None, str | None]:
    """Whose job it is, and its group and thread."""
    agent = agents.name_of(job.text("agentId"))
    if agent not in found.agents:
        raise Unusable("its agent is gone")
    delivery = job["delivery"] or job["payload"]
    channel, account_id = delivery.text("channel"), delivery.text("accountId")
    to = delivery.text("to") if delivery.text("mode") != "webhook" else ""
    if not to and (session := re.fullmatch(_SESSION, job.text("sessionKey"))):
        channel, account_id, to = session[1], session[2], f"{session[3]}:{session[4]}"
    channel = "" if channel == "last" else channel
    if not to:
        people = [each for each in found.agents[agent].readers if channel in ("", each.channel)]
        if len({(each.channel, each.sender_id) for each in people}) != 1:
            raise Unusable(
                "it names no chat, and there is not just one owner. Add it with `replylane cron add`"
            )
        return people[0], None, None
    accounts = [
        each
        for each in sorted(found.accounts, key=lambda each: each.id != DEFAULT)
        if channel in ("", each.channel) and (account_id or "").lower() in ("", each.id)
    ]
    if len({each.channel for each in accounts}) != 1 or not (target := re.fullmatch(_TARGET, to)):
        raise Unusable(f"its chat, {channel} {to}, is on no account that is taken, or has no id")
    kind, mention, id, thread = target.groups()
    thread = thread or delivery.text("threadId") or None
    account = next((a for a in accounts if agents.serving(Person(a.channel, a.id, id)) == agent), accounts[0])
    is_person = kind in ("user", "direct", "dm") or mention or (not kind and id in account.named)
    if id.startswith("-") if account.channel == "telegram" else not is_person:
        return parts.runner_in_groups(account), id, None if thread == "1" else thread
    if agents.serving(person := Person(account.channel, account.id, id)) != agent:
        raise Unusable("another agent serves its chat, and would run it")
    return person, None, None
