"""The acting half of `replylane.hooks.PluginApi`, which documents it."""

import functools
import logging
import time
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, cast

import msgspec
from msgspec.structs import replace

from ...dispatcher.outbox import Origin
from ...dispatcher.pipeline import sending_plugins
from ...hooks.attachments import StoredAttachment
from ...hooks.dispatch import PayloadLike
from ...hooks.events import ApprovalRequest, ApprovalResolution, Injection, PluginBinding
from ...hooks.messages import Attachment, Conversation, Record
from ...hooks.pairing import PairingApi, Person
from ...hooks.skills import SkillsApi
from ..agent.state import current_turn
from ..store.sessions import INJECTION_SCOPE
from ..store.state import StateTable
from ..store.values import to_json
from .calling import Caller, from_any_thread
from .services import PluginServices
from .skills import SkillCalls

MAX_VALUE_BYTES = 2**20
MAX_KEY_LENGTH = 500
MAX_INJECTIONS = 100


class _Pairing:
    """The part of the host's pairing that `PairingApi` declares."""

    def __init__(self, pairing: PairingApi, caller: Caller) -> None:
        for name in vars(PairingApi):
            if not name.startswith("_"):
                setattr(self, name, functools.partial(caller.call, getattr(pairing, name)))


class _State:
    def __init__(self, table: StateTable, plugin_id: str, caller: Caller) -> None:
        self._table = table
        self._scope = f"plugin:{plugin_id}"
        self._caller = caller

    @from_any_thread
    async def get(self, key: str) -> Any:
        return await self._table.get(self._scope, _checked(key))

    @from_any_thread
    async def set(self, key: str, value: object, *, seconds: float | None = None) -> None:
        if len(to_json(value).encode()) > MAX_VALUE_BYTES:
            raise ValueError(f"a state value holds at most {MAX_VALUE_BYTES // 2**20} MiB of JSON")
        await self._table.set(self._scope, _checked(key), value, seconds)

    @from_any_thread
    async def delete(self, key: str) -> None:
        await self._table.delete(self._scope, _checked(key))

    @from_any_thread
    async def items(self, prefix: str = "") -> dict[str, Any]:
        return await self._table.items(self._scope, prefix=_checked(prefix))


def _checked(key: object) -> str:
    if not isinstance(key, str) or len(key) > MAX_KEY_LENGTH or "\0" in key:
        raise ValueError(f"a state key is a string of at most {MAX_KEY_LENGTH} characters, with no NUL")
    return key


def _checked_conversation(given: object) -> Conversation:
    if not isinstance(given, Conversation):
        raise TypeError(f"expected a Conversation, such as ctx.conversation, not {type(given).__name__}")
    _check_storable(given, "a Conversation's ids must be strings")
    return given


def _check_storable(record: Record, rule: str) -> None:
    """Building a record checks nothing, and one of the wrong shape could not be read back from the store."""
    try:
        msgspec.json.decode(msgspec.json.encode(record), type=type(record))
    except (TypeError, ValueError) as error:
        raise TypeError(f"{rule}: {error}") from None


class PluginActions:
    def __init__(self, services: PluginServices, plugin_id: str, media_bytes: int) -> None:
        self.id = plugin_id
        self.log = logging.getLogger(f"replylane.plugins.{plugin_id}")
        self._caller = Caller(services.hooks.budgets)
        self.state = _State(services.store.state, plugin_id, self._caller)
        self.pairing = cast(PairingApi, _Pairing(services.pairing, self._caller))
        self.skills = cast(SkillsApi, SkillCalls(services.skills, self._caller))
        self._services = services
        self._media_bytes = media_bytes

    @from_any_thread
    async def send(
        self, to: Conversation, payload: PayloadLike, *, hidden: Sequence[str] = (), in_history: bool = True
    ) -> bool:
        if isinstance(hidden, str):
            raise TypeError("hidden takes a list of strings")
        self._services.routes.of(_checked_conversation(to))
        if self.id in (ancestors := sending_plugins.get()):
            self.log.debug("a send was dropped: this plugin's own send led to it")
            return False
        turn = current_turn.get(None)  # in a tool
        origin = replace(
            turn.chat.origin if turn else Origin(),
            plugins=(*ancestors, self.id),
            aside="untrusted" if in_history else None,
        )
        stored = self._services.conversations.post(to, payload, origin=origin, hidden=tuple(hidden))
        return stored is not None and await stored is not None

    @from_any_thread
    async def direct_chat(self, person: Person) -> Conversation:
        return await self._services.routes.direct_chat(person)

    def invite_link(self, channel: str, account_id: str, code: str) -> str | None:
        return self._services.routes.of(Conversation(channel, account_id, "")).channel.invite_link(code)

    @from_any_thread
    async def bind(self, conversation: Conversation, data: dict[str, Any] | None = None) -> bool:
        own = PluginBinding(self.id, data, time.time())
        _check_storable(own, "a binding's data must be a dict of JSON values")
        async with self._sole_binder(conversation):
            binding = await self._services.conversations.binding(conversation)
            if (
                binding
                and binding.plugin_id != self.id
                and binding.plugin_id in self._services.loaded().plugins
            ):
                return False
            await self._services.conversations.remember(conversation, "binding", own)
            return True

    @from_any_thread
    async def unbind(self, conversation: Conversation) -> None:
        async with self._sole_binder(conversation):
            if await self._own_binding(conversation):
                await self._services.conversations.remember(conversation, "binding", None)

    @from_any_thread
    async def binding(self, conversation: Conversation) -> PluginBinding | None:
        return await self._own_binding(_checked_conversation(conversation))

    @from_any_thread
    async def inject(
        self,
        session_key: str,
        text: str,
        *,
        placement: Literal["prepend_context", "append_context"] = "prepend_context",
        seconds: float = 7 * 86400,
    ) -> None:
        store = self._services.store
        if placement not in ("prepend_context", "append_context") or len(text.encode()) > MAX_VALUE_BYTES:
            raise ValueError("an injection is up to 1 MiB of text, for prepend_context or append_context")
        key = f"{_checked(session_key)} {store.ids.next()}"
        if len(await store.state.items(INJECTION_SCOPE, Injection, f"{session_key} ")) >= MAX_INJECTIONS:
            raise ValueError(f"{MAX_INJECTIONS} injections are already waiting for this session")
        await store.state.set(INJECTION_SCOPE, key, Injection(self.id, text, placement), seconds)

    @from_any_thread
    async def attachments(self, session_id: str) -> list[StoredAttachment]:
        return [file.attachment for file in await self._services.store.attachments.of_session(session_id)]

    @from_any_thread
    async def read_attachment(self, session_id: str, number: int) -> bytes:
        data = await self._services.store.attachments.read(session_id, number, "original")
        if data is None:
            raise LookupError(f"the session keeps no attachment {number}")
        return data

    @from_any_thread
    async def download(self, conversation: Conversation, attachment: Attachment) -> bytes:
        route = self._services.routes.of(_checked_conversation(conversation))
        await route.ready()
        return await route.channel.download(attachment, self._media_bytes)

    @from_any_thread
    async def ask_owner(self, conversation: Conversation, request: ApprovalRequest) -> ApprovalResolution:
        return await self._services.approvals.ask(
            [_checked_conversation(conversation)], replace(request, plugin_id=self.id)
        )

    @from_any_thread
    async def create_session(
        self,
        session_key: str,
        *,
        parent_session_key: str,
        emit_command_hooks: bool = True,
        succeeds_parent: bool = True,
    ) -> str:
        child = await self._services.sessions.create_child(
            _checked(session_key),
            parent_session_key,
            announce=emit_command_hooks,
            succeeds_parent=succeeds_parent,
        )
        return child.id

    def _sole_binder(self, conversation: Conversation) -> AbstractAsyncContextManager[None]:
        home = self._services.routes.of(_checked_conversation(conversation)).moves.home(conversation)
        return self._services.cluster.exclusive(f"binding {home.key}")

    async def _own_binding(self, conversation: Conversation) -> PluginBinding | None:
        binding = await self._services.conversations.binding(conversation)
        return binding if binding and binding.plugin_id == self.id else None
