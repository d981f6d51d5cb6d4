"""The work around an errand's turn: whether it may still run, and what follows from its end."""

import time
from typing import TYPE_CHECKING

from ...dispatcher.payloads import as_payload
from ...dispatcher.visible import visible_text
from ...hooks.dispatch import PayloadLike
from ...hooks.messages import Conversation, InboundMessage, Sender
from ..store.inbox import Job
from ..store.schedules import ChatType
from .errand import Errand

if TYPE_CHECKING:
    from ..host import Host
    from .exchange import Exchange


def errand_job(
    host: "Host",
    errand: Errand,
    text: str,
    *,
    run: str,
    to: Conversation,
    sender: Sender,
    chat_type: ChatType = "direct",
) -> Job:
    """A job for the chat's queue. `run` names this one run, which the inbox then takes only once."""
    account = host.accounts.get(to.channel, to.account_id)
    message = InboundMessage(to, sender, "", f"{errand.kind}:{errand.id}:{run}", text, time.time(), chat_type)
    queue = (account.home(to) if account else to).key
    return Job(host.store.ids.next(), queue, message, errand=errand, phase="turn")


def text_of(reply: PayloadLike | None) -> str:
    """What a reader would see of it."""
    return "" if reply is None else visible_text(as_payload(reply).text or "").text.strip()


class Duty:
    """After a restart, `begin` is called again. The other three are called once, in order."""

    def __init__(self, exchange: "Exchange", errand: Errand) -> None:
        self.exchange = exchange
        self.host = exchange.host
        self.errand = errand

    async def begin(self) -> bool:
        """False drops the errand unheard. After `exchange.stop`, it ends as usual but has no turn."""
        raise NotImplementedError

    async def decide(self, reply: PayloadLike | None) -> PayloadLike | None:
        """The turn is over, and `exchange.error` says how. Gives what the chat is sent."""
        raise NotImplementedError

    def write(self) -> None:
        """What it writes shares a commit with the transcript, the reply and the errand's end."""

    async def report(self) -> None:
        """That commit is on disk."""
