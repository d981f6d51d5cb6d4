"""Which messages belong to a question that has a conversation of its own. All of it lives in `state`."""

from ...hooks.messages import Conversation, Record
from .database import Database, Written
from .state import StateTable

SCOPE = "question"
KEPT_SECONDS = 30 * 86400


class Question(Record, frozen=True):
    conversation: Conversation
    asker: str | None = None
    """Their sender id, for a thread."""
    is_open: bool = True
    """False for a forum post whose author has yet to address the bot."""


class QuestionTable:
    """Keyed by message id, which a thread shares with the message that it grew from."""

    def __init__(self, db: Database) -> None:
        self._state = StateTable(db)

    async def find(self, chat: Conversation, message_id: str) -> Question | None:
        return await self._state.get(SCOPE, _key(chat, message_id), Question)

    def keep(self, message_id: str, question: Question) -> Written:
        return self._state.set(SCOPE, _key(question.conversation, message_id), question, KEPT_SECONDS)


def _key(chat: Conversation, message_id: str) -> str:
    """Without the topic, which Telegram does not name with a reaction."""
    return f"{chat.channel}:{chat.account_id}:{chat.chat_id} {message_id}"
