"""Asks owners for a yes or no, with buttons. The question is stored, so any host can take the answer."""

import asyncio
import contextlib
import json
import logging
import secrets
import time
from collections.abc import Mapping, Sequence
from typing import Any

import tenacity

from ...dispatcher.payloads import Notice
from ...hooks.budget import Budgeted, Budgets
from ...hooks.channel import Refused
from ...hooks.events import ApprovalDecision, ApprovalRequest, ApprovalResolution
from ...hooks.language import Text, _, join, translate
from ...hooks.merge import MAX_APPROVAL_MS
from ...hooks.messages import Button, Conversation, Presentation, ReplyPayload
from ...hooks.pairing import Person
from ...hooks.tracing import note
from ...pairing import PairingService
from ..runtime.signals import Signals
from ..runtime.tasks import Tasks
from ..store import Store
from ..store.approvals import ApprovalTable, Ending, Question, QuestionState
from ..store.database import Written
from ..store.outbox import TAG_SIGNAL
from ..store.retention import regularly
from .ports import Directory, Poster
from .request import TurnRequest

log = logging.getLogger("replylane.agent")

BUTTON = "approval"
OFFER_BUTTON = "permit"
LOOK_SECONDS = 5  # in case a signal is missed
RELAY_SECONDS = 6  # as long as a silent host keeps its work
FIND_OWNERS_SECONDS = 60
CALLBACK_MS = 15_000
ASKED = _("I have asked an owner to approve this.")
CLOSED = _("That request is no longer open.")
LABELS: dict[ApprovalDecision, Text] = {
    "allow-once": _("Allow once"),
    "allow-always": _("Always allow"),
    "deny": _("Deny"),
}
BRIEF_LABELS: dict[ApprovalDecision, Text] = {
    "allow-once": _("Once"),
    "allow-always": _("Always"),
    "deny": _("No"),
}
_MARKS = {"warning": "⚠️ ", "critical": "🛑 "}


class _NoOwnerYet(Exception):
    """No owner's chat was found, for a reason that may pass."""


Places = Mapping[Conversation, str]
"""The chats in which a question is asked, each with its language."""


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
        self._table = ApprovalTable(store.db)
        self._budgets = budgets
        self._tasks = tasks
        self._pairing = pairing
        self._directory = directory
        self._poster = poster
        self._is_shared = is_shared
        self._waiting: dict[str, asyncio.Event] = {}
        self._turns: dict[str, asyncio.Task[Any] | None] = {}
        self._is_suspended = False
        signals.on(TAG_SIGNAL, self._wake)

    async def places_for(self, request: TurnRequest, language: str, default_language: str) -> Places:
        """The chat itself if an owner can be there, and the owners' own chats if someone else asked."""
        here = request.message.conversation
        if request.is_owner:
            return {here: language}
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(_NoOwnerYet),
            wait=tenacity.wait_exponential(0.25, max=5),
            stop=tenacity.stop_after_delay(FIND_OWNERS_SECONDS),
            retry_error_callback=lambda state: {},
        )
        places: Places = await retrying(self._owners_chats, default_language)
        return {here: language, **places} if places and request.message.is_group else places

    async def _owners_chats(self, default_language: str) -> Places:
        places: dict[Conversation, str] = {}
        may_pass = False
        for owner in await self._pairing.owners():
            try:
                chat = await self._directory.direct_chat(owner)
            except Exception as error:
                may_pass |= not isinstance(error, Refused | LookupError)
                log.warning(
                    "cannot ask the owner %s for approval: %s", owner.key, str(error) or type(error).__name__
                )
            else:
                places[chat] = await self._store.languages.of(owner, default_language)
        if may_pass and not places:
            raise _NoOwnerYet
        return places

    def say_asked(self, chat: Conversation) -> None:
        self._poster.post(chat, Notice(ASKED), kind="tool")

    async def ask(self, places: Places, request: ApprovalRequest) -> ApprovalResolution:
        """A plugin's own question. Its code cannot be resumed, so the question ends with this call."""
        question = self.open(places, request, [request.description])
        ending: Ending | None = None
        try:
            ending = await self.wait(question)
        finally:
            if ending is None:
                self.close(question, "cancelled")
            self._table.remove(question.id)
            resolution = self.report(request, ending or "cancelled")
        return resolution

    def open(
        self,
        places: Places,
        request: ApprovalRequest,
        details: Sequence[str],
        *,
        about: str = "",
        message_id: int | None = None,
        subject: str = "",
        decider: str | None = None,
        is_brief: bool = False,
    ) -> Question:
        """It shows the title, `about` and `details`, and can be granted only where all `details` show unchanged."""
        question = Question(
            secrets.token_hex(4),
            request.allowed_decisions or tuple(LABELS),
            tuple(places),
            time.time() + min(request.timeout_ms, MAX_APPROVAL_MS) / 1000,
            message_id,
            subject,
            decider,
        )
        verbatim = tuple(map(_spelled_out, details))
        with self._store.db.atomic():
            self._table.add(question)
            for place, language in places.items():
                payload = _as_message(question, request, about, verbatim, language, is_brief)
                self._poster.post(
                    place, payload, kind="tool", tag=question.id, verbatim=verbatim, language=language
                )
        return question

    def offer(self, places: Places, words: Text, details: Sequence[str], id: str | None) -> None:
        """Nothing waits for it. With an `id`, it has a button for the offer of that name."""
        verbatim = tuple(map(_spelled_out, details))
        buttons = ((Button(_("Allow for later runs"), f"{OFFER_BUTTON}:{id}"),),) if id else ()
        for place, language in places.items():
            text = "\n".join([_spelled_out(translate(words, language)), *verbatim])
            payload = ReplyPayload(text, presentation=Presentation(buttons, plain=True))
            self._poster.post(place, payload, kind="tool", tag=id, verbatim=verbatim, language=language)

    def end_offer(self, place: Conversation, id: str) -> None:
        self._poster.remove_buttons(place, id)

    async def has_lapsed(self, question: Question) -> bool:
        """Whether it was closed with no decision, as happens while its message is held."""
        found = await self._table.get(question.id)
        return found is None or found.ending == "cancelled"

    async def wait(self, question: Question) -> Ending:
        """If this is cancelled, the question stays open."""
        note("approval", "", "waiting for an approval")
        changed = self._waiting[question.id] = asyncio.Event()
        if question.message_id is not None:
            self._turns[question.id] = asyncio.current_task()
        if self._is_suspended:
            self.suspend()
        try:
            while (found := await self._table.get(question.id)) and found.ending is None:
                seconds = question.expires - time.time()
                if not question.places:
                    await self.close(question, "cancelled")
                elif await self._store.outbox.is_unshown(question.id, question.places):
                    await self.close(question, "unshown")
                elif seconds <= 0:
                    await self.close(question, "timeout")
                else:
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(min(seconds, LOOK_SECONDS)):
                            await changed.wait()
                    changed.clear()
        finally:
            self._waiting.pop(question.id, None)
            self._turns.pop(question.id, None)
        return (found and found.ending) or "cancelled"

    def suspend(self) -> None:
        """The host takes no more answers, so a shutdown need not wait for these turns. The next host resumes them."""
        self._is_suspended = True
        for turn in filter(None, self._turns.values()):
            turn.cancel()

    def close(self, question: Question, ending: Ending) -> Written:
        """Its buttons go in the same commit. Gives a row if it was still open."""
        with self._store.db.atomic():
            self._remove_buttons(question)
            return self._table.end(question.id, ending)

    def report(self, request: ApprovalRequest, ending: Ending, ms: float = 0) -> ApprovalResolution:
        """Tell the trace, and the plugin that asked."""
        note("approval", request.plugin_id or "", ending, ms)
        resolution = "cancelled" if ending == "unshown" else ending
        if request.on_resolution:
            label = f"plugin {request.plugin_id}: on_resolution"
            callback = Budgeted(
                request.on_resolution, label, CALLBACK_MS, owner=self._budgets, plugin_id=request.plugin_id
            )
            self._tasks.spawn(callback.call(resolution), label)
        return resolution

    async def may_answer(self, words: str, person: Person) -> bool:
        """For someone who is no owner."""
        found = await self._find(words)
        return found is not None and found.question.decider == person.key

    async def answer(self, words: str) -> Text:
        """Take `<id> <decision>`, and give the reply."""
        word = words.strip().lower().partition(" ")[2]
        if (found := await self._find(words)) is None:
            return CLOSED
        question = found.question
        if found.ending or found.is_abandoned or self._is_orphan(question):
            await self.close(question, "cancelled")
            return CLOSED
        if time.time() >= question.expires:
            await self.close(question, "timeout")
            return CLOSED
        if (decision := word.strip() or "allow-once") not in question.choices:
            return _("Answer with one of: {choices}.", choices=", ".join(question.choices))
        if not await self._decide(question, decision):
            return CLOSED
        return _("Denied.") if decision == "deny" else _("Approved.")

    async def tidy_regularly(self) -> None:
        await self.tidy(time.time())
        await regularly(self.tidy)

    async def tidy(self, now: float) -> None:
        """Close and forget the questions for which nobody will come back."""
        for question, ending, is_abandoned in await self._table.all():
            is_stale = question.message_id is None and now > question.expires + RELAY_SECONDS
            if is_abandoned or is_stale or self._is_orphan(question):
                if ending is None:
                    self.close(question, "cancelled")
                self._table.remove(question.id)

    async def _find(self, words: str) -> QuestionState | None:
        id = words.strip().lower().partition(" ")[0]
        return await self._table.get(id) if id.isalnum() else None

    def _is_orphan(self, question: Question) -> bool:
        """A plugin asked it, in a process that is gone."""
        return question.message_id is None and not self._is_shared and question.id not in self._waiting

    async def _decide(self, question: Question, decision: ApprovalDecision) -> bool:
        """False if another owner was first, or nobody is there to hear it."""
        [was_open] = await self.close(question, decision)
        if not was_open:
            return False
        if question.id in self._waiting:
            self._wake(question.id)
            return True
        await self._store.db.signal(TAG_SIGNAL, question.id)
        return question.message_id is not None or await self._is_taken(question)

    async def _is_taken(self, question: Question) -> bool:
        """A killed host leaves its plugins' questions behind. A live one removes each once it has the answer."""
        deadline = time.monotonic() + RELAY_SECONDS
        while await self._table.get(question.id):
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(0.1)
        return True

    def _remove_buttons(self, question: Question) -> None:
        for place in question.places:
            self._poster.remove_buttons(place, question.id)

    def _wake(self, id: str) -> None:
        if changed := self._waiting.get(id):
            changed.set()


def _as_message(
    question: Question,
    request: ApprovalRequest,
    about: str,
    details: Sequence[str],
    language: str,
    is_brief: bool,
) -> ReplyPayload:
    mark = _MARKS.get(request.severity or "", "")
    heading = _spelled_out(
        translate(join("\n", [request.title, about]) if about else request.title, language)
    )
    how = _(
        "An owner can press a button, or send /approve {id} {choices}",
        id=question.id,
        choices="|".join(question.choices),
    )
    labels = BRIEF_LABELS if is_brief else LABELS
    buttons = tuple(Button(labels[each], f"{BUTTON}:{question.id} {each}") for each in question.choices)
    text = join("\n", [mark + heading, *details, *(() if is_brief else ("", how))])
    return ReplyPayload(text, presentation=Presentation((buttons,), plain=True))


def _spelled_out(text: str) -> str:
    """An owner must see all that will run, so escape what a screen would hide."""
    return "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)
