"""Gives each question in a group a conversation of its own: a thread, or else a chain of replies."""

import asyncio
import logging
import textwrap

import tenacity
from msgspec.structs import replace

from ...dispatcher.secrets import Secrets
from ...hooks.channel import NotSent, Refused
from ...hooks.messages import Conversation, InboundMessage
from ...pairing import GroupSettings
from ..store import Store
from ..store.questions import Question, QuestionTable
from .accounts.routes import AccountRoute
from .active import ActiveMessage
from .conversations import Conversations

log = logging.getLogger("replylane.flow")

TITLE_CHARACTERS = 80
OPENING_SECONDS = 15
OPENING_TRIES = 3
LONGEST_WAIT_SECONDS = 5


class Questions:
    """Admission's part, for one account. It is asked only where a rule says `threads`."""

    def __init__(self, route: AccountRoute, store: Store) -> None:
        self._route = route
        self._table = QuestionTable(store.db)

    async def is_addressed(self, message: InboundMessage, rule: GroupSettings) -> bool:
        """In a thread, only its asker needs no mention, so that others can help without the bot cutting in."""
        chat, sender = message.conversation, message.sender.id
        if not (chat.thread_id and self._route.channel.can_open_thread):
            return message.was_mentioned or not rule.require_mention
        if message.message_id == chat.thread_id and not (message.is_edit or message.button):  # a forum post
            is_open = message.was_mentioned or not rule.require_mention
            self._table.keep(chat.thread_id, Question(chat, sender, is_open))
            return is_open
        question = await self._table.find(chat, chat.thread_id)
        if question is None or question.asker != sender:
            return message.was_mentioned or (message.text.startswith("/") and not rule.require_mention)
        if not message.was_mentioned and (message.quote or not question.is_open):
            return False
        self._table.keep(chat.thread_id, Question(chat, sender))
        return True

    async def conversation_for(self, message: InboundMessage, begun: Conversation | None) -> Conversation:
        """`begun` is where the first part of the same thought went."""
        chat, has_threads = message.conversation, self._route.channel.can_open_thread
        if chat.thread_id and has_threads:
            return chat
        if message.is_edit or message.button or message.reaction:
            known = await self._table.find(chat, message.message_id)
            return known.conversation if known and (message.is_edit or known.conversation.chain_id) else chat
        quoted = message.quote and await self._table.find(chat, message.quote.message_id)
        if quoted and quoted.conversation.chain_id and quoted.conversation.thread_id == chat.thread_id:
            own = quoted.conversation
        elif message.text.startswith("/"):
            return chat
        elif begun:
            own = begun
        elif has_threads:
            own = replace(chat, thread_id=message.message_id)
        else:
            own = replace(chat, chain_id=message.album_id or message.message_id)
        self._table.keep(message.message_id, Question(own, None if own.chain_id else message.sender.id))
        return own


class ThreadOpener:
    """Intake's part. The item says that a thread is owed, and opening one twice makes no second."""

    def __init__(self, store: Store, conversations: Conversations, secrets: Secrets) -> None:
        self._store = store
        self._conversations = conversations
        self._secrets = secrets

    async def open(self, active: ActiveMessage) -> str | None:
        """Gives the reason if there is no thread."""
        item, route = active.item, active.route
        title = _title(self._secrets.mask(active.message.text), active.message)
        try:
            async for attempt in tenacity.AsyncRetrying(
                retry=tenacity.retry_if_exception(_may_pass_soon),
                stop=tenacity.stop_after_attempt(OPENING_TRIES),
                wait=_wait,
                reraise=True,
            ):
                with attempt:
                    await route.ready()
                    async with asyncio.timeout(OPENING_SECONDS):
                        await route.channel.open_thread(active.message.conversation, title)
        except Exception as error:
            return str(error) or type(error).__name__
        active.trace.note("thread", "", "opened")
        item.owes_thread = False
        self._store.inbox.rewrite(item)
        return None

    def answer_in_place(self, active: ActiveMessage, reason: str) -> None:
        """The message goes on as a chain of replies, in that one's queue."""
        item, thread = active.item, active.message.conversation
        log.warning("no thread could be opened in %s, so the answer is a reply: %s", thread.key, reason)
        active.trace.note("thread", "", f"not opened, so the answer is a reply: {reason}")
        chain = replace(thread, thread_id=None, chain_id=thread.thread_id)
        item.message = replace(item.message, conversation=chain)
        item.queue = active.route.moves.home(chain).key
        item.owes_thread = False
        with self._store.db.atomic():
            QuestionTable(self._store.db).keep(item.message.message_id, Question(chain))
            self._store.inbox.save_phase(item)
            active.queue.hand_on(item)
        self._conversations.wake(item.queue)


def _title(text: str, message: InboundMessage) -> str:
    words = text.replace(message.bot_name, " ") if message.bot_name else text
    start = "".join(filter(str.isprintable, " ".join(words[:1000].split())))
    first, *rest = textwrap.wrap(start, TITLE_CHARACTERS) or [message.sender.name or message.sender.id]
    return f"{first}…" if rest else first


def _may_pass_soon(error: BaseException) -> bool:
    if isinstance(error, NotSent):
        return (error.retry_after or 0) <= LONGEST_WAIT_SECONDS
    return isinstance(error, Exception) and not isinstance(error, Refused)


def _wait(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return (isinstance(error, NotSent) and error.retry_after) or 0.25 * state.attempt_number
