"""`replylane cron …`: scheduled jobs."""

from typing import TYPE_CHECKING, Annotated

import typer

from .common import ConfigOption, JsonOption, LimitOption, group, print_json, print_table, say
from .state import look_with_names, operate

if TYPE_CHECKING:
    from ..admin.operator import Operator
    from ..features.schedules.manager import JobManager
    from ..features.schedules.table import Job

app = group("Add, list, change, run or remove scheduled jobs.")

Id = Annotated[str, typer.Argument(help="An id from `cron list`.")]
At = Annotated[
    str | None, typer.Option(metavar="TIME", help="Once: 'in 2h', 'tomorrow 9am', '2030-01-31 09:00'.")
]
Every = Annotated[str | None, typer.Option(metavar="INTERVAL", help="Such as 45m, 2h or 7d.")]
Cron = Annotated[str | None, typer.Option(metavar="EXPRESSION", help="Such as '0 9 * * 1-5'.")]


@app.command()
def add(
    prompt: Annotated[str, typer.Argument(help="What the agent is asked at each run.")],
    at: At = None,
    every: Every = None,
    cron: Cron = None,
    timezone: Annotated[str | None, typer.Option(metavar="ZONE", help="By default the config's.")] = None,
    name: Annotated[str | None, typer.Option(help="By default the start of the prompt.")] = None,
    fresh: Annotated[
        bool | None,
        typer.Option("--fresh/--main", help="The session. By default the chat's own with --at, else fresh."),
    ] = None,
    creator: Annotated[
        str | None,
        typer.Option(
            "--for", metavar="PERSON", help="Whose job it is: channel:account:id. By default an owner's."
        ),
    ] = None,
    group: Annotated[
        str | None, typer.Option(metavar="ID", help="Answer in this group, not in the person's direct chat.")
    ] = None,
    thread: Annotated[str | None, typer.Option(metavar="ID", help="A topic or thread in the group.")] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Schedule a job. Give one of --at, --every and --cron."""
    from ..features.schedules.timing import shown

    job = operate(
        config,
        lambda operator: _jobs(operator).add(
            prompt,
            at=at,
            every=every,
            cron=cron,
            timezone=timezone,
            name=name,
            session=None if fresh is None else "fresh" if fresh else "main",
            creator=creator,
            group=group,
            thread=thread,
        ),
    )
    if as_json:
        return print_json(job.listed())
    chat = job.conversation.key if job.conversation else "their direct chat"
    say(f"Added {job.id} for {job.creator.key}. It answers in {chat}.")
    say(f"It first runs on {shown(job.due or 0, job.timezone)}.")


@app.command("list")
def list_(limit: LimitOption = 1000, as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Show the jobs, the soonest first."""
    from ..admin.jobs import listed_jobs
    from ..features.schedules.timing import shown

    jobs, named = look_with_names(
        config,
        lambda operator: listed_jobs(operator, limit),
        lambda found: (each.key for job in found for each in (job.creator, job.conversation) if each),
    )
    if as_json:
        return print_json([job.listed() for job in jobs])
    rows = [
        (
            job.id,
            job.name,
            f"{job.kind} {job.when}",
            shown(job.next_run, job.timezone) if job.next_run else job.state,
            named(job.creator.key),
            named(job.conversation.key) if job.conversation else "direct",
            job.disabled_because or ": ".join(filter(None, (job.last_status, job.last_error))) or None,
        )
        for job in jobs
    ]
    print_table(("id", "name", "schedule", "next", "for", "chat", "last"), rows, "No jobs are scheduled.")


@app.command()
def run(id: Id, config: ConfigOption = None) -> None:
    """Run a job now, and enable it if it was disabled. It also still runs at its time."""
    operate(config, lambda operator: _jobs(operator).run(id))
    say(f"{id} is due now. If no host is running, the next to start runs it.")


@app.command()
def edit(
    id: Id,
    prompt: Annotated[str | None, typer.Option(help="What the agent is asked at each run.")] = None,
    at: At = None,
    every: Every = None,
    cron: Cron = None,
    timezone: Annotated[str | None, typer.Option(metavar="ZONE")] = None,
    name: str | None = None,
    fresh: Annotated[bool | None, typer.Option("--fresh/--main", help="The session.")] = None,
    config: ConfigOption = None,
) -> None:
    """Change a job. What you leave out stays."""
    session = None if fresh is None else "fresh" if fresh else "main"
    job = operate(
        config,
        lambda operator: _jobs(operator).edit(
            id, prompt=prompt, at=at, every=every, cron=cron, timezone=timezone, name=name, session=session
        ),
    )
    _say_next_run(job)


@app.command()
def pause(id: Id, config: ConfigOption = None) -> None:
    """Keep a job from running until it is resumed."""
    _say_next_run(operate(config, lambda operator: _jobs(operator).pause(id)))


@app.command()
def resume(id: Id, config: ConfigOption = None) -> None:
    """Let a paused or disabled job run again."""
    _say_next_run(operate(config, lambda operator: _jobs(operator).resume(id)))


@app.command()
def remove(id: Id, config: ConfigOption = None) -> None:
    """Delete a job."""
    operate(config, lambda operator: _jobs(operator).remove(id))
    say(f"Removed {id}.")


def _say_next_run(job: "Job") -> None:
    from ..admin.jobs import outlook

    say(outlook(job))


def _jobs(operator: "Operator") -> "JobManager":
    from ..features.schedules.manager import JobManager

    return JobManager(operator.store, operator.config)
