"""Asks owners for a yes or no, with buttons. The answer goes through the store, so any host can take it."""

import asyncio
import contextlib
import logging
import secrets
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...hooks.budget import Budgeted
from ...hooks.events import ApprovalDecision, ApprovalRequest, ApprovalResolution
from ...hooks.merge import MAX_APPROVAL_MS
from ...hooks.messages import Button, Conversation, Presentation, Record, ReplyPayload
from ...hooks.tracing import note
from ..store.values import to_json

if TYPE_CHECKING:
    from ..flow.exchange import Exchange
    from ..host import Host

log = logging.getLogger("replylane.agent")

SCOPE = "approval"
BUTTON = "approval"
POLL_SECONDS = 0.1
CLOSED = "That request is no longer open."
LABELS: dict[ApprovalDecision, str] = {
    "allow-once": "Allow once",
    "allow-always": "Always allow",
    "deny": "Deny",
}
_MARKS = {"warning": "⚠️ ", "critical": "🛑 "}


_ANSWER = f"UPDATE state SET value = $3 WHERE scope = '{SCOPE}' AND key = $1 AND value = $2 RETURNING 1"


class _Question(Record, frozen=True):
    choices: tuple[ApprovalDecision, ...]
    answer: ApprovalDecision | None = None


class Approvals:
    def __init__(self, host: "Host") -> None:
        self._host = host

    async def places_for(self, exchange: "Exchange") -> list[Conversation]:
        """The chat itself if an owner can be there, and the owners' own chats if someone else asked."""
        here = exchange.message.conversation
        if exchange.job.is_owner:
            return [here]
        places: list[Conversation] = []
        for owner in await self._host.pairing.owners():
            try:
                places.append(await self._host.accounts.direct_chat(owner))
            except Exception as error:
                log.warning("cannot ask the owner %s for approval: %s", owner.key, error)
        if places and exchange.message.is_group:
            return [here, *places]
        if places:
            self._host.conversations.post(here, "I have asked an owner to approve this.", kind="tool")
        return places

    async def ask(self, places: Sequence[Conversation], request: ApprovalRequest) -> ApprovalResolution:
        resolution: ApprovalResolution = "cancelled"
        began = time.perf_counter()
        try:
            if places:
                resolution = await self._wait_for_answer(places, request)
        finally:
            note("approval", request.plugin_id or "", resolution, (time.perf_counter() - began) * 1000)
            if request.on_resolution:
                label, budgets = f"plugin {request.plugin_id}: on_resolution", self._host.hooks.budgets
                callback = Budgeted(
                    request.on_resolution, label, 15_000, owner=budgets, plugin_id=request.plugin_id
                )
                self._host.tasks.spawn(callback.call(resolution), label)
        return resolution

    async def answer(self, words: str) -> str:
        """Take an owner's `<id> <decision>`, and give the reply."""
        id, _, word = words.strip().lower().partition(" ")
        store = self._host.store
        question = await store.state.get(SCOPE, id, _Question) if id.isalnum() else None
        if question is None or question.answer:
            return CLOSED
        if (decision := word.strip() or "allow-once") not in question.choices:
            return f"Answer with one of: {', '.join(question.choices)}."
        if not await store.db.fetch(
            _ANSWER, id, to_json(question), to_json(_Question(question.choices, decision))
        ):
            return CLOSED  # another owner was first
        return "Denied." if decision == "deny" else "Approved."

    async def _wait_for_answer(
        self, places: Sequence[Conversation], request: ApprovalRequest
    ) -> ApprovalResolution:
        id, state = secrets.token_hex(4), self._host.store.state
        choices, seconds = (
            request.allowed_decisions or tuple(LABELS),
            min(request.timeout_ms, MAX_APPROVAL_MS) / 1000,
        )
        state.set(SCOPE, id, _Question(choices), seconds)
        buttons = tuple(Button(LABELS[choice], f"{BUTTON}:{id} {choice}") for choice in choices)
        text = (
            f"{_MARKS.get(request.severity or '', '')}{request.title}\n{request.description}\n\n"
            f"An owner can press a button, or send /approve {id} {'|'.join(choices)}"
        )
        for place in places:
            self._host.conversations.post(
                place, ReplyPayload(text, presentation=Presentation((buttons,), plain=True)), kind="tool"
            )
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while not ((question := await state.get(SCOPE, id, _Question)) and question.answer):
                        await asyncio.sleep(POLL_SECONDS)
                    return question.answer
            return "timeout"
        finally:
            state.delete(SCOPE, id)
