"""The chat commands that every bot has."""

import asyncio
import time
from typing import get_args

from ..agent.compaction import compact, with_summary
from ..agent.history import size_of
from ..agent.request import TurnFailed
from ..agent.stamp import moment
from ..agent.state import TurnServices, TurnState, open_turn
from ..config import ConfigSource
from ..config.schema import QueueMode
from ..config.zones import find_zone
from ..models.health import TROUBLES
from ..store.recent import TIMEZONE_SCOPE, RecentTable
from ..store.usage import Spent, dollars
from .active import ActiveMessage
from .control import QueueControl
from .conversations import Conversations
from .crashes import CrashWatch
from .extensions import Command, ExtensionSource
from .joining import queue_mode, stoppable, withdraw

OWNERS_ONLY = "Only an owner can do that."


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
            "new": Command("Start a new conversation", self._new, is_fixed=True),
            "reset": Command("Start a new conversation, like /new", self._new, is_fixed=True),
            "stop": Command("Stop the answer in progress", self._stop, is_fixed=True),
            "status": Command("Show the model, session and queue", self._status),
            "model": Command("Show or choose the model", self._model),
            "usage": Command("Show the tokens used", self._usage),
            "compact": Command("Summarize the conversation so far", self._compact),
            "queue": Command("Choose what a message does during an answer", self._queue),
            "timezone": Command("Show or set your time zone", self._timezone),
            "approve": Command(
                "Answer a request for approval", self._approve, is_listed=False, is_fixed=True
            ),
        }

    async def _new(self, active: ActiveMessage, args: str) -> str:
        RecentTable(self._agent.store.db).clear(active.queue.name)
        await self._agent.sessions.reset(active.request(), "reset" if active.command == "reset" else "new")
        return "Started a new conversation." + (" Send your message now." if args else "")

    async def _stop(self, active: ActiveMessage, args: str) -> str:
        stopped = stoppable(active)
        for each in stopped:
            each.stop("stopped by /stop")
            withdraw(each, "dropped by /stop")
        others = [await observer.stop_for(active) for observer in self._extensions().observers]
        return "Stopped." if stopped or any(others) else "Nothing of yours is running."

    async def _approve(self, active: ActiveMessage, args: str) -> str:
        return await self._agent.approvals.answer(args) if active.item.is_owner else OWNERS_ONLY

    async def _status(self, active: ActiveMessage, args: str) -> str:
        turn = await self._open(active)
        turns, health = active.queue.turns, turn.healths.of(turn.model.id)
        state = f", which {TROUBLES[health.failure]}" if health.failure else ""
        await turn.model.window_finder.find()
        return (
            f"Agent: {active.agent_id}\nModel: {turn.model.settings.name} ({turn.model.id}){state}\n"
            f"Session: {turn.session.id}, {turn.session.message_count} messages\n"
            f"Context: about {size_of(with_summary(turn)):,} of {turn.model.facts.window:,} tokens "
            f"({turn.model.facts.window_source})\n"
            f"Queue: {queue_mode(active, self._config())}, {len(turns.waiting) + bool(turns.parked)} waiting\n"
            f"You: {active.person.key}{', an owner' if active.item.is_owner else ''}"
        )

    async def _model(self, active: ActiveMessage, args: str) -> str:
        turn = await self._open(active)
        models = turn.models.by_id
        chosen = next((model for model in models.values() if args in (model.id, model.settings.name)), None)
        if not args or chosen is None:
            heading = ("There is no such model. " if args else "") + "Choose one with /model NAME:"
            lines = [
                f"{'•' if id == turn.model.id else '◦'} {id}: {each.settings.name}"
                for id, each in models.items()
            ]
            return "\n".join([heading, *lines])
        if turn.request.is_shared and not turn.request.is_owner:
            return OWNERS_ONLY
        turn.session.model = chosen.id
        await turn.store.sessions.save(turn.session)
        if parked := active.queue.turns.parked:
            parked.wake()
        return f"Now using {chosen.settings.name}."

    async def _usage(self, active: ActiveMessage, args: str) -> str:
        turn = await self._open(active)
        request, session, limits = turn.request, turn.session, turn.config.settings.limits
        caps = () if request.is_owner else (limits.daily_tokens_per_sender, limits.daily_cost_per_sender)
        in_session = Spent(session.tokens, session.priced_tokens, session.cost, session.has_estimates)
        lines = [
            f"This session: {_spending(in_session)}",
            f"You, today: {_spending(await turn.store.usage.today(request.identity), *caps)}",
        ]
        if request.has_owner_rights:
            spent = await turn.store.usage.today()
            lines.append(f"Everyone, today: {_spending(spent, limits.daily_tokens, limits.daily_cost)}")
        return "\n".join(lines)

    async def _compact(self, active: ActiveMessage, args: str) -> str:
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
            return "I could not make a shorter summary, so nothing has changed."
        return (
            f"Summarized {result.removed} messages."
            if result.removed
            else "There is nothing to summarize yet."
        )

    async def _queue(self, active: ActiveMessage, args: str) -> str:
        if args not in (*get_args(QueueMode), "default"):
            choices = ", ".join(get_args(QueueMode))
            return f"The queue mode is {queue_mode(active, self._config())}. Choose {choices} or default."
        if active.message.is_group and not active.item.is_owner:
            return OWNERS_ONLY
        await self._conversations.remember(
            active.message.conversation, "queue_mode", None if args == "default" else args
        )
        return f"The queue mode is now {queue_mode(active, self._config())}."

    async def _timezone(self, active: ActiveMessage, args: str) -> str:
        state, identity = self._agent.store.state, active.request().identity
        if args == "default":
            await state.delete(TIMEZONE_SCOPE, identity)
        elif args:
            found = await asyncio.to_thread(find_zone, args)
            if found is None:
                return (
                    "I know no such time zone. Give a name such as Europe/Berlin, or a large city near you."
                )
            await state.set(TIMEZONE_SCOPE, identity, found)
        zone = await state.get(TIMEZONE_SCOPE, identity, str) or self._config().settings.timezone
        hint = "" if args else " To change the zone, write /timezone Europe/Berlin, or /timezone default."
        return f"For you it is {moment(time.time(), zone)}.{hint}"

    async def _open(self, active: ActiveMessage) -> TurnState:
        control = QueueControl(active, self._agent.store.inbox, self._crashes, self._config)
        return await open_turn(self._agent, active.request(), active, control)


def _spending(spent: Spent, token_cap: float | None = None, cost_cap: float | None = None) -> str:
    tokens = f"{spent.tokens:,}" + (f" of {token_cap:,}" if token_cap else "")
    cost = spent.cost_text + (f" of {dollars(cost_cap)}" if cost_cap else "")
    text = f"{tokens} tokens, {'cost ' if spent.tokens and not spent.priced_tokens else ''}{cost}"
    return f"{text} (estimated)" if spent.is_estimate else text
