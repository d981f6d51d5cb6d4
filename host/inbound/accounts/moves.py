"""Chats that changed their id. A chat's state stays under its first id, so nothing has to move."""

import logging

from msgspec.structs import replace

from ....hooks.messages import Conversation
from ...store import Store

log = logging.getLogger("replylane.channels")

SCOPE = "moved"
SIGNAL = "moved"


class MovedChats:
    def __init__(self, account_key: str, store: Store) -> None:
        self._key = account_key
        self._store = store
        self._new_ids: dict[str, str] = {}

    async def load(self) -> None:
        prefix = f"{self._key}:"
        stored = await self._store.state.items(SCOPE, str, prefix)
        self._new_ids |= {key.removeprefix(prefix): new for key, new in stored.items()}

    async def add(self, old_chat_id: str, new_chat_id: str) -> None:
        if old_chat_id not in self._new_ids and old_chat_id != self.current_id(new_chat_id):
            log.info("%s: chat %s is now %s", self._key, old_chat_id, new_chat_id)
            self._new_ids[old_chat_id] = new_chat_id
            self._store.state.set(SCOPE, f"{self._key}:{old_chat_id}", new_chat_id)
            await self._store.db.signal(SIGNAL, self._key)

    def address(self, conversation: Conversation) -> Conversation:
        """The conversation under its chat's present id, to which replies go."""
        if conversation.chat_id in self._new_ids:
            return replace(conversation, chat_id=self.current_id(conversation.chat_id))
        return conversation

    def home(self, conversation: Conversation) -> Conversation:
        """The conversation under its chat's first id, which names its queue and its session."""
        first = self.chat_ids(conversation.chat_id)[-1]
        return conversation if first == conversation.chat_id else replace(conversation, chat_id=first)

    def chat_ids(self, chat_id: str) -> list[str]:
        """The id, then those that the chat had before."""
        former = next((old for old, new in self._new_ids.items() if new == chat_id), None)
        return [chat_id, *(self.chat_ids(former) if former else ())]

    def current_id(self, chat_id: str) -> str:
        return self.current_id(self._new_ids[chat_id]) if chat_id in self._new_ids else chat_id
