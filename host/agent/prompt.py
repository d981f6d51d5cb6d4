"""Builds a turn's prompt: the model, the system prompt, the tools and the context that plugins add."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from ...hooks import catalog, events
from ...hooks.language import _
from ...hooks.merge import allows_tool
from ...hooks.models import ChatMessage
from ...hooks.runner import HookFailed
from .abilities import limits_of
from .attachments import room_for_files
from .files import TOOL as ATTACHMENT_TOOL
from .history import IMAGE_TOKENS, size_of
from .recipients import may_message_others
from .request import GateFailed, TurnFailed
from .state import TurnState

_PLACEMENTS: tuple[events.Placement, ...] = (
    "prepend_system_context",
    "append_system_context",
    "prepend_context",
    "append_context",
)


@dataclass
class Prompt:
    """Added context lasts for this turn only, so the stored history stays a stable prefix for caching."""

    base_system: str
    user: ChatMessage
    pieces: list[tuple[str, str]] = field(default_factory=list[tuple[str, str]])
    has_outside_text: bool = False

    def take(self, result: object) -> None:
        """Add whichever context fields a hook's result has."""
        if result is not None:
            self.pieces += ((at, text) for at in _PLACEMENTS if (text := getattr(result, at, None)))
            self.has_outside_text |= bool(getattr(result, "has_outside_text", False))

    def contribute(self, contributions: Iterable[events.Contribution | events.Injection]) -> None:
        self.pieces += [(each.placement, each.text) for each in contributions if each.text]

    @property
    def system(self) -> str:
        if not self.pieces:
            return self.base_system
        return self._around("prepend_system_context", self.base_system, "append_system_context")

    @property
    def message(self) -> ChatMessage:
        if not self.pieces:
            return self.user
        return replace(
            self.user, content=self._around("prepend_context", self.user.content, "append_context")
        )

    def _around(self, before: events.Placement, text: str, after: events.Placement) -> str:
        first, last = ([piece for place, piece in self.pieces if place == side] for side in (before, after))
        return "\n\n".join(filter(None, [*first, text, *last]))


async def resolve_model(turn: TurnState, *, loads_history: bool) -> events.BeforeAgentStartResult | None:
    """Gives `before_agent_start`'s result, whose prompt fields apply later."""
    message = turn.request.message
    resolved = await turn.ask(
        catalog.BEFORE_MODEL_RESOLVE,
        lambda: events.BeforeModelResolveEvent(
            prompt=message.text,
            attachments=tuple(
                events.AttachmentInfo(each.kind, each.mime_type) for each in message.attachments
            ),
        ),
    )
    if loads_history:
        await turn.load_history()
    started = await turn.ask(
        catalog.BEFORE_AGENT_START,
        lambda: events.BeforeAgentStartEvent(prompt=message.text, messages=tuple(turn.history)),
    )
    name = (resolved and resolved.model_override) or (started and started.model_override)
    provider = (resolved and resolved.provider_override) or (started and started.provider_override)
    if name or provider:
        turn.use(turn.models.overridden(turn.model, name, provider))
    return started


async def build_prompt(turn: TurnState, started: events.BeforeAgentStartResult | None) -> Prompt:
    """Also settles `turn.tools`."""
    request = turn.request
    prompt, text = Prompt(turn.system_prompt, turn.steps[0]), turn.steps[0].content
    own_system = prompt.base_system

    def build_event() -> events.BeforePromptBuildEvent:
        return events.BeforePromptBuildEvent(
            prompt=text,
            messages=tuple(turn.history),
            system_prompt=prompt.base_system,
            current_user_message=request.message.text,
        )

    prompt.contribute(queued := tuple(turn.injections.values()))
    prompt.take(
        await turn.ask(
            catalog.AGENT_TURN_PREPARE,
            lambda: events.AgentTurnPrepareEvent(
                prompt=text, messages=tuple(turn.history), queued_injections=queued
            ),
        )
    )
    for context_for in turn.setup().prompt_contexts:
        prompt.take(await context_for(turn))
    built = await turn.ask(catalog.BEFORE_PROMPT_BUILD, build_event)
    if turn.files.known and turn.model.settings.vision:
        room = room_for_files(turn) - turn.files.tokens_taken
        await turn.files.recall_pictures(turn.history, room // IMAGE_TOKENS)
    turn.tools = turn.toolbox.available_to(request)
    if not turn.files.needs_tool(_surely_shown(turn)):
        turn.tools = {name: tool for name, tool in turn.tools.items() if name != ATTACHMENT_TOOL}
    prompt.take(built)
    prompt.take(started)
    for result in filter(None, (started, built)):
        prompt.base_system = prompt.base_system if result.system_prompt is None else result.system_prompt
        if (allowed := result.tools_allow) is not None:
            turn.tools = {name: tool for name, tool in turn.tools.items() if allows_tool(allowed, name)}
    if prompt.base_system is own_system:  # a plugin that replaces it speaks for itself
        prompt.base_system += f"\n\n{limits_of(turn.tools, turn.toolbox, may_message_others(turn))}"
    for section_for in turn.setup().prompt_sections:
        if isinstance(section := section_for(turn), str):
            prompt.base_system += f"\n\n{section}"
        else:
            prompt.take(section)
    if turn.hooks.has(catalog.BEFORE_PROMPT_BUILD):
        prompt.take(await turn.hooks.run_authorized(build_event(), turn.context, turn.tools))
    if prompt.has_outside_text:
        turn.mark_outside_text()
    return prompt


def _surely_shown(turn: TurnState) -> list[ChatMessage]:
    """A history past its limit is about to lose some of its files' text."""
    limit = turn.request.history_tokens
    return [] if limit and turn.files.known and size_of(turn.history) > limit else turn.history


async def pass_gate(turn: TurnState, system: str, text: str) -> None:
    """Raises `TurnFailed` unless `before_agent_run` lets this text go to the model. Then its files are stored."""
    files, turn.files.unchecked = turn.files.unchecked, []
    if files and turn.hooks.has(catalog.BEFORE_AGENT_RUN):  # the model can ask for the rest of a long file
        text = "\n\n".join([text, *(file.text for file in files if file.about.shown < len(file.text))])
    await _ask_gate(turn, system, text)
    await turn.files.store(files)


async def _ask_gate(turn: TurnState, system: str, text: str) -> None:
    request = turn.request
    try:
        decision = await turn.ask(
            catalog.BEFORE_AGENT_RUN,
            lambda: events.BeforeAgentRunEvent(
                prompt=text,
                messages=(*turn.history, *turn.talk),
                system_prompt=system,
                channel_id=request.person.channel,
                account_id=request.person.account_id,
                sender_id=request.person.sender_id,
                sender_is_owner=request.is_owner,
            ),
        )
    except HookFailed as failure:
        raise GateFailed(
            "blocked",
            _("I could not check that message, so I did not answer it. ({plugin})", plugin=failure.plugin_id),
            str(failure),
        ) from None
    if decision and decision.outcome == "block":
        words = decision.message or _("I cannot answer that message.")
        raise TurnFailed(
            "blocked",
            _("{words} (blocked by {plugin})", words=words, plugin=str(decision.plugin_id)),
            f"blocked by {decision.plugin_id}",
            quotes=True,
        )
