"""Runs each conversation's turns, one at a time, within the host's limits on concurrency and time."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncGenerator, Callable, Sequence

from msgspec.structs import replace

from ...hooks.catalog import REPLY_DISPATCH
from ...hooks.language import _
from ...hooks.tracing import current_trace, note
from ..agent.request import Failure, TurnResult
from ..agent.state import TurnServices
from ..agent.turn import Turn
from ..cluster import Cluster
from ..config import ConfigSource
from ..config.resolved import TERMINAL
from ..models.health import Health
from ..runtime.tasks import KeyedSlots, LoopThrottle, is_cancelled
from .active import FAILED, ActiveMessage, notice
from .background import BackgroundHandler
from .claims import INTAKE_HOOKS, SEND_HOOKS, Claims
from .commands import Commands
from .control import QueueControl
from .conversations import Conversations, Queue
from .crashes import CrashWatch, crash_reason
from .extensions import ExtensionSource
from .gathering import collectable_now, is_incomplete, wait_for_rest
from .joining import can_join, queue_mode
from .outages import OutageWaits, may_pass, reason_to_give_up, tell_if_delayed

log = logging.getLogger("replylane.flow")

BRIEF_SECONDS = 0.001
ENDINGS_AT_ONCE = 20
SUPERSEDED = Failure("stopped", "started again, as the rest of the message came")
TOO_LONG = _("That took too long, so I stopped. Please try again, perhaps in smaller steps.")


class TurnRunner:
    def __init__(
        self,
        agent: TurnServices,
        config: ConfigSource,
        cluster: Cluster,
        conversations: Conversations,
        crashes: CrashWatch,
        claims: Claims,
        commands: Commands,
        extensions: ExtensionSource,
    ) -> None:
        self._agent = agent
        self._config = config
        self._cluster = cluster
        self._conversations = conversations
        self._crashes = crashes
        self._claims = claims
        self._commands = commands
        self._extensions = extensions
        self._outages = OutageWaits(agent.store.inbox, agent.healths.line)
        self._slots = KeyedSlots()
        self._endings = LoopThrottle(ENDINGS_AT_ONCE)

    def add(self, active: ActiveMessage) -> None:
        turns = active.queue.turns
        active.has_waited = turns.task is not None or active.item.phase != "intake"
        if active.item.phase == "intake":
            self._crashes.pass_intake(active.item)
        turns.waiting.append(active)
        active.mark_waiting()
        tell_if_delayed(active)
        if turns.running and self._is_incomplete(turns.running):
            turns.running.supersede()
        elif (
            turns.running
            and queue_mode(active, self._config()) == "interrupt"
            and can_join(turns.running, active)
        ):
            turns.running.stop("interrupted by a newer message")
        self._start(active.queue)

    def expect_album(self, queue: Queue) -> None:
        """Its items are still being gathered, which takes longer than many an answer."""
        if queue.turns.running and self._is_incomplete(queue.turns.running):
            queue.turns.running.supersede()

    def stop_session(self, session_key: str, session_id: str) -> None:
        """The session was deleted, so a turn that is running in it ends and writes nothing."""
        for queue in self._conversations.active.values():
            for active in queue.turns.begun:
                if active.session_key == session_key:
                    active.lose_session(session_id)

    def _start(self, queue: Queue) -> None:
        if queue.turns.task is None:
            queue.turns.task = self._conversations.tasks.spawn(self._work(queue), "turns")

    def _next(self, queue: Queue) -> ActiveMessage | None:
        if not self._conversations.is_working:
            return None
        return next((each for each in queue.turns.waiting if not queue.turns.parked or may_pass(each)), None)

    async def _work(self, queue: Queue) -> None:
        try:
            while active := self._next(queue):
                since = time.monotonic()
                async with self._room_for(active):
                    active.has_waited |= time.monotonic() - since > BRIEF_SECONDS
                    if self._next(queue) is active:
                        queue.turns.waiting.remove(active)
                        await self._run(active)
        finally:
            queue.turns.task = None
            queue.rest()

    @contextlib.asynccontextmanager
    async def _room_for(self, active: ActiveMessage) -> AsyncGenerator[None]:
        limits = self._config().settings.limits
        kind = active.item.background and active.item.background.kind
        of_kind = kind and self._extensions().turn_kinds[kind].max_concurrent
        async with (
            self._slots.hold(f"kind {kind}", of_kind)
            if of_kind
            else self._slots.hold(f"sender {kind} {active.person.key}", limits.sender_turns),
            self._cluster.exclusive(f"session {active.session_key}"),  # conversations may share a session
            self._slots.hold("turns", limits.turns),
            self._crashes.trial(active.item),
        ):
            yield

    async def _run(self, active: ActiveMessage) -> None:
        current_trace.set(active.trace)
        active.queue.turns.running = active
        added, background = self._extensions(), active.item.background
        for observer in added.observers:
            observer.turn_began(active)
        try:
            with self._crashes.never_stranded(active):
                if background:
                    await self._run_background(active, added.turn_kinds[background.kind].handler(active))
                else:
                    await self._run_message(active)
        finally:
            active.queue.turns.running = None
            for observer in added.observers:
                observer.turn_ended(active)

    async def _run_message(self, active: ActiveMessage) -> None:
        item = active.item
        if item.phase == "command":
            return await self._commands.answer(active)
        refusal = await active.recheck_access() if active.has_waited else None
        if refusal:
            active.drop("access", f"ignored: {refusal}")
            return
        binding = self._claims.binding_of(active)
        new_binding = binding if binding != active.offered_to and not item.has_steps else None
        if not (item.has_steps or item.starts or new_binding or active.stopped):
            await wait_for_rest(active)
            self._collect(active)
        reads_next = not (new_binding or active.command or self._agent.hooks.has(REPLY_DISPATCH))
        if not await self._crashes.begin(active, reads_next=reads_next):
            return
        if new_binding:
            await self._claims.find_session(active, *INTAKE_HOOKS, *SEND_HOOKS)
            await self._claims.offer_to_bound(active, new_binding)
            if active.is_concluded:
                return
        turn = self._turn_for(active)
        result = await self._answer(active, turn)
        if result.failure is SUPERSEDED:
            self._start_again(active, turn, result)
            return
        wants_cause_now = active.person.channel == TERMINAL
        if not result.waits_for or wants_cause_now:
            await self._endings.enter()
            await self._conclude(active, turn, result)
        elif reason := reason_to_give_up(active, result.waits_for):
            turn.tell_end(result)
            await self._outages.hold(active, reason)
        else:
            self._park(active, result.waits_for)

    def _start_again(self, active: ActiveMessage, turn: Turn, result: TurnResult) -> None:
        """Nothing of the turn is kept but the tokens that it spent."""
        if transcript := turn.finish(result):
            transcript.write()
        active.pause()
        self._crashes.unmark(active.item)
        active.queue.turns.waiting.appendleft(active)

    def _is_incomplete(self, active: ActiveMessage) -> bool:
        return is_incomplete(active, self._config(), self._agent.setup().models)

    def _park(self, active: ActiveMessage, healths: Sequence[Health]) -> None:
        if active.item.waiting_since is None:
            note("queue", "", "waiting for the model")
        self._crashes.unmark(active.item)
        self._outages.begin(active)
        active.queue.turns.parked = active
        for behind in active.queue.turns.waiting:
            tell_if_delayed(behind)
        resuming = self._resume_later(active, healths)
        active.queue.turns.parking = self._conversations.tasks.spawn(resuming, "waiting for a model")

    async def _resume_later(self, active: ActiveMessage, healths: Sequence[Health]) -> None:
        await self._outages.wait(active, healths)
        active.has_waited = True
        active.queue.turns.parked = active.queue.turns.parking = None
        active.queue.turns.waiting.appendleft(active)
        self._start(active.queue)

    def _collect(self, lead: ActiveMessage) -> None:
        followers = collectable_now(lead, self._config(), self._agent.setup().models)
        if followers and not lead.stopped:
            for _follower in followers:
                lead.queue.turns.waiting.popleft()
            lead.merge(followers)

    async def _run_background(self, active: ActiveMessage, handler: BackgroundHandler) -> None:
        background = handler.background
        if not await handler.begin():
            await active.drop(background.kind, "dropped: it is no longer wanted")
            return
        note(
            background.kind, background.id, f"not run: {active.stopped.reason}" if active.stopped else "began"
        )
        turn = self._turn_for(active)
        if self._crashes.is_deadly(active):
            # It is never set aside, since whoever waits for it must hear that it failed.
            failure = Failure("crashed", crash_reason(active.item))
            note("turn", "", failure.reason)
            result = TurnResult(failure=failure)
        else:
            await self._crashes.begin(active)
            result = await self._answer(active, turn)
        # A heartbeat does not wait, as the next one will do.
        is_worth_waiting = result.waits_for and active.request().trigger != "heartbeat"
        if is_worth_waiting and not reason_to_give_up(active, result.waits_for):
            self._park(active, result.waits_for)
            return
        if result.waits_for and result.failure:
            note("turn", "", result.failure.reason)
        await self._conclude(active, turn, await handler.decide(result), handler.write)
        await handler.report()

    def _turn_for(self, active: ActiveMessage) -> Turn:
        control = QueueControl(
            active, self._agent.store.inbox, self._crashes, self._config, self._is_incomplete
        )
        return Turn(self._agent, active.request(), active, control)

    async def _answer(self, active: ActiveMessage, turn: Turn) -> TurnResult:
        try:
            async with active.clock.limit(self._config().settings.limits.turn_seconds) as active.deadline:
                result = await self._attempt(active, turn)
                return TurnResult(failure=active.stopped) if active.stopped and result.waits_for else result
        except (Exception, asyncio.CancelledError) as error:
            if is_cancelled():
                raise
            if active.is_superseded and not active.stopped:
                note("turn", "", SUPERSEDED.reason)
                return TurnResult(failure=SUPERSEDED, is_forgettable=True)
            active.abort_signal.set()
            if not (active.deadline and active.deadline.expired()):
                log.exception("the turn for message %d failed", active.item.id)
                reply, failure = notice(FAILED), Failure("internal", f"failed ({type(error).__name__})")
            elif active.stopped:
                reply, failure = None, active.stopped
            else:
                reply, failure = notice(TOO_LONG), Failure("timed_out", "timed out")
            note("turn", "", failure.reason)
            return TurnResult(reply, failure)
        finally:
            active.deadline = None
            active.is_superseded = False

    async def _attempt(self, active: ActiveMessage, turn: Turn) -> TurnResult:
        has_waited = active.item.waiting_since is not None
        if active.stopped and active.has_begun:
            note("turn", "", active.stopped.reason)
            return TurnResult(failure=active.stopped, is_forgettable=True)
        active.show_typing()
        is_taken = active.stopped or (
            not (has_waited and active.item.has_steps) and await self._claims.offer_turn(active)
        )
        if is_taken:
            return TurnResult()
        if not active.command:
            return await turn.run()
        reply = await self._commands.reply_to(active)
        await self._claims.find_session(active, *SEND_HOOKS)  # the command may have started a new one
        return TurnResult(reply)

    async def _conclude(
        self, active: ActiveMessage, turn: Turn, result: TurnResult, *also: Callable[[], None]
    ) -> None:
        """The transcript, the reply and the end of the message share one commit."""
        if active.stopped and active.has_begun and not turn.is_open:
            await turn.open()  # to keep what its tools have done, and close the question that it asked
        transcript = turn.finish(result)
        if transcript and result.reply and not result.failure:
            active.dispatcher.origin = replace(active.dispatcher.origin, entry=transcript.start)
        postscript = notice(result.postscript) if result.postscript else None
        await active.conclude(
            result.reply, postscript, writes=(transcript.write, *also) if transcript else also
        )
        if transcript:
            transcript.announce()
