"""What the parts of one turn share."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from ...dispatcher.secrets import Secrets
from ...hooks import catalog, events
from ...hooks.hook import Event, Hook, Result
from ...hooks.models import ChatMessage, Usage
from ...hooks.runner import HookRunner
from ...hooks.tools import Tool
from ..config import Config
from ..models.catalog import Model, Models
from ..models.health import Health, Healths
from ..runtime.tasks import Tasks
from ..store import Store
from ..store.personal import scope_of
from ..store.recent import RecentTable, Waiting
from ..store.usage import Cap, Spent
from . import untrusted
from .approvals import Approvals
from .character import Character
from .contexts import turn_context
from .files import TurnFiles
from .history import unanswered
from .pending_call import PendingCall
from .ports import TurnChat, TurnControl
from .request import TurnRequest
from .sessions.lifecycle import Opened, Sessions
from .toolbox import Toolbox

PromptSection = Callable[["TurnState"], str | events.BeforePromptBuildResult | None]
"""Gives text for the end of the system prompt, or context as a hook would. It may narrow `turn.tools`."""
PromptContext = Callable[["TurnState"], Awaitable[object]]
"""Gives a hook's result, whose context fields are added to the prompt."""
ProgramFolders = Callable[["TurnState", str], Awaitable[Sequence[Path]]]
"""Gives further folders that a command of `exec` may read and run."""


class AgentSetup(NamedTuple):
    """What a reload replaces."""

    config: Config
    models: Models
    toolbox: Toolbox
    prompt_sections: Sequence[PromptSection]
    prompt_contexts: Sequence[PromptContext]
    characters: Mapping[str, Character]
    """By agent."""


class TurnServices(NamedTuple):
    store: Store
    hooks: HookRunner
    secrets: Secrets
    tasks: Tasks
    sessions: Sessions
    approvals: Approvals
    healths: Healths
    setup: Callable[[], AgentSetup]


class TurnState:
    def __init__(
        self,
        services: TurnServices,
        request: TurnRequest,
        chat: TurnChat,
        control: TurnControl,
        opened: Opened,
        waiting: Waiting,
    ) -> None:
        self.request = request
        self.chat = chat
        self.control = control
        self.store = services.store
        self.hooks = services.hooks
        self.secrets = services.secrets
        self.approvals = services.approvals
        self.healths = services.healths
        self.setup = services.setup
        self.session = opened.session
        self.history = opened.history
        """The stored window: what follows the session's summary."""
        self.injections = opened.injections
        self.asides = waiting.asides
        self.notes = waiting.notes
        self.timezone = waiting.timezone or self.config.settings.timezone
        """The sender's own, if they have set one."""
        self.talk: list[ChatMessage] = []
        """What its group said just before. The model is shown it, and it is never stored."""
        self.steps: list[ChatMessage] = []
        """This turn's entries, as they will be stored."""
        self.files = TurnFiles(services.store.attachments, opened.session, request.run_id)
        self.pending_call = PendingCall(services.store.state, services.approvals, request.run_id)
        self.tools: dict[str, Tool] = {}
        self.spent: list[tuple[str, Usage]] = []
        """Each model call's tokens, by model."""
        self.passed_over: list[Health] = []
        """The models that would have answered, had they not been down."""
        self.caps: list[Cap] = []
        """As they stood before the latest call."""
        self.must_scrub = False
        """Text was redacted or blocked, and must not linger in the store's files."""
        self._recorded = 0
        self._billed = 0
        self._sequence = self.session.turns + 1
        self._context: events.TurnContext | None = None
        # Only an owner chooses for a shared session. Anyone else's choice lasts while it is offered.
        is_kept = request.is_shared or request.may_choose(self.session.model)
        self.use(self.models.named(self.session.model if is_kept else None, request.agent.model))

    @property
    def config(self) -> Config:
        return self.setup().config

    @property
    def models(self) -> Models:
        return self.setup().models

    @property
    def toolbox(self) -> Toolbox:
        return self.setup().toolbox

    @property
    def system_prompt(self) -> str:
        """The agent's, with its character files."""
        character = self.setup().characters.get(self.request.agent_id)  # a reload may have removed it
        own = character.system_prompt(self.request) if character else self.request.agent.system_prompt
        return f"{own}\n\n{added}" if (added := self.request.group_prompt) else own

    def use(self, model: Model) -> None:
        self.model = model
        self.chat.model = model.settings
        self._context = None

    @property
    def context(self) -> events.TurnContext:
        if self._context is None:
            self._context = turn_context(
                self.request, self.session.id, self._sequence, self.model.settings.name
            )
        return self._context

    @property
    def usage(self) -> Usage:
        return sum((usage for _, usage in self.spent), Usage())

    @property
    def unsaved(self) -> Spent:
        return sum((Spent.of(usage) for _, usage in self.spent[self._billed :]), Spent())

    async def has_outside_text(self) -> bool:
        if not self.session.has_outside_text and await untrusted.is_marked(self.store.state, self.session):
            self.mark_outside_text()
        return self.session.has_outside_text

    def mark_outside_text(self, source: str | None = None) -> None:
        """The model is about to read words that may be anyone's, unless the operator trusts their `source`."""
        if not (source and untrusted.is_trusted(self.config, source)):
            untrusted.mark(self.store.state, self.config, self.request, self.session)
            self.chat.note_outside_text()

    def save_usage(self) -> None:
        unsaved = self.unsaved
        self.session.tokens += unsaved.tokens
        self.session.has_estimates |= unsaved.is_estimate
        self.session.priced_tokens += unsaved.priced_tokens
        self.session.cost += unsaved.cost
        for model, usage in self.spent[self._billed :]:
            self.store.usage.add(self.request.identity, model, usage, self.request.agent_id)
        self._billed = len(self.spent)

    async def ask(
        self, hook: Hook[Event, events.TurnContext, Result], event: Callable[[], Event]
    ) -> Result | None:
        """The event is built only if the hook has a handler."""
        return await self.hooks.run(hook, event(), self.context) if self.hooks.has(hook) else None

    def tell(self, hook: Hook[Event, events.TurnContext, None], event: Callable[[], Event]) -> None:
        if self.hooks.has(hook):
            self.hooks.emit(hook, event(), self.context)

    async def load_history(self) -> None:
        """For a session that was opened without it."""
        stored, history, self.injections = await self.store.sessions.for_turn(self.session.key)
        if stored and stored.id == self.session.id:  # one that has just begun may not be on disk yet
            self.history = history

    async def find_window(self) -> None:
        """Each resumed turn waits here just after a start, so a crash meanwhile must not count against it."""
        if self.model.window_finder.is_due:
            async with self.control.waiting_for_model():
                await self.model.window_finder.find()

    async def resume(self) -> None:
        """Take up the steps that were recorded before a restart or an outage."""
        self.steps = await self.control.steps.load()
        self._recorded = len(self.steps)
        await self.pending_call.resume(self.steps)
        await self.files.load(self.config.settings.retention, is_resumed=bool(self.steps))

    async def record(self, also: Callable[[], object] | None = None) -> None:
        """Put the new steps on disk, in one commit with whatever `also` writes."""
        written = None
        with self.store.db.atomic():
            for seq in range(self._recorded, len(self.steps)):
                written = self.control.steps.add(seq, self.steps[seq])
            self._recorded = len(self.steps)
            if self.hooks.has(catalog.BEFORE_TOOL_CALL) and unanswered(self.steps):
                self.pending_call.mark(self.steps)
            self.save_usage()
            if also:
                also()
        if written:
            await written


current_turn: ContextVar[TurnState] = ContextVar("current_turn")
"""Set while a tool runs, for the built-in tools that act on the host."""


async def open_turn(
    services: TurnServices,
    request: TurnRequest,
    chat: TurnChat,
    control: TurnControl,
    *,
    with_history: bool = True,
) -> TurnState:
    recent = RecentTable(services.store.db).for_turn(
        request.queue, request.identity, scope_of(request.identity), request.agent_id
    )
    opened = await services.sessions.open(request, with_history=with_history)
    await recent
    turn = TurnState(services, request, chat, control, opened, RecentTable.waiting(recent))
    is_marked = await turn.has_outside_text() if request.is_resumed else turn.session.has_outside_text
    if is_marked or await untrusted.is_relay(services.store.state, request):
        turn.mark_outside_text()
    elif request.is_shared and untrusted.joins_another(request, turn.session):
        turn.mark_outside_text(untrusted.OTHER_PEOPLE)
    return turn
