"""The chat commands that every bot has."""

import asyncio
import time
from typing import get_args

from ...hooks.language import Text, _, join, ngettext
from ..agent.compaction import compact, with_summary
from ..agent.history import size_of
from ..agent.request import TurnFailed
from ..agent.stamp import weekday_and_time
from ..agent.state import TurnServices, TurnState, open_turn
from ..config import ConfigSource
from ..config.schema import QueueMode
from ..config.zones import find_zone
from ..models.facts import WindowSource
from ..models.health import TROUBLES
from ..runtime.text import tokens_in
from ..store.recent import TIMEZONE_SCOPE, RecentTable
from ..store.usage import Spent, dollars
from .active import ActiveMessage
from .control import QueueControl
from .conversations import Conversations
from .crashes import CrashWatch
from .extensions import Command, ExtensionSource
from .joining import queue_mode, stoppable, withdraw

OWNERS_ONLY = _("Only an owner can do that.")
STAFF_ONLY = _("Several people share this conversation, so only an owner or staff can do that.")
_WINDOW_SOURCES: dict[WindowSource, Text] = {
    "configured": _("configured"),
    "from the server": _("from the server"),
    "from the price list": _("from the price list"),
    "measured": _("measured"),
    "assumed": _("assumed"),
}


class BuiltInCommands:
    def __init__(
        self,
        agent: TurnServices,
        config: ConfigSource,
        conversations: Conversations,
        crashes: CrashWatch,
        extensions: ExtensionSource,
    ) -> None:
        self._agent = agent
        self._config = config
        self._conversations = conversations
        self._crashes = crashes
        self._extensions = extensions

    def table(self) -> dict[str, Command]:
        return {
            "new": Command(_("Start a new conversation"), self._new, is_fixed=True),
            "reset": Command(_("Start a new conversation, like /new"), self._new, is_fixed=True),
            "stop": Command(_("Stop the answer in progress"), self._stop, is_fixed=True),
            "status": Command(_("Show the model, session and queue"), self._status),
            "model": Command(_("Show or choose the model"), self._model),
            "usage": Command(_("Show the tokens used"), self._usage),
            "compact": Command(_("Summarize the conversation so far"), self._compact),
            "queue": Command(_("Choose what a message does during an answer"), self._queue),
            "timezone": Command(_("Show or set your time zone"), self._timezone),
            "approve": Command(
                _("Answer a request for approval"), self._approve, is_listed=False, is_fixed=True
            ),
        }

    async def _new(self, active: ActiveMessage, args: str) -> Text:
        if not _may_change_history(active):
            return STAFF_ONLY
        RecentTable(self._agent.store.db).clear(active.queue.name)
        await self._agent.sessions.reset(active.request(), "reset" if active.command == "reset" else "new")
        done = _("Started a new conversation.")
        return join(" ", [done, _("Send your message now.")]) if args else done

    async def _stop(self, active: ActiveMessage, args: str) -> Text:
        stopped = stoppable(active)
        for each in stopped:
            each.stop("stopped by /stop")
            if not each.item.has_steps:  # else its turn has begun before, and must be ended
                withdraw(each, "dropped by /stop")
        others = [await observer.stop_for(active) for observer in self._extensions().observers]
        return _("Stopped.") if stopped or any(others) else _("Nothing of yours is running.")

    async def _approve(self, active: ActiveMessage, args: str) -> Text:
        approvals = self._agent.approvals
        may_answer = active.item.is_owner or await approvals.may_answer(args, active.person)
        return await approvals.answer(args) if may_answer else OWNERS_ONLY

    async def _status(self, active: ActiveMessage, args: str) -> Text:
        turn = await self._open(active)
        turns, health = active.queue.turns, turn.healths.of(turn.model.id)
        model = f"{turn.model.settings.name} ({turn.model.id})"
        if health.failure:
            model = _("{model}, which {trouble}", model=model, trouble=TROUBLES[health.failure])
            working = [
                each for each in turn.models.fallbacks_of(turn.model) if not turn.healths.of(each.id).failure
            ]
            if working:
                stand_in = f"{working[0].settings.name} ({working[0].id})"
                model = join("\n", [model, _("Answering in its place: {model}", model=stand_in)])
        await turn.model.window_finder.find()
        facts, me = turn.model.facts, active.person.key
        waiting = len(turns.waiting) + bool(turns.parked)
        lines = [
            _("Agent: {agent}", agent=active.agent_id),
            _("Model: {model}", model=model),
            ngettext(
                "Session: {id}, {count} messages",
                "Session: {id}, {count} messages",
                turn.session.message_count,
                id=turn.session.id,
            ),
            _(
                "Context: about {used:,} of {window:,} tokens ({source})",
                used=_prompt_size(turn),
                window=facts.window,
                source=_WINDOW_SOURCES[facts.window_source],
            ),
            _("Queue: {mode}, {waiting} waiting", mode=queue_mode(active, self._config()), waiting=waiting),
            _("You: {person}, an owner", person=me)
            if active.item.is_owner
            else _("You: {person}", person=me),
        ]
        return join("\n", lines)

    async def _model(self, active: ActiveMessage, args: str) -> Text:
        turn = await self._open(active)
        models = {id: each for id, each in turn.models.by_id.items() if turn.request.may_choose(id)}
        chosen = next((model for model in models.values() if args in (model.id, model.settings.name)), None)
        if not args or chosen is None:
            heading = _("Choose one with /model NAME:")
            if args:
                heading = join(" ", [_("There is no such model."), heading])
            lines = [
                f"{'•' if id == turn.model.id else '◦'} {id}: {each.settings.name}"
                for id, each in models.items()
            ]
            return join("\n", [heading, *lines])
        if turn.request.is_shared and not turn.request.is_owner:
            return OWNERS_ONLY
        turn.session.model = chosen.id
        await turn.store.sessions.save(turn.session)
        if parked := active.queue.turns.parked:
            parked.wake()
        return _("Now using {model}.", model=chosen.settings.name)

    async def _usage(self, active: ActiveMessage, args: str) -> Text:
        turn = await self._open(active)
        request, session, limits = turn.request, turn.session, turn.config.settings.limits
        caps = () if request.is_owner else (limits.daily_tokens_per_sender, limits.daily_cost_per_sender)
        in_session = Spent(session.tokens, session.priced_tokens, session.cost, session.has_estimates)
        lines = [
            _("This session: {spent}", spent=_spending(in_session)),
            _("You, today: {spent}", spent=_spending(await turn.store.usage.today(request.identity), *caps)),
        ]
        if request.has_owner_rights:
            spent = await turn.store.usage.today()
            lines.append(
                _("Everyone, today: {spent}", spent=_spending(spent, limits.daily_tokens, limits.daily_cost))
            )
        return join("\n", lines)

    async def _compact(self, active: ActiveMessage, args: str) -> Text:
        if not _may_change_history(active):
            return STAFF_ONLY
        turn = await self._open(active)
        await turn.model.window_finder.find()
        budget = turn.model.facts.room
        try:
            result = await compact(turn, budget, keep_tokens=0, instructions=args, may_trim=False)
        except TurnFailed as ending:
            return ending.text
        finally:
            turn.save_usage()
            turn.store.sessions.save(turn.session)
        if not result.is_summarized:
            return _("I could not make a shorter summary, so nothing has changed.")
        return (
            ngettext("Summarized {count} messages.", "Summarized {count} messages.", result.removed)
            if result.removed
            else _("There is nothing to summarize yet.")
        )

    async def _queue(self, active: ActiveMessage, args: str) -> Text:
        if args not in (*get_args(QueueMode), "default"):
            choices = ", ".join(get_args(QueueMode))
            return _(
                "The queue mode is {mode}. Choose {choices} or default.",
                mode=queue_mode(active, self._config()),
                choices=choices,
            )
        if active.message.is_group and not active.item.is_owner:
            return OWNERS_ONLY
        await self._conversations.remember(
            active.message.conversation, "queue_mode", None if args == "default" else args
        )
        return _("The queue mode is now {mode}.", mode=queue_mode(active, self._config()))

    async def _timezone(self, active: ActiveMessage, args: str) -> Text:
        state, identity = self._agent.store.state, active.request().identity
        if args == "default":
            await state.delete(TIMEZONE_SCOPE, identity)
        elif args:
            found = await asyncio.to_thread(find_zone, args)
            if found is None:
                return _(
                    "I know no such time zone. Give a name such as Europe/Berlin, or a large city near you."
                )
            await state.set(TIMEZONE_SCOPE, identity, found)
        zone = await state.get(TIMEZONE_SCOPE, identity, str) or self._config().settings.timezone
        now = _("For you it is {moment}.", moment=join(" ", weekday_and_time(time.time(), zone)))
        hint = _("To change the zone, write /timezone Europe/Berlin, or /timezone default.")
        return now if args else join(" ", [now, hint])

    async def _open(self, active: ActiveMessage) -> TurnState:
        control = QueueControl(active, self._agent.store.inbox, self._crashes, self._config)
        return await open_turn(self._agent, active.request(), active, control)


def _may_change_history(active: ActiveMessage) -> bool:
    return active.is_staff or not active.message.is_group


def _spending(spent: Spent, token_cap: float | None = None, cost_cap: float | None = None) -> Text:
    tokens = ngettext("{count:,} tokens", "{count:,} tokens", spent.tokens)
    if token_cap:
        tokens = _("{used:,} of {cap:,} tokens", used=spent.tokens, cap=token_cap)
    if spent.priced_tokens == spent.tokens:
        cost = dollars(spent.cost)
    else:
        cost = _("{cost} + unknown", cost=dollars(spent.cost)) if spent.priced_tokens else _("cost unknown")
    if cost_cap:
        cost = _("{cost} of {cap}", cost=cost, cap=dollars(cost_cap))
    text = join(", ", [tokens, cost])
    return _("{spent} (estimated)", spent=text) if spent.is_estimate else text


def _prompt_size(turn: TurnState) -> int:
    tools = turn.toolbox.tokens_of(turn.toolbox.available_to(turn.request))
    return tokens_in(turn.system_prompt) + tools + size_of(with_summary(turn))
