"""Chat commands and buttons: the built-in ones, and the way to a plugin's."""

import logging
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NamedTuple, get_args

from ...dispatcher.payloads import as_payload
from ...hooks.dispatch import PayloadLike
from ...hooks.messages import Presentation, ReplyPayload
from ...hooks.tracing import note
from ..agent import approvals
from ..agent.compaction import compact, with_summary
from ..agent.exposure import is_shared
from ..agent.history import size_of
from ..agent.state import Notice, TurnState
from ..config.schema import QueueMode
from ..plugins.registry import Action
from .exchange import FAILED, Exchange, notice

if TYPE_CHECKING:
    from ..host import Host

log = logging.getLogger("replylane.flow")

OWNERS_ONLY = "Only an owner can do that."


class BuiltIn(NamedTuple):
    description: str
    run: Callable[[Exchange, str], Awaitable[str]]
    is_listed: bool = True


def menu(host: "Host", *, for_owner: bool = True) -> dict[str, str]:
    own = {name: command.description for name, command in BUILT_IN.items() if command.is_listed}
    plugins = host.plugins.commands.items()
    return own | {name: action.description for name, action in plugins if for_owner or not action.owners_only}


def is_authorized(exchange: Exchange) -> bool:
    """Whether the message is a command that its sender may use."""
    action = exchange.host.plugins.commands.get(exchange.command or "")
    return exchange.command is not None and (exchange.job.is_owner or not (action and action.owners_only))


async def answer(exchange: Exchange) -> None:
    exchange.conclude(await reply_to(exchange))


async def reply_to(exchange: Exchange) -> PayloadLike | None:
    plugins, button = exchange.host.plugins, exchange.message.button
    name = exchange.command if button is None else button.partition(":")[0]
    name = "approve" if button is not None and name == approvals.BUTTON else name or ""
    if exchange.job.phase == "command":
        note("command", "", "not run again after a restart")
        return notice(
            "A restart cut that off, and I did not run it again. Please check, and repeat it if need be."
        )
    if action := (plugins.commands if button is None else plugins.buttons).get(name):
        return await _run_plugin(exchange, name, action)
    if name in BUILT_IN and (button is None or name == "approve"):
        note("command", name, "ran")
        return ReplyPayload(
            await BUILT_IN[name].run(exchange, exchange.invocation().args),
            presentation=Presentation(plain=True),
        )
    note("button", "", "ignored: nothing handles it")
    return notice("That button no longer works.")


async def _run_plugin(exchange: Exchange, name: str, action: Action) -> PayloadLike | None:
    if action.owners_only and not exchange.job.is_owner:
        note("command", name, "refused: not an owner")
        return notice(OWNERS_ONLY)
    exchange.job.phase = "command"
    await exchange.host.store.inbox.save_phase(exchange.job)
    try:
        reply = await action.guarded.call(exchange.invocation())
        reply = None if reply is None else as_payload(reply)
    except Exception as error:
        log.exception("%s failed", action.guarded.label)
        note("command", name, f"failed ({type(error).__name__})")
        return notice(FAILED)
    note("command", name, "ran")
    return reply


async def _help(exchange: Exchange, args: str) -> str:
    commands = menu(exchange.host, for_owner=exchange.job.is_owner)
    return "Write to me and I will answer. Commands:\n" + "\n".join(
        f"/{n} – {about}" for n, about in commands.items()
    )


async def _new(exchange: Exchange, args: str) -> str:
    await exchange.host.sessions.reset(exchange, "reset" if exchange.command == "reset" else "new")
    return "Started a new conversation." + (" Send your message now." if args else "")


async def _stop(exchange: Exchange, args: str) -> str:
    for each in (stopped := exchange.stoppable()):
        each.stop("stopped by /stop")
        exchange.queue.intake.remove(each, "dropped by /stop")
        exchange.queue.turns.remove(each, "dropped by /stop")
    children = await exchange.host.subagents.stop_for(exchange)
    return "Stopped." if stopped or children else "Nothing of yours is running."


async def _approve(exchange: Exchange, args: str) -> str:
    return await exchange.host.approvals.answer(args) if exchange.job.is_owner else OWNERS_ONLY


async def _skills(exchange: Exchange, args: str) -> str:
    from ..skills.chat import answer

    if not (exchange.job.is_owner and exchange.is_private):
        return "Only an owner can do that, in a direct chat."
    return await answer(exchange.host, args)


async def _opened(exchange: Exchange) -> TurnState:
    return TurnState(exchange, await exchange.host.sessions.open(exchange))


async def _status(exchange: Exchange, args: str) -> str:
    turn, turns = await _opened(exchange), exchange.queue.turns
    return (
        f"Agent: {exchange.agent_id}\nModel: {turn.model.settings.name} ({turn.model.id})\n"
        f"Session: {turn.session.id}, {turn.session.message_count} messages\n"
        f"Context: about {size_of(with_summary(turn)):,} of {turn.model.settings.context_window:,} tokens\n"
        f"Queue: {turns.mode(exchange)}, {len(turns.waiting)} waiting\n"
        f"You: {exchange.person.key}{', an owner' if exchange.job.is_owner else ''}"
    )


async def _model(exchange: Exchange, args: str) -> str:
    turn, models = await _opened(exchange), exchange.host.models.by_id
    chosen = next((model for model in models.values() if args in (model.id, model.settings.name)), None)
    if not args or chosen is None:
        lines = [
            f"{'•' if id == turn.model.id else '◦'} {id}: {model.settings.name}"
            for id, model in models.items()
        ]
        return "\n".join(
            [("There is no such model. " if args else "") + "Choose one with /model NAME:", *lines]
        )
    if is_shared(exchange) and not exchange.job.is_owner:
        return OWNERS_ONLY
    turn.session.model = chosen.id
    await exchange.host.store.sessions.save(turn.session)
    return f"Now using {chosen.settings.name}."


async def _usage(exchange: Exchange, args: str) -> str:
    turn, usage = await _opened(exchange), exchange.host.store.usage
    cap = None if exchange.job.is_owner else exchange.host.config.settings.limits.daily_tokens_per_sender
    lines = [
        f"This session: {turn.session.tokens:,} tokens",
        f"You, today: {await usage.tokens_today(exchange.identity):,}" + (f" of {cap:,}" if cap else ""),
    ]
    if exchange.job.is_owner and exchange.is_private:
        lines.append(f"Everyone, today: {await usage.tokens_today():,}")
    return "\n".join(lines)


async def _compact(exchange: Exchange, args: str) -> str:
    turn = await _opened(exchange)
    budget = turn.model.settings.context_window - turn.model.settings.answer_tokens
    try:
        result = await compact(turn, budget, keep_tokens=0, instructions=args, may_trim=False)
    except Notice as ending:
        return ending.text
    finally:
        turn.save_usage()
        exchange.host.store.sessions.save(turn.session)
    if not result.is_summarized:
        return "I could not make a shorter summary, so nothing has changed."
    return (
        f"Summarized {result.removed} messages." if result.removed else "There is nothing to summarize yet."
    )


async def _queue(exchange: Exchange, args: str) -> str:
    if args not in (*get_args(QueueMode), "default"):
        choices = ", ".join(get_args(QueueMode))
        return f"The queue mode is {exchange.queue.turns.mode(exchange)}. Choose {choices} or default."
    if exchange.message.is_group and not exchange.job.is_owner:
        return OWNERS_ONLY
    await exchange.host.conversations.remember(
        exchange.message.conversation, "queue_mode", None if args == "default" else args
    )
    return f"The queue mode is now {exchange.queue.turns.mode(exchange)}."


BUILT_IN = {
    "new": BuiltIn("Start a new conversation", _new),
    "reset": BuiltIn("Start a new conversation, like /new", _new),
    "stop": BuiltIn("Stop the answer in progress", _stop),
    "status": BuiltIn("Show the model, session and queue", _status),
    "model": BuiltIn("Show or choose the model", _model),
    "usage": BuiltIn("Show the tokens used", _usage),
    "compact": BuiltIn("Summarize the conversation so far", _compact),
    "queue": BuiltIn("Choose what a message does during an answer", _queue),
    "help": BuiltIn("List the commands", _help),
    "start": BuiltIn("Begin", _help, is_listed=False),
    "skills": BuiltIn("Read and decide proposed skills", _skills, is_listed=False),
    "approve": BuiltIn("Answer a request for approval", _approve, is_listed=False),
}
