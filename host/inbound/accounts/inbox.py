"""The host, as one account's channel sees it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from ....dispatcher.pipeline import SendPipeline
from ....hooks.channel import Endpoint, MediaFile, WebhookHandler, WebhookRequest, WebhookResponse
from ....hooks.messages import Conversation, InboundMessage
from ....pairing import named_people
from ...config import ConfigSource
from ...store import Store
from ...store.cursors import CHECKPOINT_SCOPE
from ...store.database import Written
from ...store.tracer import Tracer
from .late_failures import hold_undelivered
from .routes import AccountRoute

T = TypeVar("T")
Admit = Callable[[Sequence[InboundMessage], Callable[[], list[Written]] | None], Awaitable[None]]


class AccountInbox:
    """Implements the channel API's `Inbox`."""

    def __init__(
        self,
        route: AccountRoute,
        admit: Admit,
        store: Store,
        tracer: Tracer,
        pipeline: SendPipeline,
        config: ConfigSource,
    ) -> None:
        self.received = 0
        self.on_received: Callable[[Sequence[InboundMessage]], None] | None = None
        """Told of messages once they are stored or ignored. The test kit waits on this."""
        self.webhook_handler: Endpoint | None = None
        self._route = route
        self._admit = admit
        self._store = store
        self._tracer = tracer
        self._pipeline = pipeline
        self._config = config

    @property
    def folder(self) -> Path:
        account = self._route.account
        folder = self._config().state_dir / "channels" / account.channel / quote(account.id, safe="")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    async def accept(
        self, *messages: InboundMessage, checkpoints: Mapping[str, object] | None = None
    ) -> None:
        def write_checkpoints() -> list[Written]:
            return [self._write_checkpoint(name, value) for name, value in (checkpoints or {}).items()]

        await self._admit(messages, write_checkpoints if checkpoints else None)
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
        rule = self._route.groups.rule(conversation)
        return rule is not None and rule.enabled

    def lists_group(self, chat_id: str) -> bool:
        return self._route.groups.lists(chat_id)

    async def joined(self, group_id: str, name: str | None, by: str | None = None) -> None:
        adder = by and f"{self._route.account.key}:{by}"
        await self._route.groups.request(group_id, name, adder, has_joined=True)

    async def left(self, group_id: str) -> None:
        await self._route.groups.forget(group_id)

    async def checkpoint(self, name: str, type: type[T]) -> T | None:
        return await self._store.state.get(CHECKPOINT_SCOPE, f"{self._route.account.key} {name}", type)

    async def set_checkpoint(self, name: str, value: object, seconds: float | None = None) -> None:
        await self._write_checkpoint(name, value, seconds)

    def _write_checkpoint(self, name: str, value: object, seconds: float | None = None) -> Written:
        state = self._store.state
        key = f"{self._route.account.key} {name}"
        if value is None:
            return state.delete(CHECKPOINT_SCOPE, key)
        return state.set(CHECKPOINT_SCOPE, key, value, seconds)

    def report(self, *, healthy: bool, detail: str = "") -> None:
        self._route.health.report(healthy=healthy, detail=detail)

    def webhook(self, handler: WebhookHandler) -> str:
        async def endpoint(request: WebhookRequest) -> WebhookResponse:
            is_post = request.method == "POST"
            return WebhookResponse(await handler(request.headers, request.body) if is_post else 405)

        return self.serve(endpoint)

    def serve(self, endpoint: Endpoint) -> str:
        self.webhook_handler = endpoint
        return f"/webhooks/{self._route.account.channel}/{self._route.account.id}"

    async def fetch(self, media: str, max_bytes: int) -> MediaFile:
        from ...tools.media_fetch import fetch_media

        config = self._config()
        return await fetch_media(media, max_bytes, config.settings.tools.web_fetch, config.proxies)

    async def delivery_failed(self, to: Conversation, message_id: str, reason: str) -> bool:
        return await hold_undelivered(self._store, self._tracer, self._pipeline, to, message_id, reason)
