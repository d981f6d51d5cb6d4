"""The host, as one account's channel sees it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TypeVar

from ....hooks.channel import WebhookHandler
from ....hooks.messages import Conversation, InboundMessage
from ....pairing import admits_group, named_people
from ...store import Store
from ...store.cursors import CHECKPOINT_SCOPE
from .routes import AccountRoute

T = TypeVar("T")
Admit = Callable[[Sequence[InboundMessage]], Awaitable[None]]


class AccountInbox:
    """Implements the channel API's `Inbox`."""

    def __init__(self, route: AccountRoute, admit: Admit, store: Store) -> None:
        self.received = 0
        self.on_received: Callable[[Sequence[InboundMessage]], None] | None = None
        """Told of messages once they are stored or ignored. The test kit waits on this."""
        self.webhook_handler: WebhookHandler | None = None
        self._route = route
        self._admit = admit
        self._store = store

    async def accept(self, *messages: InboundMessage) -> None:
        await self._admit(messages)
        self.received += len(messages)
        if self.on_received:
            self.on_received(messages)

    async def chat_moved(self, old_chat_id: str, new_chat_id: str) -> None:
        await self._route.moves.add(old_chat_id, new_chat_id)

    async def cursors(self) -> Mapping[Conversation, int]:
        return await self._store.cursors.of_account(self._route.account.key)

    async def forget(self, conversation: Conversation) -> None:
        await self._store.cursors.forget(conversation)

    async def people_without_cursor(self) -> Mapping[str, float]:
        account = self._route.account
        people = await self._store.cursors.people(account.channel, account.id)
        admitted = named_people(self._route.settings, people.members)
        return {id: since for id, since in admitted.items() if id not in people.with_cursor}

    def admits_group(self, conversation: Conversation) -> bool:
        return admits_group(self._route.settings, self._route.moves.chat_ids(conversation.chat_id))

    async def checkpoint(self, name: str, type: type[T]) -> T | None:
        return await self._store.state.get(CHECKPOINT_SCOPE, f"{self._route.account.key} {name}", type)

    async def set_checkpoint(self, name: str, value: object, seconds: float | None = None) -> None:
        state = self._store.state
        key = f"{self._route.account.key} {name}"
        if value is None:
            await state.delete(CHECKPOINT_SCOPE, key)
        else:
            await state.set(CHECKPOINT_SCOPE, key, value, seconds)

    def report(self, *, healthy: bool, detail: str = "") -> None:
        self._route.health.report(healthy=healthy, detail=detail)

    def webhook(self, handler: WebhookHandler) -> str:
        self.webhook_handler = handler
        return f"/webhooks/{self._route.account.channel}/{self._route.account.id}"
