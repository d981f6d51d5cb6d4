"""What a plugin's `register(api)` can do."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar, overload

from pydantic import BaseModel

from .attachments import StoredAttachment
from .channel import Channel, Finding
from .dispatch import STAGE_BUDGET_MS, PayloadLike, Previews, Stage
from .events import ApprovalRequest, ApprovalResolution, PluginBinding
from .http import Method, RouteHandler
from .messages import Attachment, Button, Conversation, InboundMessage, Record, Sender
from .models import ChatMessage, Completion, ModelProvider
from .pairing import PairingApi, Person
from .proxies import Proxies
from .sent import Sending, SentMessage
from .skills import SkillsApi
from .subscribe import Subscriber
from .tools import Audience, Effect


class Invocation(Record, frozen=True):
    """A command or a button press. The sender has passed the same checks as for any message."""

    args: str
    """The text after the command's name, or the button's value."""
    message: InboundMessage
    session_key: str
    sender_is_owner: bool
    is_private: bool
    """Whether the sender's private data may be shown here: in a direct chat, by default."""
    identity: str
    """Names the sender across linked accounts."""
    is_staff: bool = False
    """Whether the sender is an owner, or counts as staff in this group."""

    @property
    def conversation(self) -> Conversation:
        return self.message.conversation

    @property
    def person(self) -> Person:
        return Person(self.conversation.channel, self.conversation.account_id, self.message.sender.id)


class ReactionEvent(Record, frozen=True):
    """Someone changed their reactions to a message. They have passed the same checks as for any message."""

    conversation: Conversation
    message_id: str
    sender: Sender
    added: tuple[str, ...]
    removed: tuple[str, ...]
    session_key: str
    sender_is_owner: bool
    is_private: bool
    identity: str
    is_staff: bool = False

    @property
    def person(self) -> Person:
        return Person(self.conversation.channel, self.conversation.account_id, self.sender.id)


ReactionHandler = Callable[[ReactionEvent], PayloadLike | Awaitable[PayloadLike | None] | None]
Findings = Finding | Sequence[Finding] | None
Responder = Callable[[Invocation], PayloadLike | Awaitable[PayloadLike | None] | None]
"""What it returns is the reply."""

Config = TypeVar("Config", bound=BaseModel)
Shape = TypeVar("Shape", bound=BaseModel)
Function = TypeVar("Function", bound=Callable[..., Any])
AnyResponder = TypeVar("AnyResponder", bound=Responder)
AnyReactionHandler = TypeVar("AnyReactionHandler", bound=ReactionHandler)
AnyRouteHandler = TypeVar("AnyRouteHandler", bound=RouteHandler)
Check = TypeVar("Check", bound=Callable[[], Findings | Awaitable[Findings]])
T = TypeVar("T")
AnyStage = TypeVar("AnyStage", bound=Stage)
AnyChannel = TypeVar("AnyChannel", bound=type[Channel])
Service = TypeVar("Service", bound=Callable[[], Awaitable[None]])


class PluginState(Protocol):
    """The plugin's own durable JSON values, of up to 1 MiB each, under keys of up to 500 characters.

    All hosts on one store share them.
    """

    async def get(self, key: str) -> Any:
        """`None` if there is no such key."""

    async def set(self, key: str, value: object, *, seconds: float | None = None) -> None:
        """With `seconds`, the value expires."""

    async def update(
        self, key: str, change: Callable[[Any], T], *, default: Any = None, seconds: float | None = None
    ) -> T:
        """Store and give `change(value)`, with no other write in between, on any host. `None` deletes the key.

        `change` must be quick, and may be called again. It gets `default` if there is no such key.
        """
        ...

    async def delete(self, key: str) -> None: ...

    async def items(self, prefix: str = "") -> dict[str, Any]:
        """In the order of the keys."""
        ...


class PluginApi(Subscriber, Protocol):
    """Register things inside `register`, which has 30 s. Call the async methods at any time.

    On a thread, as in a plain `def` handler, call them without `await`: they block and give the result.
    """

    @property
    def id(self) -> str: ...

    @property
    def log(self) -> logging.Logger: ...

    @property
    def state(self) -> PluginState: ...

    def state_of(self, who: str | Person) -> PluginState:
        """This plugin's values about one person, which an operator can export and forget with them.

        `who` is an `identity`, as commands, reactions and tools are given it.
        """
        ...

    async def people_with_state(self) -> list[str]:
        """The identities for which `state_of` holds something."""
        ...

    @property
    def pairing(self) -> PairingApi: ...

    @property
    def skills(self) -> SkillsApi: ...

    @property
    def proxies(self) -> Proxies:
        """The host's proxy settings: `aiohttp.ClientSession(connector=api.proxies.connector())`."""
        ...

    def config(self, model: type[Config]) -> Config:
        """Check `[plugins.entries.<id>.config]` against a pydantic model. Its `SecretStr` values get masked."""
        ...

    def path(self, path: Path | str) -> Path:
        """A path from the config. A relative one starts at the config file's folder."""
        ...

    def command(
        self, name: str, description: str = "", *, owners_only: bool = False
    ) -> Callable[[AnyResponder], AnyResponder]:
        """Answer `/name`, which is up to 32 of `a-z`, `0-9` and `_`. One that a crash cuts off is not run again."""
        ...

    def on_button(self, name: str, *, owners_only: bool = False) -> Callable[[AnyResponder], AnyResponder]:
        """Answer presses of the buttons from `button(label, name, value)`, after a restart too."""
        ...

    @overload
    def on_reaction(self, handler: AnyReactionHandler, /) -> AnyReactionHandler: ...
    @overload
    def on_reaction(self, *, owners_only: bool = False) -> Callable[[AnyReactionHandler], AnyReactionHandler]:
        """Hear of reactions, in order. What the handler returns is sent to the chat."""

    def route(
        self, method: Method, path: str, *, public: bool = False, timeout_ms: float = 60_000
    ) -> Callable[[AnyRouteHandler], AnyRouteHandler]:
        """Serve `/plugins/<id><path>`. Unless it is `public`, a request needs the console's token.

        A body can be 1 MiB, and 100 requests can run at once. Raise `HttpError` to refuse one.
        """
        ...

    @overload
    def subcommand(self, function: Function, /) -> Function: ...
    @overload
    def subcommand(self, *, name: str | None = None) -> Callable[[Function], Function]:
        """Add `replylane <id> <name>`. Its typed parameters are the arguments, and what it returns is printed.

        `raise SystemExit("why")` fails it. It has no connection to a platform, so `download` raises `NotSent`, as
        does `direct_chat` on Discord. If the id is a built-in command, use `replylane plugins run <id> <name>`.
        """

    def check(self, check: Check) -> Check:
        """Add its findings to `replylane doctor`."""
        ...

    def button(self, label: str, name: str, value: str = "") -> Button:
        """The plugin's id, `name` and `value` share 62 bytes. A client can forge `value`: check it."""
        ...

    @overload
    def tool(self, function: Function, /) -> Function: ...
    @overload
    def tool(
        self,
        *,
        name: str | None = None,
        audience: Audience = "everyone",
        effect: Effect | None = None,
        trusted: bool = False,
        timeout_ms: float = 60_000,
    ) -> Callable[[Function], Function]:
        """Offer a typed function to the model. Its docstring describes it.

        A `ToolContext` parameter is filled in, and a `ToolError`'s text goes to the model.
        `effect` is `act` for an owners' tool, and otherwise `read`. A `trusted` tool's results hold no outside text.
        """

    @overload
    def before_deliver(
        self, stage: AnyStage, /, *, timeout_ms: float = STAGE_BUDGET_MS, previews: Previews | None = None
    ) -> AnyStage: ...
    @overload
    def before_deliver(
        self, *, timeout_ms: float = STAGE_BUDGET_MS, previews: Previews | None = None
    ) -> Callable[[AnyStage], AnyStage]:
        """Add a stage that every payload passes. If it fails or runs out of time, the payload is withheld."""

    def channel(self, channel: AnyChannel) -> AnyChannel:
        """Make a channel class available under `[channels.<its name>]`."""
        ...

    def model_provider(self, name: str, provider: ModelProvider) -> None:
        """Serve the models whose config says `provider = "<name>"`."""

    def service(self, run: Service) -> Service:
        """Run a coroutine function while the plugin is loaded. It is cancelled at shutdown and reload.

        One that fails is logged, and started again after 2 to 30 seconds.
        """
        ...

    async def send(
        self, to: Conversation, payload: PayloadLike, *, hidden: Sequence[str] = (), in_history: bool = True
    ) -> bool:
        """Put a payload in a conversation's lane, and return once it is stored.

        Stages and send hooks see a placeholder for each `hidden` value. False if nothing was queued: the payload
        was empty, or this plugin's own send led to this one. Once sent, it joins the chat's history, unless it has
        `hidden` values or `in_history` is false.
        """
        ...

    async def post(
        self, to: Conversation, payload: PayloadLike, *, hidden: Sequence[str] = (), in_history: bool = True
    ) -> SentMessage:
        """As `send`, but it gives a handle. Where `send` would be false, the outcome is `cancelled`."""
        ...

    async def message(self, id: str) -> SentMessage:
        """The handle with this id, after a restart too. Raises `LookupError`."""
        ...

    async def react(
        self, conversation: Conversation, message_id: str, emoji: str, *, remove: bool = False
    ) -> Sending:
        """Put the bot's reaction on anyone's message, or take it off."""
        ...

    async def complete(
        self,
        prompt: str | Sequence[ChatMessage],
        *,
        system: str = "",
        model: str | None = None,
        sender: Person | None = None,
        seconds: float = 60,
    ) -> Completion:
        """Ask a model of the config, and then its fallbacks, each for up to `seconds`. It runs no hook or tool.

        The call counts against the daily caps, and with `sender` against theirs too. Raises `ModelError`.
        """
        ...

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
        """As `complete`, for an answer that fits a pydantic model. One that does not is asked for once more."""
        ...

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
        """Have the agent answer an outside event there, and return once that is stored.

        `text` is shown as outside text, and `instruction` as the plugin's own. The turn has the rights of `sender`,
        a person or their id, and at most these `tools`. False if the conversation has had `key` in the last 7 days.
        An `isolated` turn has a session of its own, as has another `agent`'s. The chat's history gets its answer.
        The model is shown 20,000 characters of `text`, and may answer `NO_REPLY`. Hooks see the trigger `event`.
        Raises `PermissionError` if the sender has no access there, and `OverflowError` if 100 messages wait.
        """
        ...

    async def session_key(self, conversation: Conversation, sender: Person | str) -> str:
        """The key of the session that this person's messages there go to."""
        ...

    async def alert(self, cause: str, text: str, *, seconds: float = 7 * 86400) -> None:
        """Tell the owners, once while `cause` is open. It lapses after `seconds`."""

    async def clear_alert(self, cause: str) -> None:
        """The owners who were told get an all-clear."""

    async def direct_chat(self, person: Person) -> Conversation: ...

    async def language_of(self, person: Person) -> str:
        """The language in which the host writes to them, such as `de`."""
        ...

    def invite_link(self, channel: str, account_id: str, code: str) -> str | None:
        """A link that sends the code to the bot, where the platform has such links."""

    async def message_link(self, conversation: Conversation, message_id: str) -> str | None:
        """A link that opens a group's message for its members, where the platform has such links."""

    async def bind(self, conversation: Conversation, data: dict[str, Any] | None = None) -> bool:
        """Take the conversation's messages in `inbound_claim`. False if another plugin has it."""
        ...

    async def unbind(self, conversation: Conversation) -> None: ...

    async def binding(self, conversation: Conversation) -> PluginBinding | None: ...

    async def inject(
        self,
        session_key: str,
        text: str,
        *,
        placement: Literal["prepend_context", "append_context"] = "prepend_context",
        seconds: float = 7 * 86400,
    ) -> None:
        """Add text to the session's next turn, once, if that comes within `seconds`. Up to 100 can wait."""

    async def attachments(self, session_id: str) -> list[StoredAttachment]:
        """The files that the session keeps, oldest first. In a tool, they include those of the running turn."""
        ...

    async def read_attachment(self, session_id: str, number: int) -> bytes:
        """The file as it was sent. Raises `LookupError` if the session does not keep it."""
        ...

    async def download(self, conversation: Conversation, attachment: Attachment) -> bytes:
        """Fetch an attachment from its platform, up to `limits.media_bytes`. Raises `Refused` or `NotSent`."""
        ...

    async def ask_owner(self, conversation: Conversation, request: ApprovalRequest) -> ApprovalResolution:
        """Show approval buttons in the conversation, and wait for an owner to press one.

        It gives the decision, `timeout` or `cancelled`. A restart closes the question.
        """
        ...

    async def create_session(
        self,
        session_key: str,
        *,
        parent_session_key: str,
        emit_command_hooks: bool = True,
        succeeds_parent: bool = True,
    ) -> str:
        """Start a child session and give its id. With `succeeds_parent`, the parent ends."""
        ...
