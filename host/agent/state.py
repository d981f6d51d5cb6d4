"""What the parts of one turn share."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING

from ...hooks import events
from ...hooks.hook import Event, Hook, Result
from ...hooks.models import ChatMessage, Usage
from ...hooks.tools import Tool
from ..flow.contexts import turn_context
from ..models.catalog import Model
from ..sessions.lifecycle import Opened

if TYPE_CHECKING:
    from ..flow.exchange import Exchange


class Notice(Exception):
    """Ends the turn with these words to the chat. `reason` is for the trace and `agent_end`."""

    def __init__(self, text: str, reason: str) -> None:
        super().__init__(reason)
        self.text = text


class Unacceptable(Notice):
    """The provider refused what it was sent. Kept as history, that would fail every later turn too."""


class TurnState:
    def __init__(self, exchange: "Exchange", opened: Opened) -> None:
        self.exchange = exchange
        self.host = exchange.host
        self.session, self.history, self.injections = opened
        """`history` is the stored window: what follows the session's summary."""
        self.steps: list[ChatMessage] = []
        """This turn's entries, as they will be stored."""
        self.tools: dict[str, Tool] = {}
        self.spent: list[tuple[str, Usage]] = []
        """Each model call's tokens, by model."""
        self.must_scrub = False
        """Text was redacted or blocked, and must not linger in the store's files."""
        self._recorded = self._billed = 0
        self._sequence = self.session.turns + 1
        self._context: events.TurnContext | None = None
        self.use(self.host.models.named(self.session.model, exchange.agent.model))

    def use(self, model: Model) -> None:
        self.model, self.exchange.model, self._context = model, model.settings, None

    @property
    def context(self) -> events.TurnContext:
        self._context = self._context or turn_context(self.exchange, self.session.id, self._sequence)
        return self._context

    @property
    def usage(self) -> Usage:
        return sum((usage for _, usage in self.spent), Usage())

    @property
    def unsaved_tokens(self) -> int:
        return sum(usage.total for _, usage in self.spent[self._billed :])

    def save_usage(self) -> None:
        self.session.tokens += self.unsaved_tokens
        for model, usage in self.spent[self._billed :]:
            self.host.store.usage.add(self.exchange.identity, model, usage)
        self._billed = len(self.spent)

    async def ask(
        self, hook: Hook[Event, events.TurnContext, Result], event: Callable[[], Event]
    ) -> Result | None:
        """The event is built only if the hook has a handler."""
        hooks = self.host.hooks
        return await hooks.run(hook, event(), self.context) if hooks.has(hook) else None

    def tell(self, hook: Hook[Event, events.TurnContext, None], event: Callable[[], Event]) -> None:
        if self.host.hooks.has(hook):
            self.host.hooks.emit(hook, event(), self.context)

    async def load_history(self) -> None:
        """For a session that was opened without it."""
        stored, history, self.injections = await self.host.store.sessions.for_turn(self.session.key)
        if stored and stored.id == self.session.id:  # one that has just begun may not be on disk yet
            self.history = history

    async def resume(self) -> None:
        """Take up the steps that were recorded before a restart."""
        if self.exchange.job.has_steps:
            self.steps = await self.host.store.inbox.steps(self.exchange.job)
            self._recorded = len(self.steps)

    async def record(self, also: Callable[[], object] | None = None) -> None:
        """Put the new steps on disk, in one commit with whatever `also` writes."""
        store, written = self.host.store, None
        with store.db.atomic():
            for seq in range(self._recorded, len(self.steps)):
                written = store.inbox.add_step(self.exchange.job, seq, self.steps[seq])
            self._recorded = len(self.steps)
            self.save_usage()
            if also:
                also()
        if written:
            await written


current_turn: ContextVar[TurnState] = ContextVar("current_turn")
"""Set while a tool runs, for the built-in tools that act on the host."""
