"""The base of every channel: declare limits, then write `receive` and `send`."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

from ..hooks.channel import REPEAT_MARK, Channel, Chunk, Finding, Inbox, NamedIds, Pacing, Refused
from ..hooks.dispatch import Dispatcher, StageSpec
from ..hooks.language import _
from ..hooks.messages import Attachment, Conversation, InboundMessage, ReplyPayload
from ..hooks.settings import Settings
from .formatting import Formatting, render


class BaseChannel(Channel):
    """Gives every optional part of `Channel` its "the platform cannot do this" form."""

    settings_model: ClassVar[type[Settings]] = Settings
    formatting: Formatting = Formatting()
    pacing: Pacing = Pacing()
    idempotent_for: float = 0
    can_edit: bool = False
    can_react: bool = False
    can_open_thread: bool = False
    gives_roles: bool = False
    typing_lasts: float = 0
    can_stop_typing: bool = False
    command_prefix: str = "/"
    may_fail_for: float = 0
    group_type: Literal["group", "channel"] = "group"
    shards: int = 1

    def __init__(self, account_id: str, settings: Any) -> None:
        self.account_id = account_id
        self.settings = settings

    @abstractmethod
    async def receive(self, inbox: Inbox, shard: int) -> None: ...

    @abstractmethod
    async def send(self, to: Conversation, chunk: Chunk, key: str) -> str: ...

    def conversation(self, chat_id: object, thread_id: object | None = None) -> Conversation:
        thread = None if thread_id is None else str(thread_id)
        return Conversation(self.name, self.account_id, str(chat_id), thread)

    def render(self, payload: ReplyPayload) -> list[Chunk]:
        reserve = 0 if self.idempotent_for else len(REPEAT_MARK)
        return render(payload, self.formatting, reserve=reserve, prefix=self.command_prefix)

    def is_group(self, to: Conversation) -> bool:
        return False

    async def react(self, to: Conversation, message_id: str, emoji: str, *, remove: bool = False) -> None:
        raise Refused("this channel has no reactions")

    def can_draft(self, to: Conversation) -> bool:
        return False

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        raise Refused(_("this channel cannot download files"))

    async def opening_post(self, thread: Conversation) -> InboundMessage | None:
        return None

    def parent_ids(self, chat_id: str) -> Sequence[str]:
        return ()

    async def roles_of(self, group_id: str, user_id: str) -> Sequence[str]:
        return ()

    async def leave(self, group_id: str) -> None:
        raise Refused("this channel cannot leave a group")

    async def direct_chat(self, user_id: str) -> Conversation:
        return self.conversation(user_id)

    async def set_commands(self, commands: Mapping[str, str]) -> None:
        pass

    def prepare_dispatch(self, dispatcher: Dispatcher, message: InboundMessage) -> None:
        pass

    def stages(self) -> Sequence[StageSpec]:
        return ()

    async def check(self, *, hears_all_in_groups: bool) -> list[Finding]:
        return []

    async def check_ids(self, ids: NamedIds) -> list[Finding]:
        return []
