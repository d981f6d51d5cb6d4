"""A handler's second argument: where its event happened. What the host does not know is `None`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, Literal

from msgspec import field

from ..dispatch import Dispatcher
from ..messages import Conversation, Record
from ..tools import Requester
from .lifecycle import CronJob

Trigger = Literal["user", "heartbeat", "cron", "event"]
DispatchKind = Literal["agent", "acp"]


class NoLongerActive(Exception):
    """The host has stopped waiting for this handler, and will ignore its result."""


class HookInvocation:
    """One call of one handler. A handler that outlives its budget checks it before a side effect."""

    __slots__ = ("active",)

    def __init__(self) -> None:
        self.active = True

    def assert_active(self) -> None:
        if not self.active:
            raise NoLongerActive("the host no longer waits for this handler")


class ToolAuthority(HookInvocation):
    """The tools that this turn may really use. It answers during the second prompt phase only."""

    __slots__ = ("_tools",)

    def __init__(self, tools: Iterable[str]) -> None:
        super().__init__()
        self._tools = {tool.lower() for tool in tools}

    def allows(self, tool: str) -> bool:
        self.assert_active()
        return tool.strip().lower() in self._tools


class RuntimeIdentity(Record, frozen=True):
    """On whose behalf the host is acting."""

    agent_id: str | None = None
    session_key: str | None = None
    session_id: str | None = None
    conversation_id: str | None = None
    sender_id: str | None = None
    sender_name: str | None = None
    sender_username: str | None = None
    hashed_user_id: str | None = None
    canonical_identity: str | None = None
    """Names one person across linked accounts."""
    identity_source: Literal["sender", "parent_session", "job"] | None = None
    sender_is_owner: bool | None = None
    agent_name: str | None = None
    is_staff: bool = False


class TurnInfo(Record, frozen=True):
    turn_id: str
    """The same as the run id."""
    user_sequence: int | None = None
    assistant_sequence: int | None = None


class ChannelContext(Record, frozen=True):
    sender_id: str | None = None
    chat_id: str | None = None
    channel_data: dict[str, Any] | None = None
    """The channel's own fields."""


class PluginBinding(Record, frozen=True):
    """A plugin's hold on a conversation."""

    plugin_id: str
    data: dict[str, Any] | None = None
    """What the plugin stored when it bound the conversation."""
    bound_at: float | None = None


class HookContext(Record, frozen=True, kw_only=True):
    hook_invocation: HookInvocation = field(default_factory=HookInvocation)
    """Each handler gets its own. `assert_active()` raises once the host has stopped waiting for it."""


class ConversationContext(HookContext, frozen=True, kw_only=True):
    conversation: Conversation | None = None
    agent_id: str | None = None
    agent_name: str | None = None
    """The agent's `name` in the config."""
    session_key: str | None = None
    session_id: str | None = None
    """`None` for a message whose turn has yet to start a session."""
    run_id: str | None = None
    sender_id: str | None = None
    sender_name: str | None = None
    is_staff: bool = False
    """Whether the sender is an owner, or counts as staff in this group."""
    runtime_identity: RuntimeIdentity | None = None
    turn: TurnInfo | None = None
    channel_context: ChannelContext | None = None


def identity_fields(identity: RuntimeIdentity | None) -> dict[str, Any]:
    """The fields of a `ConversationContext` that follow from its identity."""
    if identity is None:
        return {}
    names = ("agent_id", "agent_name", "session_key", "session_id", "sender_id", "sender_name", "is_staff")
    return {"runtime_identity": identity} | {name: getattr(identity, name) for name in names}


class TurnContext(ConversationContext, frozen=True, kw_only=True):
    job_id: str | None = None
    trigger: Trigger | None = None
    workspace_dir: str | None = None
    channel: str | None = None
    account_id: str | None = None
    chat_id: str | None = None
    model_id: str | None = None
    tool_authority: ToolAuthority | None = None
    """Only for a handler registered with `requires_tool_authority=True`."""


class ToolHookContext(ConversationContext, frozen=True, kw_only=True):
    tool_name: str
    tool_call_id: str | None = None
    requester: Requester | None = None
    abort_signal: asyncio.Event | None = None
    """Set when the tool call is cancelled, not when a budget expires."""


class MessageContext(ConversationContext, frozen=True, kw_only=True):
    channel_id: str
    """The channel's name, such as `telegram`."""
    account_id: str | None = None
    conversation_id: str | None = None
    message_id: str | None = None
    plugin_binding: PluginBinding | None = None
    """For `inbound_claim`, and for `reply_dispatch` where an outside agent has the conversation."""


class ReplyDispatchContext(MessageContext, frozen=True, kw_only=True):
    dispatcher: Dispatcher
    abort_signal: asyncio.Event
    """Set when the turn is stopped."""
    dispatch_kind: DispatchKind | None = None


class GatewayContext(HookContext, frozen=True, kw_only=True):
    config: dict[str, Any]
    """The host's config, with secrets masked."""
    get_cron: Callable[[], Awaitable[Sequence[CronJob]]]
    """Lists the scheduled jobs as they are now."""
    abort_signal: asyncio.Event
    """Set when the host begins to stop, or a reload replaces this version of the plugin."""
