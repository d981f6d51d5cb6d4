"""A regular turn in an owner's own session, which speaks only if something needs saying."""

import asyncio
import logging
import time
from datetime import datetime
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from ...dispatcher.normalize import clean
from ...dispatcher.payloads import as_payload
from ...hooks.dispatch import PayloadLike
from ...hooks.messages import Conversation, Sender
from ..config import Config
from ..flow.duty import Duty, errand_job
from ..flow.errand import Errand
from .timing import shown

if TYPE_CHECKING:
    from ..flow.exchange import Exchange
    from ..host import Host

log = logging.getLogger("replylane.schedules")

SCOPE = "heartbeat"
LOOK_SECONDS = 30  # a sleep does not notice that the clock was set, or the machine suspended
MAX_QUIET_CHARACTERS = 300
FRAME = (
    "[Heartbeat, {now}. The user did not write this. If nothing needs their attention, "
    "answer HEARTBEAT_OK; any other answer is sent to them.]\n\n{prompt}"
)


def is_active(config: Config, now: float) -> bool:
    settings = config.settings.heartbeat
    start, _, end = (settings.active_hours or "00:00-24:00").partition("-")
    clock = f"{datetime.fromtimestamp(now, ZoneInfo(config.settings.timezone)):%H:%M}"
    passes_midnight = end < start
    is_within = (clock >= start or clock < end) if passes_midnight else start <= clock < end
    return bool(settings.every_minutes) and is_within


def note_last_chat(exchange: "Exchange") -> None:
    message, host = exchange.message, exchange.host
    if host.config.settings.heartbeat.target == "last" and exchange.job.is_owner and not message.is_group:
        host.store.state.set(SCOPE, "last", (message.conversation, message.sender.id))


async def beat_regularly(host: "Host") -> None:
    """Beats fall on multiples of the interval, so all hosts, and one that restarts, mean the same ones."""
    interval = host.config.settings.heartbeat.every_minutes * 60
    last = time.time() // interval
    while True:
        await asyncio.sleep(min(LOOK_SECONDS, interval - time.time() % interval))
        last, before = time.time() // interval, last
        if last > before and is_active(host.config, time.time()):
            try:
                await _beat(host, last * interval)
            except Exception as error:
                log.warning("a heartbeat was skipped: %s", str(error) or type(error).__name__)


async def _beat(host: "Host", at: float) -> None:
    settings = host.config.settings
    to, owner = await _route(host)
    text = FRAME.format(now=shown(time.time(), settings.timezone), prompt=settings.heartbeat.prompt)
    errand = Errand("heartbeat", "main", is_mute=settings.heartbeat.target == "none")
    job = errand_job(host, errand, text, run=f"{at:.3f}", to=to, sender=Sender(owner))
    await (waiting := host.store.inbox.load(job.queue))
    if not host.store.inbox.backlog(waiting).jobs and (await host.conversations.enqueue(job))[0]:
        host.scheduler.idleness.window_opened(host.config.agent_for(to))


async def _route(host: "Host") -> tuple[Conversation, str]:
    """An owner's direct chat and id."""
    target = host.config.settings.heartbeat.target
    if target == "last":
        if last := await host.store.state.get(SCOPE, "last", tuple[Conversation, str]):
            return last
        raise LookupError('no owner has written since heartbeat.target became "last"')
    for owner in await host.pairing.owners():
        if target in ("owner", "none", owner.channel, f"{owner.channel}:{owner.account_id}"):
            return await host.accounts.direct_chat(owner), owner.sender_id
    raise LookupError(f'heartbeat.target is "{target}", and there is no such owner')


class HeartbeatRun(Duty):
    async def begin(self) -> bool:
        exchange = self.exchange
        if await exchange.lost_access() or not exchange.job.is_owner:
            log.warning("a heartbeat was skipped: %s is not an owner who has access", exchange.person.key)
            return False
        is_timely = is_active(self.host.config, time.time()) and not exchange.queue.turns.waiting
        return is_timely or exchange.job.has_steps

    async def decide(self, reply: PayloadLike | None) -> PayloadLike | None:
        exchange = self.exchange
        if exchange.error:  # nobody asked, so nobody is told
            log.warning("the heartbeat %s ended early: %s", exchange.run_id, exchange.error)
            reply = None
        elif reply is not None:
            shown, skip, is_ok = clean(as_payload(reply))
            if skip or (is_ok and len(shown.text or "") <= MAX_QUIET_CHARACTERS and not shown.media):
                reply = None
        exchange.is_forgettable = reply is None
        if reply is None or self.host.config.settings.heartbeat.target == "none":
            exchange.postscript = None
            exchange.trace.note("reply", "final", "skipped: heartbeat")
            return None
        return reply
