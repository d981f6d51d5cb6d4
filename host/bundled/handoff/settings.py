"""The keys under `[plugins.entries.handoff.config]`."""

from typing import Annotated

from pydantic import Field

from ....hooks import Conversation, Settings


class HandoffSettings(Settings):
    staff_chat: Annotated[str, Field(pattern=r"^[^:]+:[^:]+:.+$")] | None = None
    """Where staff are told, as `CHANNEL:ACCOUNT:CHAT_ID`. By default, each owner's direct chat."""
    minutes: Annotated[float, Field(gt=0, le=30 * 1440)] = 120
    """The bot takes over again this long after the request, or after staff last answered through it."""
    model_may_ask: bool = True
    """Give the model the `ask_for_human` tool."""

    @property
    def staff_conversation(self) -> Conversation | None:
        if self.staff_chat is None:
            return None
        channel, account, rest = self.staff_chat.split(":", 2)
        chat, _, thread = rest.partition(":thread:")
        return Conversation(channel, account, chat, thread or None)

    def is_staff_chat(self, chat: Conversation) -> bool:
        """Its threads and reply chains count too."""
        return f"{chat.key}:".startswith(f"{self.staff_chat}:")
