"""One message being handled: who sent it, where it belongs, and the dispatcher for its replies."""

import asyncio
import contextlib
import logging
import re
from collections.abc import Callable, Generator
from functools import cached_property
from typing import TYPE_CHECKING, cast

from ...dispatcher import HumanDelay, Options, ReplyDispatcher
from ...dispatcher.outbox import Origin
from ...dispatcher.typing_indicator import TypingIndicator, show_typing
from ...hooks import events
from ...hooks.api import Invocation
from ...hooks.dispatch import PayloadLike
from ...hooks.messages import InboundMessage, ReplyPayload
from ...pairing import judge, person_of
from ..agent.approvals import BUTTON as APPROVAL_BUTTON
from ..config.schema import MAIN
from ..models.settings import ModelSettings
from ..sessions.keys import identity_of, session_key
from ..store.database import Written
from ..store.inbox import Job
from ..tasks import is_cancelled
from .contexts import runtime_identity
from .crashes import CRASHED, is_deadly

if TYPE_CHECKING:
    from ..account import Account
    from .duty import Duty
    from .queue import Queue

log = logging.getLogger("replylane.flow")

TIMED_OUT = "timed out"
TYPING_AFTER_SECONDS = 0.25
FAILED = "Something went wrong on my side. Please try again."
SET_ASIDE = "I could not process that message, and have set it aside for the bot's operator."

_COMMAND = re.compile(r"/(\w{1,32})(?:\s+(.*))?", re.DOTALL)


def notice(text: str) -> ReplyPayload:
    return ReplyPayload(text, is_error=True)


class Exchange:
    def __init__(self, queue: "Queue", account: "Account", job: Job) -> None:
        self.queue = queue
        self.host = host = queue.host
        self.account = account
        self.job = job
        self.run_id = str(job.id)
        self.person = person_of(job.message)
        self.trace = host.tracer.trace(job.id, job.message.conversation, job.message.sender.id)
        home, errand, settings = account.home(job.message.conversation), job.errand, host.config.settings
        agent_id = (errand and errand.agent_id) or host.config.agent_for(job.message.conversation, home)
        self.agent_id = agent_id if agent_id in settings.agents else MAIN
        self.agent = settings.agents.get(agent_id, settings.agent)
        self.identity = identity_of(self.person, settings.session)
        self.session_key = (errand and errand.session_key) or session_key(
            self.agent_id, home, job.message, settings.session
        )
        self.is_private = not job.message.is_group or settings.tools.private_in_groups
        self.model: ModelSettings | None = None
        """The model that is answering, for the response prefix."""
        self.may_stream = job.errand is None
        """Whether the chat sees the work in progress, or only a final reply."""
        self.postscript: str | None = None
        """A notice that follows the final reply."""
        self.error: str | None = None
        """Why its turn failed, if it did."""
        self.is_forgettable = False
        """It had nothing to say, so its turn need not stay in the history."""
        self.offered_to: events.PluginBinding | None = None
        """The chat's binding when the message passed intake."""
        self.has_waited = False
        self.duty: Duty | None = None
        self.stopped_because: str | None = None
        self.deadline: asyncio.Timeout | None = None
        chat, every = account.address(job.message.conversation), account.channel.typing_lasts * 0.6
        self._typing = TypingIndicator(lambda: show_typing(account, chat), every)
        self.is_concluded = False

    @property
    def message(self) -> InboundMessage:
        return self.job.message

    @property
    def command(self) -> str | None:
        """The name of the known command that this message is. Any other `/word` is text for the model."""
        if self.job.errand or not (match := _COMMAND.fullmatch(self.message.text.strip())):
            return None
        name = match[1].lower()
        return name if name in self.host.reserved_commands or name in self.host.plugins.commands else None

    @property
    def is_express(self) -> bool:
        """It stops or approves other work, so it must not wait behind that work."""
        is_approval = (self.message.button or "").startswith(f"{APPROVAL_BUTTON}:")
        return is_approval or (self.command in ("stop", "approve") and not self.message.is_edit)

    @property
    def is_urgent(self) -> bool:
        """Answered at intake, without waiting for a turn."""
        return self.message.button is not None or self.is_express

    @property
    def origin(self) -> Origin:
        message = self.message
        identity = runtime_identity(self) if self.host.pipeline.has_handlers else None
        ids = (self.job.id, self.session_key, self.run_id, message.message_id or None, message.sender.id)
        return Origin(*ids, identity=identity)

    @cached_property
    def abort_signal(self) -> asyncio.Event:
        return asyncio.Event()

    @cached_property
    def dispatcher(self) -> ReplyDispatcher:
        message, settings = self.message, self.account.config.settings
        options: Options = {"on_idle": self._typing.stop}
        if settings.response_prefix:
            options |= {
                "response_prefix": settings.response_prefix,
                "response_prefix_context": self._prefix_context,
            }
        if settings.human_delay.mode != "off":
            options["human_delay"] = cast(HumanDelay, settings.human_delay.model_dump())
        quotes = message.is_group and not self.job.errand and message.button is None
        lane, to = self.queue.lane(self.account), message.conversation
        dispatcher = ReplyDispatcher(
            lane, self.host.pipeline, to, options, self.origin, message.message_id if quotes else None
        )
        self.account.channel.prepare_dispatch(dispatcher, message)
        return dispatcher

    async def begin(self) -> bool:
        """Await it before running anything that could crash the host. False if the message is set aside."""
        if self.job.marked_from is not None:
            return True
        if is_deadly(self.job):
            log.error("message %d is set aside: %s", self.job.id, CRASHED)
            self.trace.note("queue", "", f"held: {CRASHED}")
            self.job.phase = "held"
            await self.conclude(notice(SET_ASIDE))
            return False
        await self.host.conversations.crashes.mark(self.job)
        return True

    @contextlib.contextmanager
    def never_stranded(self) -> Generator[None]:
        """Whatever goes wrong in the block, the message ends with a notice or is taken up again."""
        try:
            yield
        except (Exception, asyncio.CancelledError) as error:
            self.abort_signal.set()
            if is_cancelled():
                self.host.conversations.crashes.unmark(self.job)
                self.release()
                raise
            log.exception("message %d failed", self.job.id)
            self.trace.note("queue", "", f"failed ({type(error).__name__})")
            if self.is_concluded or self.job.errand:
                self.release()
                self.queue.start_again(self.job)
            else:
                self.conclude(notice(FAILED))

    async def lost_access(self) -> str | None:
        """Judge the sender anew, as if they had written now. Gives the reason if they are turned away."""
        account, errand = self.account, self.job.errand
        standing = (await self.host.store.pairing.standings([self.person])).get(self.person)
        chat_ids = account.chat_ids(account.address(self.message.conversation).chat_id)
        verdict = judge(account.config.settings, self.message, standing, chat_ids)
        # A schedule has its creator's rights as they are now. Nothing else gains any on the way.
        may_gain = errand is not None and errand.trigger != "user"
        self.job.is_owner = verdict.is_owner and (self.job.is_owner or may_gain)
        return None if verdict.allowed else verdict.reason

    def conclude(self, reply: PayloadLike | None, also: Callable[[], object] | None = None) -> Written:
        """The reply, whatever `also` writes, and the end of the message share one commit."""
        if self.is_concluded:  # by `/stop`, while a plugin was still thinking
            return self.host.store.db.run()
        with self.host.store.db.atomic():
            if also:
                also()
            if self.duty:
                self.duty.write()
            try:
                if reply is not None:
                    self.dispatcher.send_final_reply(reply)
                if self.postscript:
                    self.dispatcher.send_final_reply(notice(self.postscript))
            except Exception as error:  # a plugin's malformed reply, or a channel's `prepare_dispatch`
                log.exception("the reply to message %d cannot be queued", self.job.id)
                self.trace.note("reply", "final", f"failed ({type(error).__name__})")
                self.host.conversations.post(
                    self.message.conversation, notice("Something went wrong with my reply.")
                )
            written, self.is_concluded = self.queue.finish(self.job), True
        self.release()
        return written

    def drop(self, step: str, why: str) -> Written:
        self.trace.note(step, "", why)
        return self.conclude(None)

    def release(self) -> None:
        if "dispatcher" in vars(self):
            self.dispatcher.mark_complete()
        else:
            self._typing.stop()

    def stop(self, because: str) -> None:
        """End the running turn by bringing its deadline forward."""
        if self.stopped_because is None:
            self.stopped_because = because
            self.abort_signal.set()
            if self.deadline and not self.deadline.expired():
                self.deadline.reschedule(0)

    def stoppable(self) -> list["Exchange"]:
        """What this sender's `/stop` would end. Commands and reminders that wait are not what they mean."""
        intake, turns = self.queue.intake, self.queue.turns
        earlier = [
            each
            for each in (intake.running, *intake.waiting, *turns.waiting)
            if each and each.job.id < self.job.id
        ]
        found = [
            each
            for each in earlier
            if each.person == self.person and not (each.job.errand or each.command or each.is_urgent)
        ]
        if turns.running and (self.job.is_owner or turns.running.person == self.person):
            found.append(turns.running)
        return [each for each in found if not (each.stopped_because or each.is_concluded)]

    def show_typing(self) -> None:
        if self.account.channel.typing_lasts and not self.job.errand:
            self._typing.start(TYPING_AFTER_SECONDS)

    def invocation(self) -> Invocation:
        match = _COMMAND.fullmatch(self.message.text.strip())
        args = self.message.button.partition(":")[2] if self.message.button else (match and match[2]) or ""
        return Invocation(
            args, self.message, self.session_key, self.job.is_owner, self.is_private, self.identity
        )

    def _prefix_context(self) -> dict[str, str | None]:
        model = self.model or self.host.config.models.get(self.agent.model) or self.host.config.settings.model
        return {
            "model": model.name.rpartition("/")[2],
            "model_full": f"{model.provider}/{model.name}",
            "provider": model.provider,
            "thinking_level": str(model.thinking or model.extra_body.get("reasoning_effort") or "off"),
            "identity_name": self.agent.name,
        }
