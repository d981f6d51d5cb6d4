"""Decides what the model is shown of the history, within the token budget."""

import logging
from collections.abc import Mapping, Sequence

from ...hooks import catalog, events
from ...hooks.language import _
from ...hooks.models import ChatMessage, Usage
from ...hooks.tools import Tool
from ...hooks.tracing import note
from ..models.facts import DAY, PROMPT_LIMIT
from ..runtime.text import tokens_in
from ..store.sessions import SessionTables
from .compaction import compact, with_summary
from .files import pictures_after_results
from .history import fit, mend, shortened, size_of, start_of_count, start_of_last
from .model_calls import transform_input
from .prompt import Prompt
from .request import TurnFailed
from .sizing import LONG
from .state import TurnState

log = logging.getLogger("replylane.agent")

PRESSURE = 0.9
"""The part of the budget past which the history is compacted. The rest is for this turn's tool calls."""
TOO_LARGE = _("That message is too long for the model. Please send a shorter one.")


class _Storage:
    """Implements `ContextStorage`. A cursor is an entry's number, counting from 1."""

    def __init__(self, tables: SessionTables, session_id: str) -> None:
        self._tables = tables
        self._session_id = session_id

    async def read(self, after: int = 0, limit: int = 100) -> Sequence[tuple[int, ChatMessage]]:
        entries = await self._tables.entries(self._session_id, after, max(0, min(limit, 1000)))
        return [(seq + 1, message) for seq, _, message in entries]


class Window:
    def __init__(self, turn: TurnState, prompt: Prompt) -> None:
        self._turn = turn
        self._prompt = prompt
        self._storage = _Storage(turn.store.sessions, turn.session.id)
        self._collected: tuple[events.Contribution, ...] = ()
        self._shown: Sequence[ChatMessage] = ()
        self._proven_limits: dict[str, int] = {}
        """By model: the budget that is left after an overflow."""
        self.tools: Mapping[str, Tool] = turn.tools
        """Those that go with the latest `messages`."""
        self._short_of_room: set[str] = set()

    @property
    def budget(self) -> int:
        """The tokens left for messages, once the answer, the system prompt and the tools have theirs."""
        model = self._turn.model
        room = self._room()
        budget = min(room, self._proven_limits.get(model.id, room))
        if limit := model.facts.get(PROMPT_LIMIT):
            return min(budget, max(LONG, limit - (model.facts.room - room)))
        return budget

    def _fewer_tools(self, excess: int) -> Mapping[str, Tool]:
        """The largest are left out."""
        turn, facts = self._turn, self._turn.model.facts
        tokens_of = turn.toolbox.tokens_of
        kept = dict(turn.tools)
        for name in sorted(kept, key=lambda name: -tokens_of({name: kept[name]})):
            if excess > 0:
                excess -= tokens_of({name: kept.pop(name)})
        if turn.model.id not in self._short_of_room:
            self._short_of_room.add(turn.model.id)
            names = ", ".join(sorted(turn.tools.keys() - kept.keys())[:20])
            text = _(
                "has a window of {window:,} tokens, with no room for these tools: {names}. "
                "Enlarge it, or narrow the agent's tools.",
                window=facts.window,
                names=names,
            )
            facts.report("room for tools", text, seconds=DAY)
        return kept

    def _room(self) -> int:
        """Also settles `tools`, which give way where the host has found a window to be small."""
        turn, facts = self._turn, self._turn.model.facts
        room, system = facts.room, tokens_in(self._prompt.system)
        self.tools = turn.tools
        fixed = system + turn.toolbox.tokens_of(self.tools)
        excess = fixed + min((room - system) // 3, 4 * LONG) - room
        if excess > 0 and system < room and facts.window_source != "configured":
            self.tools = self._fewer_tools(excess)
            fixed = system + turn.toolbox.tokens_of(self.tools)
        if fixed >= room:
            reason = (
                f"the system prompt and tools take about {fixed} tokens and the answer {facts.answer_tokens}, "
                f"more than the context_window of model {turn.model.id}: raise that, or give the agent fewer tools"
            )
            log.error("%s", reason)
            raise TurnFailed(
                "misconfigured", _("I am not set up right: my instructions do not fit my model."), reason
            )
        return room - fixed

    async def prepare(self) -> None:
        turn, prompt = self._turn, self._prompt
        self._shown = self._within(limit) if (limit := turn.request.history_tokens) else with_summary(turn)
        collected = await turn.ask(
            catalog.CONTEXT_COLLECT,
            lambda: events.ContextCollectEvent(
                prompt=prompt.user.content,
                clean_user_message=turn.request.message.text,
                messages=tuple(self._shown),
                envelope=self._envelope(),
                storage=self._storage,
            ),
        )
        self._collected = collected.contributions if collected else ()
        added = await self._project()
        budget, asked = self.budget, size_of([prompt.user])
        if asked > budget and asked > self._room():
            raise TurnFailed("too_large", TOO_LARGE, "the message alone is larger than the model's window")
        if (size := size_of([*self._shown, *turn.talk, prompt.message])) > budget * PRESSURE:
            added += await self._relieve(size, budget)
        elif turn.hooks.has(catalog.CONTEXT_PROJECT):
            self._slide(budget)
        by_priority = sorted(self._collected + added, key=lambda each: -each.priority)
        prompt.contribute(by_priority)

    async def shrink(self, current: Sequence[ChatMessage]) -> None:
        """The provider says that the request is too large, whatever our estimate was."""
        limit = max(1, size_of(fit(self._shown, current, self.budget)) // 2)
        self._proven_limits[self._turn.model.id] = limit
        self._turn.files.forget_pictures()
        self._turn.talk = []
        note("context", "", "the provider reported an overflow")
        self._prompt.contribute(await self._compact(limit))

    async def refit(self) -> None:
        """The model's window has turned out smaller."""
        self._prompt.contribute(await self._compact(self.budget))

    async def messages(self, current: Sequence[ChatMessage]) -> tuple[ChatMessage, ...]:
        """The messages of the next request, which end with `current`, this turn's own."""
        turn, settings = self._turn, self._turn.model.settings
        if turn.talk and size_of([*turn.talk, *current]) <= self.budget:
            current = [*turn.talk, *current]
        messages = tuple(fit(turn.files.with_pictures(self._shown), current, self.budget))
        sent = await turn.ask(
            catalog.BEFORE_CONTEXT_SEND,
            lambda: events.BeforeContextSendEvent(
                messages=messages,
                model_id=settings.name,
                provider=settings.provider,
                context_window_tokens=turn.model.facts.window,
            ),
        )
        messages = sent.messages if sent and sent.messages is not None else messages
        return tuple(pictures_after_results(mend(await transform_input(turn, messages))))

    async def _project(self) -> tuple[events.Contribution, ...]:
        result = await self._turn.ask(
            catalog.CONTEXT_PROJECT,
            lambda: events.ContextProjectEvent(
                messages=tuple(self._shown),
                contributions=self._collected,
                envelope=self._envelope(),
                storage=self._storage,
            ),
        )
        if result is None:
            return ()
        self._shown = self._shown if result.messages is None else result.messages
        if result.projection:
            self._shown = self._shown[start_of_count(self._shown, result.projection.keep_last) :]
        return result.contributions

    async def _relieve(self, size: int, budget: int) -> tuple[events.Contribution, ...]:
        pruned = await self._turn.ask(
            catalog.CONTEXT_PRUNE,
            lambda: events.ContextPruneEvent(
                messages=tuple(self._shown), token_window=budget, usage=Usage(size), storage=self._storage
            ),
        )
        if pruned is None:
            return await self._compact(budget)
        self._shown = self._shown if pruned.messages is None else pruned.messages
        note("context", "", f"pruned {pruned.dropped} messages")
        if pruned.compaction_handled or size_of([*self._shown, self._prompt.message]) <= budget * PRESSURE:
            self._slide(budget)
            return pruned.contributions
        return pruned.contributions + await self._compact(budget)

    async def _compact(self, budget: int) -> tuple[events.Contribution, ...]:
        compaction = await compact(self._turn, budget, keep_tokens=budget // 4)
        self._shown = with_summary(self._turn) if compaction.shown is None else compaction.shown
        await self._project()
        return compaction.contributions

    def _within(self, limit: int) -> list[ChatMessage]:
        """Old turns are left out with no summary, which the asker would pay for. Several go at once, for caching."""
        turn = self._turn
        if size_of(with_summary(turn)) <= limit:
            return with_summary(turn)
        latest = max((at for at, each in enumerate(turn.history) if each.role == "user"), default=0)
        if start := min(latest, start_of_last(turn.history, limit * 0.6)):
            note("context", "", f"left out {start} messages, to stay within history_tokens")
            turn.session.window_start += start
            turn.history = turn.history[start:]
        return shortened(with_summary(turn), limit)

    def _slide(self, budget: int) -> None:
        """Where plugins keep the request small, nothing compacts, yet a turn must not load ever more history."""
        turn = self._turn
        if size_of(turn.history) > 4 * budget:
            start = start_of_last(turn.history, 2 * budget)
            turn.session.leave_out(start)
            turn.history = turn.history[start:]

    def _envelope(self) -> events.Envelope:
        message = self._turn.request.message
        return events.Envelope(
            message.conversation, message.sender, message.message_id, message.timestamp, message.is_group
        )
