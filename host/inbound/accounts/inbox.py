"""The host, as one account's channel sees it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence

from ....hooks.channel import WebhookHandler
from ....hooks.messages import Conversation, InboundMessage
from ...store.inbox import InboxTable
from .routes import AccountRoute

Admit = Callable[[Sequence[InboundMessage]], Awaitable[None]]


class AccountInbox:
    """Implements the channel API's `Inbox`."""

    def __init__(self, route: AccountRoute, admit: Admit, table: InboxTable) -> None:
        self.received = 0
        self.on_received: Callable[[Sequence[InboundMessage]], None] | None = None
        """Told of messages once they are stored or ignored. The test kit waits on this."""
        self.webhook_handler: WebhookHandler | None = None
        self._route = route
        self._admit = admit
        self._table = table

    async def accept(self, *messages: InboundMessage) -> None:
        await self._admit(messages)
        self.received += len(messages)
        if self.on_received:
            self.on_received(messages)

    async def chat_moved(self, old_chat_id: str, new_chat_id: str) -> None:
        await self._route.moves.add(old_chat_id, new_chat_id)

    async def cursors(self) -> Mapping[Conversation, int]:
        return await self._table.cursors(self._route.account.key)

    def report(self, *, healthy: bool, detail: str = "") -> None:
        self._route.health.report(healthy=healthy, detail=detail)

    def webhook(self, handler: WebhookHandler) -> str:
        self.webhook_handler = handler
        return f"/webhooks/{self._route.account.channel}/{self._route.account.id}"
