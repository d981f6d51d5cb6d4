"""The acting half of `replylane.hooks.PluginApi`, which documents it."""

import functools
import logging
import time
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal

from msgspec.structs import replace

from ...hooks.api import PluginState
from ...hooks.attachments import StoredAttachment
from ...hooks.dispatch import PayloadLike
from ...hooks.events import ApprovalRequest, ApprovalResolution, Injection, PluginBinding
from ...hooks.language import ENGLISH
from ...hooks.messages import Attachment, Conversation
from ...hooks.models import ChatMessage, Completion
from ...hooks.pairing import PairingApi, Person
from ...hooks.sent import Sending, SentMessage
from ...hooks.skills import SkillsApi
from ..agent.completions import SingleCall
from ..agent.extraction import Shape, extract
from ..agent.sessions.keys import identity_of
from ..inbound.outside_events import OutsideEvent
from ..runtime.tasks import KeyedSlots
from ..runtime.text import shorten
from ..store.personal import PersonalState, prefix_of, scope_of
from ..store.sessions import INJECTION_SCOPE
from .calling import Caller, from_any_thread
from .checking import (
    MAX_VALUE_BYTES,
    checked_argument,
    checked_conversation,
    checked_key,
    checked_name,
    checked_seconds,
    checked_text,
)
from .sending import Sends
from .services import PluginServices
from .state import HostPluginState

MAX_ALERT_CHARACTERS = 1000
MAX_INJECTIONS = 100


def _messages(prompt: str | Sequence[ChatMessage]) -> list[ChatMessage]:
    if not prompt:
        raise ValueError("a prompt must not be empty")
    given = [ChatMessage("user", prompt)] if isinstance(prompt, str) else prompt
    rule = "a prompt is a string or a list of ChatMessage, and a system prompt goes in `system`"
    return checked_argument(given, list[ChatMessage], rule)


def _person_in(conversation: Conversation, sender: Person | str) -> Person:
    if not isinstance(sender, Person):
        return Person(conversation.channel, conversation.account_id, checked_name(sender, "a sender's id"))
    if (sender.channel, sender.account_id) != (conversation.channel, conversation.account_id):
        raise ValueError(f"{sender.key} is not a sender on the account of {conversation.key}")
    return sender


class PluginActions:
    def __init__(self, services: PluginServices, plugin_id: str, media_bytes: int) -> None:
        self.id = plugin_id
        self.log = logging.getLogger(f"replylane.plugins.{plugin_id}")
        self._caller = Caller(services.hooks.budgets)
        self._updates = KeyedSlots()
        self._sends = Sends(services, plugin_id, self._caller, self.log)
        self.state = HostPluginState(services.store.state, self._caller, self._updates, f"plugin:{plugin_id}")
        self.pairing = self._caller.lend(PairingApi, lambda: services.pairing)
        self.skills = self._caller.lend(SkillsApi, services.skills)
        self._services = services
        self._media_bytes = media_bytes

    @from_any_thread
    async def send(
        self, to: Conversation, payload: PayloadLike, *, hidden: Sequence[str] = (), in_history: bool = True
    ) -> bool:
        return await self._sends.send(to, payload, hidden, in_history)

    @from_any_thread
    async def post(
        self, to: Conversation, payload: PayloadLike, *, hidden: Sequence[str] = (), in_history: bool = True
    ) -> SentMessage:
        return await self._sends.post(to, payload, hidden, in_history)

    @from_any_thread
    async def message(self, id: str) -> SentMessage:
        return await self._sends.message(id)

    @from_any_thread
    async def react(
        self, conversation: Conversation, message_id: str, emoji: str, *, remove: bool = False
    ) -> Sending:
        return await self._sends.react_in(conversation, message_id, emoji, remove)

    def state_of(self, who: str | Person) -> PluginState:
        identity = self._identity(who) if isinstance(who, Person) else checked_name(who, "an identity")
        if identity.isdecimal() and identity not in self._services.config().settings.session.identity_links:
            # What is filed under it would not be exported or forgotten with its person.
            raise ValueError(
                "state_of takes a Person or an identity, such as call.identity, not a sender's id"
            )
        table = self._services.store.state
        return HostPluginState(table, self._caller, self._updates, scope_of(identity), prefix_of(self.id))

    @from_any_thread
    async def people_with_state(self) -> list[str]:
        return await PersonalState(self._services.store.db).identities(self.id)

    @from_any_thread
    async def complete(
        self,
        prompt: str | Sequence[ChatMessage],
        *,
        system: str = "",
        model: str | None = None,
        sender: Person | None = None,
        seconds: float = 60,
    ) -> Completion:
        call = await self._model_call(sender, seconds)
        return await call.complete(model, checked_text(system, "system"), _messages(prompt))

    @from_any_thread
    async def extract(
        self,
        shape: type[Shape],
        prompt: str | Sequence[ChatMessage],
        *,
        system: str = "",
        model: str | None = None,
        sender: Person | None = None,
        seconds: float = 60,
    ) -> Shape:
        call = await self._model_call(sender, seconds)
        ask = functools.partial(call.complete, model)
        return await extract(shape, ask, checked_text(system, "system"), _messages(prompt))

    @from_any_thread
    async def start_turn(
        self,
        to: Conversation,
        text: str = "",
        *,
        key: str,
        sender: Person | str,
        instruction: str = "",
        tools: Sequence[str] | None = None,
        agent: str | None = None,
        isolated: bool = False,
    ) -> bool:
        rule = "`tools` takes a list of names"
        allowed = None if tools is None else checked_argument(tools, tuple[str, ...], rule)
        if not (text or instruction):
            raise ValueError("a turn needs text or an instruction")
        event = OutsideEvent(
            plugin_id=self.id,
            key=checked_name(key, "a key"),
            text=checked_text(text, "text"),
            instruction=checked_text(instruction, "instruction"),
            tools=allowed,
            agent_id=agent,
            is_isolated=isolated,
        )
        return await self._services.events.start(checked_conversation(to), _person_in(to, sender), event)

    @from_any_thread
    async def session_key(self, conversation: Conversation, sender: Person | str) -> str:
        person = _person_in(checked_conversation(conversation), sender)
        return await self._services.events.session_key(conversation, person)

    @from_any_thread
    async def alert(self, cause: str, text: str, *, seconds: float = 7 * 86400) -> None:
        words = f"{self.id}: {shorten(checked_text(text, 'text'), MAX_ALERT_CHARACTERS)}"
        await self._services.store.alerts.open(self._cause(cause), words, seconds=checked_seconds(seconds))

    @from_any_thread
    async def clear_alert(self, cause: str) -> None:
        await self._services.store.alerts.close(self._cause(cause))

    @from_any_thread
    async def direct_chat(self, person: Person) -> Conversation:
        return await self._services.routes.direct_chat(
            checked_argument(person, Person, "direct_chat takes a Person")
        )

    @from_any_thread
    async def language_of(self, person: Person) -> str:
        route = self._services.routes.get(person.channel, person.account_id)
        return await self._services.store.languages.of(person, route.language if route else ENGLISH)

    def invite_link(self, channel: str, account_id: str, code: str) -> str | None:
        return self._services.routes.of(Conversation(channel, account_id, "")).channel.invite_link(code)

    @from_any_thread
    async def message_link(self, conversation: Conversation, message_id: str) -> str | None:
        route = self._services.routes.of(checked_conversation(conversation))
        await route.opened()
        return await route.channel.message_link(route.address(conversation), message_id)

    @from_any_thread
    async def bind(self, conversation: Conversation, data: dict[str, Any] | None = None) -> bool:
        own = PluginBinding(self.id, data, time.time())
        checked_argument(own, PluginBinding, "a binding's data must be a dict of JSON values")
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
        return await self._own_binding(checked_conversation(conversation))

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
        key = f"{checked_key(session_key)} {store.ids.next()}"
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
        route = self._services.routes.of(checked_conversation(conversation))
        await route.ready()
        return await route.channel.download(attachment, self._media_bytes)

    @from_any_thread
    async def ask_owner(self, conversation: Conversation, request: ApprovalRequest) -> ApprovalResolution:
        language = self._services.conversations.language_in(checked_conversation(conversation))
        return await self._services.approvals.ask(
            {conversation: language}, replace(request, plugin_id=self.id)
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
            checked_key(session_key),
            parent_session_key,
            announce=emit_command_hooks,
            succeeds_parent=succeeds_parent,
        )
        return child.id

    async def _model_call(self, sender: Person | None, seconds: float) -> SingleCall:
        payer = f"plugin:{self.id}"
        has_own_cap = False
        if sender is not None:
            person = checked_argument(sender, Person, "`sender` takes a Person, such as call.person")
            payer = self._identity(person)
            has_own_cap = person not in await self._services.pairing.owners()
        return SingleCall(
            self._services.agent, payer, has_own_cap=has_own_cap, seconds=checked_seconds(seconds)
        )

    def _identity(self, person: Person) -> str:
        return identity_of(person, self._services.config().settings.session)

    def _cause(self, cause: str) -> str:
        return f"plugin {self.id}: {checked_name(cause, 'a cause')}"

    def _sole_binder(self, conversation: Conversation) -> AbstractAsyncContextManager[None]:
        home = self._services.routes.of(checked_conversation(conversation)).moves.home(conversation)
        return self._services.cluster.exclusive(f"binding {home.key}")

    async def _own_binding(self, conversation: Conversation) -> PluginBinding | None:
        binding = await self._services.conversations.binding(conversation)
        return binding if binding and binding.plugin_id == self.id else None
