"""A regular turn in an owner's own session, which speaks only if something needs saying."""

import asyncio
import logging
import time
from datetime import datetime
from zoneinfo import ZoneInfo

from ....dispatcher.normalize import clean
from ....dispatcher.payloads import as_payload
from ....hooks import catalog, events
from ....hooks.dispatch import PayloadLike
from ....hooks.messages import Conversation, Sender
from ....pairing import PairingService
from ...agent.request import TurnResult
from ...agent.state import TurnState
from ...config import Config, ConfigSource
from ...inbound.accounts.routes import Routes
from ...inbound.active import ActiveMessage
from ...inbound.background import BackgroundHandler, background_item
from ...inbound.conversations import Conversations
from ...inbound.extensions import TurnObserver
from ...store import Store
from ...store.alerts import AlertTable
from ...store.inbox import BackgroundTurn
from .alerts import HEARTBEAT, HEARTBEAT_FAILS
from .idleness import Idleness
from .timing import shown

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


class Heartbeat(TurnObserver):
    def __init__(
        self,
        store: Store,
        config: ConfigSource,
        pairing: PairingService,
        routes: Routes,
        conversations: Conversations,
        idleness: Idleness,
    ) -> None:
        self._store = store
        self._config = config
        self._pairing = pairing
        self._routes = routes
        self._conversations = conversations
        self._idleness = idleness

    def turn_began(self, active: ActiveMessage) -> None:
        message = active.message
        is_owner_in_private = active.item.is_owner and not (message.is_group or active.item.background)
        if is_owner_in_private and self._config().settings.heartbeat.target == "last":
            self._store.state.set(SCOPE, "last", (message.conversation, message.sender.id))

    async def run(self) -> None:
        """Beats fall on multiples of the interval, so all hosts, and one that restarts, mean the same ones."""
        interval = self._config().settings.heartbeat.every_minutes * 60
        last = time.time() // interval
        while True:
            await asyncio.sleep(min(LOOK_SECONDS, interval - time.time() % interval))
            before, last = last, time.time() // interval
            if last > before and is_active(self._config(), time.time()):
                try:
                    await self._beat(last * interval)
                except Exception as error:
                    log.warning("a heartbeat was skipped: %s", str(error) or type(error).__name__)
                    self._store.alerts.open(HEARTBEAT, HEARTBEAT_FAILS)

    async def _beat(self, at: float) -> None:
        settings = self._config().settings
        to, owner = await self._target()
        item = background_item(
            self._store.ids.next(),
            self._routes.home(to).key,
            BackgroundTurn("heartbeat", "main", is_mute=settings.heartbeat.target == "none"),
            FRAME.format(now=shown(time.time(), settings.timezone), prompt=settings.heartbeat.prompt),
            run=f"{at:.3f}",
            to=to,
            sender=Sender(owner),
        )
        waiting = self._store.inbox.load(item.queue)
        await waiting
        if not self._store.inbox.backlog(waiting).items:
            [was_added] = await self._conversations.enqueue(item)
            if was_added:
                agent_id = self._routes.agent_for(self._config(), to, is_group=item.message.is_group)
                self._idleness.window_opened(agent_id)

    async def _target(self) -> tuple[Conversation, str]:
        """An owner's direct chat and id."""
        target = self._config().settings.heartbeat.target
        if target == "last":
            if last := await self._store.state.get(SCOPE, "last", tuple[Conversation, str]):
                return last
            raise LookupError('no owner has written since heartbeat.target became "last"')
        for owner in await self._pairing.owners():
            if target in ("owner", "none", owner.channel, f"{owner.channel}:{owner.account_id}"):
                return await self._routes.direct_chat(owner), owner.sender_id
        raise LookupError(f'heartbeat.target is "{target}", and there is no such owner')


async def heartbeat_context(turn: TurnState) -> object:
    request = turn.request
    if request.background is None or request.trigger != "heartbeat":
        return None
    event = events.HeartbeatPromptContributionEvent(
        session_key=request.session_key, agent_id=request.agent_id, heartbeat_name=request.background.id
    )
    return await turn.ask(catalog.HEARTBEAT_PROMPT_CONTRIBUTION, lambda: event)


class HeartbeatRun(BackgroundHandler):
    def __init__(self, config: ConfigSource, alerts: AlertTable, active: ActiveMessage) -> None:
        super().__init__(active)
        self._alerts = alerts
        self._config = config

    async def begin(self) -> bool:
        active = self.active
        refusal = await active.recheck_access()
        if refusal or not active.item.is_owner:
            log.warning("a heartbeat was skipped: %s is not an owner who has access", active.person.key)
            return False
        is_timely = is_active(self._config(), time.time()) and not active.queue.turns.waiting
        return is_timely or active.item.has_steps

    async def decide(self, result: TurnResult) -> TurnResult:
        if result.failure is None:
            self._alerts.close(HEARTBEAT)
        else:  # nobody asked, so no chat gets an apology
            log.warning("the heartbeat %d ended early: %s", self.active.item.id, result.failure.reason)
            if result.failure.kind not in ("stopped", "deleted", "capped"):
                self._alerts.open(HEARTBEAT, HEARTBEAT_FAILS)
        has_news = not result.failure and result.reply is not None and _has_news(result.reply)
        if has_news and self._config().settings.heartbeat.target != "none":
            return result
        self.active.trace.note("reply", "final", "skipped: heartbeat")
        return TurnResult(failure=result.failure, is_forgettable=not has_news)


def _has_news(reply: PayloadLike) -> bool:
    payload, skip, said_ok = clean(as_payload(reply))
    is_brief = len(payload.text or "") <= MAX_QUIET_CHARACTERS and not payload.media
    return not (skip or (said_ok and is_brief))
