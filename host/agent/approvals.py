"""Asks owners for a yes or no, with buttons. A question is open only while the process that asked it waits."""

import asyncio
import json
import logging
import secrets
import time
from collections.abc import Sequence
from typing import NamedTuple, cast

from ...hooks.budget import Budgeted, Budgets
from ...hooks.events import ApprovalDecision, ApprovalRequest, ApprovalResolution
from ...hooks.merge import MAX_APPROVAL_MS
from ...hooks.messages import Button, Conversation, Presentation, ReplyPayload
from ...hooks.tracing import note
from ...pairing import PairingService
from ..runtime.signals import Signals
from ..runtime.tasks import Tasks
from ..store import Store
from .ports import Directory, Poster
from .request import TurnRequest

log = logging.getLogger("replylane.agent")

SCOPE = "approval"
BUTTON = "approval"
ANSWER_SIGNAL = "approval_answer"
TAKEN_SIGNAL = "approval_taken"
RELAY_SECONDS = 6  # as long as a silent host keeps its work
CALLBACK_MS = 15_000
CLOSED = "That request is no longer open."
LABELS: dict[ApprovalDecision, str] = {
    "allow-once": "Allow once",
    "allow-always": "Always allow",
    "deny": "Deny",
}
_MARKS = {"warning": "⚠️ ", "critical": "🛑 "}

Choices = tuple[ApprovalDecision, ...]


class _Question(NamedTuple):
    choices: Choices
    answer: asyncio.Future[ApprovalDecision]


class Approvals:
    def __init__(
        self,
        store: Store,
        signals: Signals,
        budgets: Budgets,
        tasks: Tasks,
        pairing: PairingService,
        directory: Directory,
        poster: Poster,
        *,
        is_shared: bool,
    ) -> None:
        self._store = store
        self._budgets = budgets
        self._tasks = tasks
        self._pairing = pairing
        self._directory = directory
        self._poster = poster
        self._is_shared = is_shared
        signals.on(ANSWER_SIGNAL, self._hear_answer)
        signals.on(TAKEN_SIGNAL, self._hear_taken)
        self._open: dict[str, _Question] = {}
        self._relayed: dict[str, asyncio.Event] = {}
        """By ticket: the answers that another host has yet to confirm."""

    async def places_for(self, request: TurnRequest) -> list[Conversation]:
        """The chat itself if an owner can be there, and the owners' own chats if someone else asked."""
        here = request.message.conversation
        if request.is_owner:
            return [here]
        places: list[Conversation] = []
        for owner in await self._pairing.owners():
            try:
                places.append(await self._directory.direct_chat(owner))
            except Exception as error:
                log.warning(
                    "cannot ask the owner %s for approval: %s", owner.key, str(error) or type(error).__name__
                )
        if places and request.message.is_group:
            return [here, *places]
        if places:
            self._poster.post(here, "I have asked an owner to approve this.", kind="tool")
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
                label = f"plugin {request.plugin_id}: on_resolution"
                callback = Budgeted(
                    request.on_resolution,
                    label,
                    CALLBACK_MS,
                    owner=self._budgets,
                    plugin_id=request.plugin_id,
                )
                self._tasks.spawn(callback.call(resolution), label)
        return resolution

    async def answer(self, words: str) -> str:
        """Take an owner's `<id> <decision>`, and give the reply."""
        id, _, word = words.strip().lower().partition(" ")
        if not (choices := await self._choices_of(id)):
            return CLOSED
        if (decision := word.strip() or "allow-once") not in choices:
            return f"Answer with one of: {', '.join(choices)}."
        is_taken = self._take(id, decision) if id in self._open else await self._relay(id, decision)
        if not is_taken:
            return CLOSED
        return "Denied." if decision == "deny" else "Approved."

    async def _wait_for_answer(
        self, places: Sequence[Conversation], request: ApprovalRequest
    ) -> ApprovalResolution:
        id = secrets.token_hex(4)
        choices = request.allowed_decisions or tuple(LABELS)
        seconds = min(request.timeout_ms, MAX_APPROVAL_MS) / 1000
        question = self._open[id] = _Question(choices, asyncio.get_running_loop().create_future())
        try:
            if self._is_shared:
                self._store.state.set(SCOPE, id, choices, seconds)
            for place in places:
                self._poster.post(place, _as_message(id, request, choices), kind="tool")
            await asyncio.wait([question.answer], timeout=seconds)
            return question.answer.result() if question.answer.done() else "timeout"
        finally:
            del self._open[id]
            if self._is_shared:
                self._store.state.delete(SCOPE, id)

    async def _choices_of(self, id: str) -> Choices | None:
        if question := self._open.get(id):
            return question.choices
        if self._is_shared and id.isalnum():
            return await self._store.state.get(SCOPE, id, Choices)
        return None

    def _take(self, id: str, decision: ApprovalDecision) -> bool:
        """False if the question does not wait here, or another owner was first."""
        if (question := self._open.get(id)) is None or question.answer.done():
            return False
        question.answer.set_result(decision)
        return True

    async def _relay(self, id: str, decision: ApprovalDecision) -> bool:
        """A killed host leaves its questions in the store, so only its word shows that it took the answer."""
        ticket = secrets.token_hex(8)
        taken = self._relayed[ticket] = asyncio.Event()
        try:
            await self._store.db.signal(ANSWER_SIGNAL, f"{id} {decision} {ticket}")
            return await asyncio.wait_for(taken.wait(), RELAY_SECONDS)
        except TimeoutError:
            return False
        finally:
            del self._relayed[ticket]

    def _hear_answer(self, body: str) -> None:
        id, decision, ticket = body.split()
        if self._take(id, cast(ApprovalDecision, decision)):
            self._store.db.signal(TAKEN_SIGNAL, ticket)

    def _hear_taken(self, ticket: str) -> None:
        if taken := self._relayed.get(ticket):
            taken.set()


def _as_message(id: str, request: ApprovalRequest, choices: Choices) -> ReplyPayload:
    mark = _MARKS.get(request.severity or "", "")
    subject = _spelled_out(f"{request.title}\n{request.description}")
    text = f"{mark}{subject}\n\nAn owner can press a button, or send /approve {id} {'|'.join(choices)}"
    buttons = tuple(Button(LABELS[choice], f"{BUTTON}:{id} {choice}") for choice in choices)
    return ReplyPayload(text, presentation=Presentation((buttons,), plain=True))


def _spelled_out(text: str) -> str:
    """An owner must see all that will run, so escape what a screen would hide."""
    return "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)
