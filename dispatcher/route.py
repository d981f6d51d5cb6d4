"""What a stored lane needs of the account that it sends through."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Sequence
from typing import Protocol

from ..hooks.channel import Channel, NotSent
from ..hooks.messages import Conversation
from .pacing import Pacer
from .pipeline import BudgetedStage
from .send_health import SendHealth


class Route(Protocol):
    @property
    def channel(self) -> Channel: ...

    @property
    def pacer(self) -> Pacer: ...

    @property
    def send_health(self) -> SendHealth: ...

    @property
    def streaming(self) -> bool: ...

    def stages(self) -> Sequence[BudgetedStage]:
        """The stages that every reply passes, ahead of its dispatcher's own."""
        ...

    async def ready(self) -> None:
        """Raises `NotSent` if this host may not send now."""

    async def is_blocked(self, sender_id: str) -> bool: ...

    def address(self, conversation: Conversation) -> Conversation:
        """The conversation under its chat's present id."""
        ...

    async def chat_moved(self, old_chat_id: str, new_chat_id: str) -> None: ...

    def spell_commands(self, text: str) -> str:
        """The host's own words, with each /command written as the channel's users type it."""
        ...

    def local_file(self, path: str, *, agent_id: str, is_trusted: bool) -> str:
        """The absolute path of a file that may be sent. Raises `Refused` for any other."""
        ...


@contextlib.asynccontextmanager
async def paced(
    route: Route, to: Conversation, seconds: float, turn: float | None = None
) -> AsyncGenerator[None]:
    """Around one request, which waits for its turn unless it has one, and may take `seconds`."""
    pacer, is_group = route.pacer, route.channel.is_group(to)
    if turn is None:
        turn = await pacer.wait_turn(pacer.chat_of(to), is_group)
    await route.ready()
    try:
        async with asyncio.timeout(seconds):
            yield
    except NotSent as error:
        if error.retry_after:
            pacer.pause(pacer.chat_of(to), is_group, error.retry_after)
        raise
    pacer.landed(pacer.chat_of(to), turn)
