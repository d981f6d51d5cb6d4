"""Gets the model's next message: falls back along the chain, and shrinks the context on an overflow."""

import itertools
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from ...dispatcher.visible import visible_text, without_reasoning
from ...hooks import catalog, events
from ...hooks.language import Text, _
from ...hooks.models import ChatMessage, FailureKind, ModelError, ModelReply, ModelRequest, Usage
from ...hooks.tracing import note
from ..models.facts import HOUR
from .message_tool import texts_sent_here
from .model_calls import call_model
from .prompt import Prompt
from .request import InputRefused, ModelAway
from .sizing import can_be_shortened, cause_of_refusal, remember_shrinking, was_cut
from .state import TurnState
from .window import Window
from .written_calls import written_calls

OVERFLOW_TRIES = 3
ANSWER_TRIES = 3
ANSWER_NOW = "(Your answer was empty. Please answer now.)"
CALL_PROPERLY = (
    "(That tool call was written as text, so it did not run. Make a proper call, or answer in words.)"
)
_APOLOGIES: dict[FailureKind, Text] = {
    "overflow": _("That is too much for my model at once. Please send less, or start afresh with /new."),
    "rejected": _("My model refused that request. If it happens again, try /new."),
}
_NO_SUCH_MODEL = _("I am not set up right: my model was not found.")
_NOT_FOUND = "not found"
_CHECK_NAME = _("was not found at its server. Check its name and base_url.")


class _NoAnswer(Exception):
    def __init__(self, reply: ModelReply) -> None:
        self.reply = reply


class Attempts:
    """An attempt is one model's go at the prompt, tool calls included. `llm_input` and `llm_output` frame it."""

    def __init__(self, turn: TurnState, prompt: Prompt, window: Window) -> None:
        self._turn = turn
        self._prompt = prompt
        self._window = window
        self._fallbacks = turn.models.fallbacks_of(turn.model)
        self._answers: list[ChatMessage] | None = None
        """What the model has said in the open attempt, if there is one."""
        self._calls_before = 0
        rewriters = [
            *turn.hooks.handlers(catalog.TRANSFORM_LLM_OUTPUT),
            *turn.hooks.handlers(catalog.BEFORE_AGENT_FINALIZE),
        ]
        is_watched = turn.request.shows_progress and turn.chat.shows_previews
        self._streams = is_watched and all(each.previews == "ignore" for each in rewriters)

    async def next_reply(self, after_prompt: Sequence[ChatMessage]) -> ModelReply:
        """`after_prompt` is what this turn has added since the user's message. Raises `TurnFailed`."""
        turn = self._turn
        while True:
            health = turn.healths.of(turn.model.id)
            try:
                if not health.takes_calls:
                    note("model", turn.model.label, f"passed over: {health.failure}")
                    raise ModelAway([health])
                return await self._transformed(await self._ask(after_prompt))
            except _NoAnswer as nothing:
                if not self._fallbacks:
                    return await self._transformed(nothing.reply)
                self._fall_back(None)
            except ModelAway:
                turn.passed_over.append(health)
                self._fall_back(None)
            except ModelError as error:
                if error.status == 404:
                    turn.model.facts.report(_NOT_FOUND, _CHECK_NAME, seconds=HOUR)
                self._fall_back(error)

    async def _ask(self, after_prompt: Sequence[ChatMessage]) -> ModelReply:
        """An answer that is of no use is asked for again. Raises `_NoAnswer` if none is."""
        turn = self._turn
        await turn.find_window()
        reminder: list[ChatMessage] = []
        for tries in itertools.count(1):
            reply = await self._ask_within_window([self._prompt.message, *after_prompt, *reminder])
            if _NOT_FOUND in turn.model.facts.reports:
                turn.model.facts.forget(_NOT_FOUND)
            message = reply.message
            if message.tool_calls or reply.stop == "refusal":
                return reply
            visible = visible_text(message.content)
            calls = written_calls(without_reasoning(message.content), turn.tools) if visible.text else None
            if calls and reply.stop == "end":
                note("model", turn.model.label, "wrote its tool call as text")
                return replace(reply, message=ChatMessage("assistant", tool_calls=calls))
            if calls is None and (visible.skip != "empty" or texts_sent_here(turn.steps)):
                return reply
            note("model", turn.model.label, "gave no answer" if calls is None else "wrote a broken tool call")
            if tries == ANSWER_TRIES or reply.stop == "length":
                raise _NoAnswer(replace(reply, message=ChatMessage("assistant")))
            if calls is not None:
                reminder = [message, ChatMessage("user", CALL_PROPERLY)]
            elif tries > 1:
                reminder = [ChatMessage("user", ANSWER_NOW)]
        raise AssertionError("the loop returns or raises")

    async def _ask_within_window(self, current: Sequence[ChatMessage]) -> ModelReply:
        turn = self._turn
        too_long: ModelRequest | None = None
        cause: str | None = None
        shrinks = 0
        while True:
            messages = await self._window.messages(current)
            tools = tuple(tool.schema for tool in self._window.tools.values())
            request = ModelRequest(turn.model.settings.name, self._prompt.system, messages, tools)
            if self._answers is None:
                self._begin(request, len(current))
            is_long = partial(can_be_shortened, request, len(current))
            try:
                reply = await call_model(turn, request, streams=self._streams, may_be_too_long=is_long)
            except ModelError as error:
                if error.kind == "overflow":
                    cause = "length"
                elif cause is None and error.status != 404:  # which is about the model or the address
                    cause = await cause_of_refusal(turn, request, len(current))
                    if cause == "history":
                        continue  # one refusal may be chance, and history is not given up for that
                shrinks += 1
                if cause is None or shrinks >= OVERFLOW_TRIES:
                    raise
                too_long = request
                await self._window.shrink(current)
                continue
            if too_long:
                remember_shrinking(turn, too_long, was_length=cause == "length")
            if not await was_cut(turn, request, reply):
                return reply
            await self._window.refit()

    def _fall_back(self, refusal: ModelError | None) -> None:
        """At the chain's end, a model that was only down may yet take what the others refused."""
        turn = self._turn
        self.end()
        if self._fallbacks:
            turn.use(self._fallbacks.pop(0))
            note("model", turn.model.label, "falling back to this one")
        elif refusal is None or turn.passed_over:
            raise ModelAway(turn.passed_over) from None
        else:
            apology = _NO_SUCH_MODEL if refusal.status == 404 else _APOLOGIES[refusal.kind]
            raise InputRefused("model", apology, f"the model failed: {refusal.kind}") from None

    def end(self) -> None:
        turn, answers = self._turn, self._answers
        if answers is None:
            return
        self._answers = None
        turn.tell(
            catalog.LLM_OUTPUT,
            lambda: events.LlmOutputEvent(
                **self._ids(),
                assistant_texts=tuple(answer.content for answer in answers if answer.content),
                last_assistant=answers[-1] if answers else None,
                context_token_budget=turn.model.facts.window,
                usage=sum((usage for _, usage in turn.spent[self._calls_before :]), Usage()),
            ),
        )

    def _begin(self, request: ModelRequest, own: int) -> None:
        self._answers, self._calls_before = [], len(self._turn.spent)
        self._turn.tell(
            catalog.LLM_INPUT,
            lambda: events.LlmInputEvent(
                **self._ids(),
                system_prompt=request.system_prompt,
                prompt=self._prompt.message.content,
                history_messages=request.messages[:-own],
                images_count=len(self._prompt.user.images),
                tools=request.tools,
            ),
        )

    async def _transformed(self, reply: ModelReply) -> ModelReply:
        settings, message = self._turn.model.settings, reply.message
        result = await self._turn.ask(
            catalog.TRANSFORM_LLM_OUTPUT,
            lambda: events.TransformLlmOutputEvent(
                assistant_texts=(message.content,) if message.content else (),
                last_assistant=message,
                provider=settings.provider,
                model=settings.name,
            ),
        )
        if result and result.assistant_texts is not None:
            reply = replace(reply, message=replace(message, content="\n\n".join(result.assistant_texts)))
        self._answers = [*(self._answers or ()), reply.message]
        return reply

    def _ids(self) -> dict[str, str]:
        turn, settings = self._turn, self._turn.model.settings
        return {
            "run_id": turn.request.run_id,
            "session_id": turn.session.id,
            "provider": settings.provider,
            "model": settings.name,
        }
