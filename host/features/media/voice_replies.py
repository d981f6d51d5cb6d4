"""Decides which answers are spoken: by a person's choice, after a voice note, or when the model is asked to."""

from msgspec.structs import replace

from ....dispatcher.outbox import Payer
from ....hooks.events import BeforePromptBuildResult
from ....hooks.language import Text, _, join
from ...agent.state import TurnState, current_turn
from ...config.media import SpeechSettings
from ...inbound.active import ActiveMessage
from ...inbound.extensions import Command
from ...store.personal import prefix_of, scope_of
from ...store.state import StateTable
from ...tools.function import FunctionTool
from ..interface import FeatureSpec

KEY = prefix_of("speech") + "replies"
CHOICES = {
    "auto": _("I answer a voice note with a voice note."),
    "on": _("I send a voice note with each answer."),
    "off": _("I send a voice note only when you ask for one."),
}


def voice_replies(settings: SpeechSettings, state: StateTable) -> FeatureSpec:
    advice = (
        "Your answer will be read aloud as a voice note, and sent as text too. "
        f"Write plain sentences, well under {settings.max_characters} characters."
    )

    async def choice_of(identity: str) -> str:
        return await state.get(scope_of(identity), KEY, str) or "auto"

    async def decide(turn: TurnState) -> BeforePromptBuildResult | None:
        request = turn.request
        if any(step.role == "tool" and step.content == advice for step in turn.steps):  # before a restart
            _speak_answer(turn)
        if request.background:
            return None
        choice = await choice_of(request.identity)
        has_spoken = any(each.kind == "audio" for each in request.message.attachments)
        if choice == "off" or (choice == "auto" and not has_spoken):
            return None
        _speak_answer(turn)
        return BeforePromptBuildResult(append_context=f"[{advice}]")

    async def speak() -> str:
        """Have your answer sent as a voice note. Call it first, and only when asked."""
        _speak_answer(current_turn.get())
        return advice

    async def voice(active: ActiveMessage, args: str) -> Text:
        identity, wish = active.request().identity, args.lower()
        if wish in CHOICES:
            await state.set(scope_of(identity), KEY, wish)
            return CHOICES[wish]
        hint = _("To change that, write /voice on, /voice off or /voice auto.")
        return join(" ", [CHOICES[await choice_of(identity)], hint])

    return FeatureSpec(
        tools=[FunctionTool(speak, effect="read", trusted=True)],
        commands={"voice": Command(_("Choose when I answer with a voice note"), voice, is_fixed=True)},
        prompt_contexts=[decide],
    )


def _speak_answer(turn: TurnState) -> None:
    dispatcher, request = turn.chat.dispatcher, turn.request
    dispatcher.origin = replace(dispatcher.origin, spoken_for=Payer(request.identity, not request.is_owner))
