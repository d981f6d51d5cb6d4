"""`replylane skills …`: the live skills, and the workshop."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from .common import (
    ConfigOption,
    JsonOption,
    LimitOption,
    Refusal,
    group,
    print_json,
    print_table,
    say,
    when,
)
from .install import install_skill
from .state import config_for_reading, with_hooks

if TYPE_CHECKING:
    from ..features.skills.feature import Skills
    from ..features.skills.records import Review, Skill

T = TypeVar("T")

app = group("Install skills, and decide on proposed ones.")
app.command("install")(install_skill)

Id = Annotated[str, typer.Argument(help="An id from `skills proposals`.")]
Correlation = Annotated[
    str | None,
    typer.Option("--correlation-id", help="Your own label, passed to evaluators and kept in events."),
]


def _with_plugins(config: Path | None, work: Callable[["Skills"], Awaitable[T]]) -> T:
    from ..config import load_config

    return with_hooks(load_config(config), lambda host: work(host.skills))


def _reading(config: Path | None, work: Callable[["Skills"], Awaitable[T]]) -> T:
    """It loads no plugin."""
    from ..app.host import Host

    async def main(host: Host) -> T:
        async with host.store:
            return await work(host.skills)

    with config_for_reading(config) as loaded:
        return asyncio.run(main(Host(loaded)))


def _print_review(review: "Review", as_json: bool) -> None:
    from ..features.skills.report import summary

    if as_json:
        return print_json({"proposal": review.proposal, "evaluations": review.evaluations})
    say(summary(review))


@app.command("list")
def list_(as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Show the live skills."""

    async def read(feature: "Skills") -> "tuple[tuple[Skill, ...], dict[str, str]]":
        return await feature.library.list(), feature.library.unusable

    skills, unusable = _reading(config, read)
    if as_json:
        return print_json(skills)
    rows = [(s.name, s.version and s.version.declared_version, s.source, s.description[:80]) for s in skills]
    print_table(("name", "version", "source", "description"), rows, "There are no skills.")
    for name, why in unusable.items():
        say(f"{name} is not in use: {why}.")


@app.command()
def show(name: str, as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Print a skill's SKILL.md and name its other files. The JSON holds them all."""
    bundle = _reading(config, lambda skills: skills.library.bundle(name))
    if as_json:
        return print_json(bundle)
    say(bundle.skill_md.rstrip())
    for file in bundle.files:
        say(f"[{file.path}, {file.size_bytes:,} bytes]")


@app.command()
def remove(name: str, config: ConfigOption = None) -> None:
    """Remove an installed or applied skill."""
    _with_plugins(config, lambda skills: skills.library.remove(name))
    say(f"Removed {name}.")


@app.command()
def propose(
    path: Annotated[
        Path, typer.Argument(help="The skill's folder, or a SKILL.md alone, which keeps other files.")
    ],
    revises: Annotated[str | None, typer.Option(metavar="ID", help="Revise this pending proposal.")] = None,
    correlation_id: Correlation = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Propose a new skill, or a change to the one of the same name."""
    from ..features.skills.format import MAIN_FILE, MAX_SKILL_BYTES, files_of, read_folder

    try:
        if whole := path.is_dir():
            files = files_of(read_folder(path))
        else:
            with path.open("rb") as file:
                files = {MAIN_FILE: file.read(MAX_SKILL_BYTES)}
    except OSError as error:
        raise Refusal(f"{error.filename}: {error.strerror}") from None

    def work(skills: "Skills") -> Awaitable["Review"]:
        if revises:
            return skills.workshop.revise(revises, files, whole=whole, correlation_id=correlation_id)
        return skills.workshop.propose(files, whole=whole, correlation_id=correlation_id)

    _print_review(_with_plugins(config, work), as_json)


@app.command()
def proposals(
    everything: Annotated[bool, typer.Option("--all", help="Also those that are no longer pending.")] = False,
    limit: LimitOption = 100,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show the pending proposals, newest first."""
    found = _reading(
        config, lambda skills: skills.workshop.proposals(None if everything else "pending", limit)
    )
    if as_json:
        return print_json(found)
    rows = [(p.id, p.revision, f"{p.kind} {p.name}", p.status, p.author, when(p.updated)) for p in found]
    print_table(("id", "revision", "change", "status", "author", "updated"), rows, "There are no proposals.")


@app.command()
def diff(id: Id, as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Show what a proposal changes, and what the evaluators said."""
    from ..features.skills import report

    review = _reading(config, lambda skills: skills.workshop.review(id))
    if as_json:
        return print_json(review)
    say(f"{report.summary(review)}\n\n{report.diff(review.contents)}")


@app.command()
def evaluate(
    id: Id, correlation_id: Correlation = None, as_json: JsonOption = False, config: ConfigOption = None
) -> None:
    """Run the evaluators again."""
    review = _with_plugins(config, lambda skills: skills.workshop.evaluate(id, correlation_id=correlation_id))
    _print_review(review, as_json)


@app.command()
def apply(
    id: Id,
    revision: Annotated[int, typer.Option(help="The revision that you have read.")] = 1,
    correlation_id: Correlation = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Run the evaluators again and, unless one blocks, make the proposal live."""
    review = _with_plugins(
        config, lambda skills: skills.workshop.apply(id, revision, correlation_id=correlation_id)
    )
    _print_review(review, as_json)


@app.command()
def reject(
    id: Id, reason: str | None = None, correlation_id: Correlation = None, config: ConfigOption = None
) -> None:
    """Close a proposal without applying it."""
    _with_plugins(config, lambda skills: skills.workshop.reject(id, reason, correlation_id=correlation_id))
    say(f"Rejected {id}.")


@app.command()
def quarantine(
    id: Id, reason: str | None = None, correlation_id: Correlation = None, config: ConfigOption = None
) -> None:
    """Close a proposal, and mark it as unsafe."""
    _with_plugins(
        config, lambda skills: skills.workshop.quarantine(id, reason, correlation_id=correlation_id)
    )
    say(f"Quarantined {id}.")


@app.command()
def events(
    after: Annotated[int, typer.Option(ge=0, le=2**62, help="Start after this sequence number.")] = 0,
    proposal: Annotated[str | None, typer.Option(metavar="ID", help="Only this proposal's.")] = None,
    limit: LimitOption = 100,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Replay what happened to proposals, oldest first, a page at a time."""
    page = _reading(config, lambda skills: skills.workshop.replay(after, limit, proposal))
    if as_json:
        return print_json(page)
    rows = [
        (e.sequence, when(e.occurred_at), e.action, e.proposal.id, e.proposal.skill_name, e.correlation_id)
        for e in page.events
    ]
    print_table(
        ("sequence", "time", "action", "proposal", "skill", "correlation"), rows, "There are no events."
    )
    if page.next_sequence is not None:
        say(f"More: --after {page.next_sequence}")
