"""Carries one prompt's output to the chat, and its permission requests to the owners."""

import asyncio
import contextvars
import json
import time
from typing import Any

import acp
from acp import schema

from ....hooks import (
    ApprovalDecision,
    ApprovalRequest,
    Conversation,
    Dispatcher,
    PluginApi,
    Presentation,
    ReplyPayload,
)
from ....hooks.language import Text, _, join, translate
from .process import AgentFailed, AgentProcess

MAX_CHARACTERS = 200_000
MAX_DETAILS = 8_000
MAX_OPEN_QUESTIONS = 20
MAX_REMEMBERED_CALLS = 100

_DECISIONS: dict[str, ApprovalDecision] = {
    "allow_once": "allow-once",
    "allow_always": "allow-always",
    "reject_once": "deny",
}
_ENDINGS = {
    "max_tokens": _("reached its limit of tokens"),
    "max_turn_requests": _("reached its limit of steps"),
    "refusal": _("refused to go on"),
    "cancelled": _("cancelled the task"),
}
_SHOWN = {"title", "raw_input", "locations", "content"}


def notice(text: Text) -> ReplyPayload:
    return ReplyPayload(text, is_error=True, presentation=Presentation(plain=True))


class Relay:
    def __init__(
        self, api: PluginApi, name: str, conversation: Conversation, dispatcher: Dispatcher, language: str
    ) -> None:
        self._language = language
        self._api = api
        self._name = name
        self._conversation = conversation
        self._dispatcher = dispatcher
        self._context = contextvars.copy_context()
        """The turn's, so that what the SDK's tasks do here lands in the message's trace."""
        self._parts: list[str] = []
        self._characters = 0
        self._calls: dict[str, dict[str, Any]] = {}
        self._questions: set[asyncio.Task[Any]] = set()
        self._heard_at = time.monotonic()

    async def run(self, process: AgentProcess, text: str, silence_seconds: float) -> None:
        """Raises `AgentFailed`, after sending what the agent had said."""
        prompt, ending = process.prompt(text, self), None
        try:
            while not (await asyncio.wait([prompt], timeout=min(0.5, silence_seconds)))[0]:
                if self._characters > MAX_CHARACTERS:
                    break
                if not self._questions and time.monotonic() - self._heard_at > silence_seconds:
                    raise AgentFailed(
                        _("sent nothing for {seconds:g} s, so I ended it", seconds=silence_seconds)
                    )
            if self._characters > MAX_CHARACTERS:
                ending = _(
                    "wrote more than {limit:,} characters, and the rest is left out", limit=MAX_CHARACTERS
                )
            elif not (ending := _ENDINGS.get(prompt.result())) and not self._characters:
                ending = _("finished without a reply")
        except acp.RequestError as error:
            ending = _("reported an error: {error}", error=str(error))
        except Exception:
            self._send_block()
            raise
        finally:
            process.release()
            for question in self._questions:
                question.cancel()
        if self._parts:
            self._dispatcher.send_final_reply("".join(self._parts))
        if ending:
            self._dispatcher.send_final_reply(notice(join(" ", [self._name, ending])))

    def update(self, update: object) -> None:
        self._heard_at = time.monotonic()
        if isinstance(update, schema.AgentMessageChunk):
            self._context.copy().run(self._add, translate(_text_of(update.content), self._language))
        elif isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
            self._remember(update)
            if isinstance(update, schema.ToolCallStart):
                self._context.copy().run(self._send_block)

    async def permit(self, call: schema.ToolCallUpdate, options: list[schema.PermissionOption]) -> str | None:
        """No answer means deny. A denial never picks an option that would also deny later requests."""
        choices = {_DECISIONS[o.kind]: o.option_id for o in reversed(options) if o.kind in _DECISIONS}
        if len(self._questions) >= MAX_OPEN_QUESTIONS:
            return choices.get("deny")
        self._context.copy().run(self._send_block)
        known = self._remember(call)
        request = ApprovalRequest(
            title=_("{agent} asks: {what}", agent=self._name, what=known.get("title") or _("to use a tool")),
            description=translate(_details(known), self._language),
            allowed_decisions=tuple(
                each for each in _DECISIONS.values() if each in choices or each == "deny"
            ),
        )
        question = asyncio.create_task(
            self._api.ask_owner(self._conversation, request), context=self._context.copy()
        )
        self._questions.add(question)
        try:
            await asyncio.wait([question])
        finally:
            question.cancel()
            self._questions.discard(question)
            self._heard_at = time.monotonic()
        if question.cancelled():
            return None
        return next(
            (id for decision, id in choices.items() if decision == question.result()), choices.get("deny")
        )

    def _add(self, text: str) -> None:
        room = max(MAX_CHARACTERS - self._characters, 0)
        self._characters += len(text)
        if text := text[:room]:
            self._parts.append(text)
            self._dispatcher.stream(text)

    def _send_block(self) -> None:
        if self._parts:
            self._dispatcher.send_block_reply("".join(self._parts))
            self._parts.clear()

    def _remember(self, call: schema.ToolCallStart | schema.ToolCallUpdate) -> dict[str, Any]:
        """A request for permission may carry only the id of a call that was described earlier."""
        known = self._calls.pop(call.tool_call_id, {}) | call.model_dump(include=_SHOWN, exclude_none=True)
        self._calls[call.tool_call_id] = known
        if len(self._calls) > MAX_REMEMBERED_CALLS:
            del self._calls[next(iter(self._calls))]
        return known


def _text_of(content: object) -> str:
    if isinstance(content, schema.TextContentBlock):
        return content.text
    if isinstance(content, schema.ResourceContentBlock):
        return content.uri
    return _("[content that is not text]")


def _details(call: dict[str, Any]) -> str:
    """Whole or not at all: an owner must not take the start of a command for all of it."""
    subject = call.get("raw_input") or call.get("content") or call.get("locations")
    text = json.dumps(subject, ensure_ascii=False, indent=1) if subject else ""
    if len(text) > MAX_DETAILS:
        return _("Its input has {length:,} characters, too many to show here.", length=len(text))
    return text
