"""The `cron` tool. Each of its results tells the time."""

import asyncio
import time
from typing import Literal

from ....hooks.merge import allows_tool
from ....hooks.tools import Audience, ToolContext, ToolError
from ...agent.ports import Poster
from ...agent.risks import given_addresses
from ...agent.state import TurnState, current_turn
from ...config import Config
from ...inbound.accounts.routes import Routes
from ...runtime.text import shorten
from ...tools.function import FunctionTool
from .manager import JobManager
from .table import Job, JobTable
from .timing import ScheduleError, shown, zone_named
from .undo import show_added, show_removed

DESCRIPTION = """\
The user's reminders and recurring jobs.

add: you get `prompt` when it is due, and your answer goes to this chat. Give one of at ("in 2h",
"tomorrow 9am", "friday 17:30", "YYYY-MM-DD HH:MM"), every ("2h") and cron ("0 9 * * 1-5").
timezone: IANA name, if not the user's. session: main sees this chat's history. remove: by id."""


def cron_tool(config: Config, routes: Routes, poster: Poster) -> FunctionTool:
    async def cron(
        action: Literal["add", "list", "remove"],
        ctx: ToolContext,
        prompt: str = "",
        at: str = "",
        every: str = "",
        cron: str = "",
        timezone: str = "",
        session: Literal["", "main", "fresh"] = "",
        id: str = "",
    ) -> str:
        turn = current_turn.get()
        request = turn.request
        manager, background = JobManager(turn.store, turn.config), request.background
        if background and action != "list" and (action == "add" or background.kind != "cron"):
            raise ToolError(f"Only a message from the user can {action} a job.")
        jobs = await _own_jobs(turn, routes)
        try:
            zone = zone_named(timezone or turn.timezone).key
            if action == "add":
                job = await asyncio.to_thread(
                    manager.draft,
                    request.person,
                    turn.secrets.mask(prompt),
                    {"at": at, "every": every, "cron": cron},
                    zone,
                    None,
                    session or None,
                )
                job.conversation, job.chat_type = request.message.conversation, request.message.chat_type
                job.tools, job.has_outside_text = tuple(turn.tools), ctx.has_outside_text
                job.addresses = given_addresses(turn, job.prompt) if job.has_outside_text else ()
                if twin := next((each for each in jobs if _is_twin(each, job)), None):
                    raise ScheduleError(f"the user has this job already, as {_line(twin)}")
                await manager.add_for_sender(job, is_owner=request.is_owner)
                show_added(turn, poster, job)
                done = f"Added {_line(job)}"
            elif action == "list":
                if any(job.has_outside_text for job in jobs):
                    ctx.mark_outside_text()
                done = "\n".join(map(_line, jobs)) or "The user has no jobs here."
            elif job := next((each for each in jobs if each.id == id), None):
                await manager.remove(id)
                await show_removed(turn, poster, job)
                done = f"Removed {id}."
            else:
                raise ScheduleError("the user has no job with that id here; `list` gives the ids")
        except ScheduleError as error:
            raise ToolError(f"Nothing has changed: {error}.") from None
        return f"{done}\nIt is now {shown(time.time(), zone)}."

    return FunctionTool(
        cron,
        description=DESCRIPTION,
        audience=_audience(config),
        effect=lambda params, ctx: "read" if params.get("action") == "list" else "undoable",
        trusted=True,
    )


def _audience(config: Config) -> Audience:
    if allows_tool(config.settings.tools.everyone, "cron"):
        return "everyone"
    return "private" if config.settings.cron.jobs_per_member else "owners"


def _is_twin(old: Job, new: Job) -> bool:
    same = ("prompt", "kind", "when", "timezone", "conversation", "state")
    return all(getattr(old, field) == getattr(new, field) for field in same)


async def _own_jobs(turn: TurnState, routes: Routes) -> list[Job]:
    """A group is not shown what its members have scheduled elsewhere."""
    request, home = turn.request, routes.home
    here = home(request.message.conversation)
    jobs = await JobTable(turn.store.db).of(request.person)
    return [
        job for job in jobs if request.is_private or (job.conversation and home(job.conversation) == here)
    ]


def _line(job: Job) -> str:
    state = f"next on {shown(job.next_run, job.timezone)}" if job.next_run else job.state
    why = f" ({job.disabled_because})" if job.disabled_because else ""
    return f"{job.id}: {job.kind} {job.when}, {state}{why}: {shorten(job.prompt, 300)!r}"
