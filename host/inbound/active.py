"""A message that this host is handling: who sent it, where it belongs, and the dispatcher for its replies."""

import asyncio
import logging
import re
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cache, cached_property, partial
from typing import cast

from msgspec.structs import replace

from ...dispatcher.lane import Delivery
from ...dispatcher.options import HumanDelay, Options
from ...dispatcher.outbox import Origin, OutboundMessage
from ...dispatcher.payloads import Notice, as_payload
from ...dispatcher.pipeline import SendPipeline
from ...dispatcher.reply_dispatcher import ReplyDispatcher
from ...dispatcher.typing_indicator import TypingIndicator, hide_typing, show_typing
from ...hooks.dispatch import PayloadLike
from ...hooks.events import PluginBinding, RuntimeIdentity, Trigger
from ...hooks.language import Text, _, closest_language
from ...hooks.messages import Attachment, InboundMessage, Quote, ReplyPayload
from ...pairing import GroupSettings, judge, person_of
from ..agent.approvals import BUTTON as APPROVAL_BUTTON
from ..agent.contexts import runtime_identity
from ..agent.request import Failure, TurnFailureKind, TurnRequest
from ..agent.sessions.keys import identity_of, session_key
from ..config import ConfigSource
from ..config.models import ModelSettings
from ..config.schema import MAIN, ResetSettings, SessionSettings
from ..models.health import Setbacks
from ..store import Store
from ..store.database import Written
from ..store.inbox import InboxItem
from ..store.tracer import MessageTrace
from .accounts.routes import AccountRoute
from .chatter import Chatter
from .clock import TurnClock
from .queue import ConversationQueue, SerialQueue
from .roles import with_roles
from .thoughts import joined
from .waiting_mark import WaitingMark

log = logging.getLogger("replylane.flow")

TYPING_AFTER_SECONDS = 0.25
GROUP_SILENCE_MINUTES = 6 * 60
ROLES_SECONDS = 600
SESSION_DELETED = "its session was deleted"
FAILED = _("Something went wrong on my side. Please try again.")
_COMMAND = re.compile(r"/(\w{1,32})(?:\s+(.*))?", re.DOTALL)


def notice(text: Text) -> ReplyPayload:
    """For the host's fixed words alone: no failing guard stops it."""
    return Notice(text, is_error=True)


@cache
def _after_long_silence() -> ResetSettings:
    return ResetSettings(mode="idle", idle_minutes=GROUP_SILENCE_MINUTES)


class ActiveMessage:
    """It is also its turn's `TurnChat`."""

    def __init__(
        self,
        item: InboxItem,
        queue: "ConversationQueue[ActiveMessage]",
        route: AccountRoute,
        trace: MessageTrace,
        trigger: Trigger,
        *,
        store: Store,
        pipeline: SendPipeline,
        config: ConfigSource,
        commands: Container[str],
    ) -> None:
        self.item = item
        self.queue = queue
        self.route = route
        self.trace = trace
        self.person = person_of(item.message)
        self.language = route.language_of(item.message.sender)
        self._trigger: Trigger = trigger
        self._store = store
        self._pipeline = pipeline
        self._config = config
        self._commands = commands
        self._dispatcher: ReplyDispatcher | None = None

        chat, background, settings = item.message.conversation, item.background, config().settings
        home = route.moves.home(chat)
        agent_id = (background and background.agent_id) or route.groups.agent_for(
            config(), chat, is_group=item.message.is_group
        )
        self.agent_id = agent_id if agent_id in settings.agents else MAIN
        self._agent = settings.agents.get(agent_id, settings.agent)
        self.session_key = (background and background.session_key) or session_key(
            self.agent_id, home, item.message, settings.session
        )
        self._typing = self._new_typing()
        self._mark: WaitingMark | None = None

        self.session_id: str | None = None
        self._sequence: int | None = None
        """Known once its turn has opened the session."""
        self._deleted_sessions: tuple[str, ...] = ()
        self._has_outside_text = False
        self.model: ModelSettings | None = None
        self.offered_to: PluginBinding | None = None
        """The chat's binding when the message passed intake."""
        self.has_waited = False
        self.came_in_crowd = False
        self.may_follow_talk = True
        """False once intake has found none, which saves its turn a query."""
        self.stopped: Failure | None = None
        self.clock = TurnClock(store.db)
        self.deadline: asyncio.Timeout | None = None
        self.is_concluded = False
        self.last_part = item.message
        """Of the messages that were merged into it."""
        self.is_asking_model = False
        self.is_superseded = False
        """Its turn is being given up, to start again with the rest of the sender's thought."""

    @property
    def message(self) -> InboundMessage:
        return self.item.message

    @property
    def rule(self) -> GroupSettings | None:
        """Its group's, as it is now."""
        return self.route.groups.rule(self.message.conversation) if self.message.is_group else None

    @property
    def is_staff(self) -> bool:
        return self.item.is_staff or self.item.is_owner

    @property
    def command(self) -> str | None:
        """The name of the known command that this message is. Any other `/word` is text for the model."""
        text = self.item.message.text
        match = None if self.item.background or "/" not in text else _COMMAND.fullmatch(text.strip())
        return match[1].lower() if match and match[1].lower() in self._commands else None

    @property
    def arguments(self) -> str:
        """What follows its command's or its button's name."""
        if self.message.button:
            return self.message.button.partition(":")[2]
        match = _COMMAND.fullmatch(self.message.text.strip())
        return (match and match[2]) or ""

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
    def intake(self) -> "SerialQueue[ActiveMessage]":
        return self.queue.express if self.is_express else self.queue.intake

    def request(self) -> TurnRequest:
        """The message and its sender's rights as they are now."""
        config, message = self._config(), self.message
        settings = config.settings
        rule = self.rule
        return TurnRequest(
            run_id=str(self.item.id),
            queue=self.queue.name,
            message=message,
            person=self.person,
            identity=identity_of(self.person, settings.session),
            agent_id=self.agent_id,
            agent=self._agent,
            session_key=self.session_key,
            reset=self._reset_rule(settings.session, rule),
            group_prompt=rule.prompt if rule else "",
            history_tokens=rule.history_tokens if rule else 0,
            workspace=config.workspace_of(self.agent_id),
            is_owner=self.item.is_owner,
            is_staff=self.is_staff,
            is_private=not message.is_group or settings.tools.private_in_groups,
            is_shared=message.is_group or settings.session.dm_scope == "main",
            is_resumed=self.item.has_steps,
            trigger=self._trigger,
            background=self.item.background,
        )

    def _reset_rule(self, session: SessionSettings, rule: GroupSettings | None) -> ResetSettings:
        chat = self.message.conversation
        kind = "thread" if chat.part else "group" if self.message.is_group else "direct"
        if chosen := self.route.settings.reset or session.reset_by_type.get(kind):
            return chosen
        if rule is None or "reset" in session.model_fields_set:
            return session.reset
        is_one_question = chat.chain_id or (
            rule.threads and chat.thread_id and self.route.channel.can_open_thread
        )
        return session.reset if is_one_question else _after_long_silence()

    @property
    def origin(self) -> Origin:
        data = self.message.channel_data
        return Origin(
            trace_id=self.item.id,
            session_key=self.session_key,
            run_id=str(self.item.id),
            message_id=self.message.message_id or None,
            sender_id=self.message.sender.id,
            identity=self._identity(),
            sequence=self._sequence if self._pipeline.has_handlers else None,
            inbound_data=(self.message.conversation, data) if data else None,
            language=self.language,
            agent_id=self.agent_id,
            has_outside_text=self._has_outside_text,
        )

    def note_outside_text(self) -> None:
        self._has_outside_text = True
        if dispatcher := self._dispatcher:
            dispatcher.origin = replace(dispatcher.origin, has_outside_text=True)

    def enter_session(self, session_id: str | None, sequence: int | None = None) -> None:
        self.session_id = session_id
        self._sequence = sequence
        if dispatcher := self._dispatcher:
            dispatcher.origin = replace(dispatcher.origin, identity=self._identity(), sequence=sequence)
        if sequence is not None and session_id in self._deleted_sessions:
            self.stop(SESSION_DELETED, "deleted")

    def lose_session(self, session_id: str) -> None:
        """Word of a deletion comes late, so the turn may be in the next session, or still opening either."""
        self._deleted_sessions += (session_id,)
        was_in_it = self.has_begun if self._sequence is None else self.session_id == session_id
        if was_in_it:
            self.stop(SESSION_DELETED, "deleted")

    @property
    def has_begun(self) -> bool:
        """Whether its turn got under way before a restart or an outage."""
        return self.item.has_steps or self.item.waiting_since is not None

    def _identity(self) -> RuntimeIdentity | None:
        return runtime_identity(self.request(), self.session_id) if self._pipeline.has_handlers else None

    @cached_property
    def abort_signal(self) -> asyncio.Event:
        return asyncio.Event()

    @cached_property
    def wake_signal(self) -> asyncio.Event:
        return asyncio.Event()

    @cached_property
    def setbacks(self) -> Setbacks:
        return Setbacks()

    @property
    def dispatcher(self) -> ReplyDispatcher:
        self._dispatcher = self._dispatcher or self._new_dispatcher()
        return self._dispatcher

    @property
    def shows_previews(self) -> bool:
        return self.route.streaming

    def _new_dispatcher(self) -> ReplyDispatcher:
        message, settings = self.message, self.route.settings
        options: Options = {"on_idle": self._typing.stop}
        if settings.response_prefix:
            options["response_prefix"] = settings.response_prefix
            options["response_prefix_context"] = self._prefix_context
        if settings.human_delay.mode != "off":
            options["human_delay"] = cast(HumanDelay, settings.human_delay.model_dump())
        to = self.item.as_it_stands.conversation
        is_beside = to.thread_id == self.item.as_written.conversation.thread_id
        quotes = message.is_group and is_beside and not self.item.background and message.button is None
        dispatcher = ReplyDispatcher(
            self.queue.lane(self.route),
            self._pipeline,
            to,
            options,
            self.origin,
            message.message_id if quotes else None,
        )
        self.route.channel.prepare_dispatch(dispatcher, message)
        return dispatcher

    def _new_typing(self) -> TypingIndicator:
        route = self.route
        to = route.address(self.message.conversation)
        hide = partial(hide_typing, route, to) if route.channel.can_stop_typing else None
        return TypingIndicator(partial(show_typing, route, to), route.channel.typing_lasts * 0.6, hide)

    def pause(self) -> None:
        """Take its preview and typing sign away, until `wake`."""
        self.release()
        self._dispatcher = None
        self._typing = self._new_typing()
        self.wake_signal.clear()

    def wake(self) -> None:
        """If it waits for a model, have it look again."""
        self.wake_signal.set()

    def tell_meanwhile(self, words: ReplyPayload) -> None:
        """It shares a commit with the item, which says that the chat was told."""
        message = OutboundMessage(
            self.message.conversation,
            as_payload(words, self.language),
            "block",
            replace(self.origin, run_id=None),
            is_notice=True,
        )
        with self._store.db.atomic():
            self._store.inbox.rewrite(self.item)
            self.queue.lane(self.route).submit(Delivery(message, trace=self.trace))

    def show_typing(self) -> None:
        if self.route.channel.typing_lasts and not self.item.background:
            self._typing.start(TYPING_AFTER_SECONDS)

    def mark_waiting(self) -> None:
        emoji = self.route.settings.waiting_reaction
        if (
            emoji
            and self.route.channel.can_react
            and not (self._mark or self.item.background or self.command)
        ):
            self._mark = WaitingMark(self.item, emoji, self._store.ids, lambda: self.queue.lane(self.route))

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        await self.route.opened()
        return await self.route.channel.download(attachment, max_bytes)

    async def recent_talk(self) -> list[InboundMessage]:
        return await Chatter(self.route, self._store).before(self.item) if self.may_follow_talk else []

    async def opening_post(self) -> Quote | None:
        return await Chatter(self.route, self._store).opening_post(self.item)

    async def recheck_access(self) -> str | None:
        """Judge the sender anew, as if they had written now. Gives the reason if they are turned away."""
        standing, language, _mark = (await self._store.pairing.profiles([self.person]))[self.person]
        if self.item.background:  # no platform gave it
            self.language = closest_language(language) or self.route.language
        message, rule = self.message, self.rule
        if self.item.background and not message.sender.role_ids:
            # An outage of the platform must not pass for a lost role.
            patience = ROLES_SECONDS if rule is None or rule.roles else 0
            message = await with_roles(self.route, message, rule, patience)
        verdict = judge(self.route.settings, message, standing, rule)
        # What the clock starts has its creator's rights as they are now. Nothing else gains any on the way.
        may_gain = self._trigger != "user"
        self.item.is_owner = verdict.is_owner and (self.item.is_owner or may_gain)
        self.item.is_staff = verdict.is_staff and (self.item.is_staff or may_gain)
        return None if verdict.allowed else verdict.reason

    def stop(self, because: str, kind: TurnFailureKind = "stopped") -> None:
        """End the running turn by bringing its deadline forward."""
        if self.stopped is None:
            self.stopped = Failure(kind, because)
            self.abort_signal.set()
            self.wake()
            if self.deadline and not self.deadline.expired():
                self.deadline.reschedule(0)

    @property
    def may_start_again(self) -> bool:
        """Whether its turn has shown nothing and run nothing, here or before a restart."""
        item, dispatcher = self.item, self._dispatcher
        if dispatcher and (
            any(dispatcher.get_queued_counts().values()) or (self.shows_previews and dispatcher.has_streamed)
        ):
            return False
        earlier_starts = item.starts - (item.marked_from is not None)
        return not (self.stopped or item.has_steps or earlier_starts)

    def supersede(self) -> None:
        """Only a model call is cut short. Before one, the call itself looks for the rest."""
        if self.is_asking_model and self.deadline and not self.deadline.expired():
            self.is_superseded = True
            self.deadline.reschedule(0)

    def merge(self, followers: "Sequence[ActiveMessage]") -> None:
        """Make several messages one, in the store too, so that a restart finds them as one."""
        self.item.message = joined(self.message, [each.message for each in (self, *followers)])
        self.last_part = (self, *followers)[-1].last_part
        with self._store.db.atomic():
            self._store.inbox.rewrite(self.item)
            for follower in followers:
                follower.drop("queue", f"merged into {self.item.id}")

    def conclude(
        self,
        *replies: PayloadLike | None,
        writes: Iterable[Callable[[], object]] = (),
        held_because: str | None = None,
    ) -> Written:
        """The replies, whatever `writes` write, and the end of the message share one commit."""
        if self.is_concluded:  # by `/stop`, while a plugin was still thinking
            return self._store.db.run()
        with self._store.db.atomic():
            for write in writes:
                write()
            self._send(replies)
            if self._mark:
                self._mark.remove()
            written = self.queue.finish(self.item, held_because)
            self.is_concluded = True
        self.release()
        return written

    def drop(self, step: str, why: str) -> Written:
        self.trace.note(step, "", why)
        return self.conclude()

    def release(self) -> None:
        if self._dispatcher:
            self._dispatcher.mark_complete()
        else:
            self._typing.stop()

    def _send(self, replies: Iterable[PayloadLike | None]) -> None:
        try:
            for reply in replies:
                if reply is None:
                    continue
                if self.route.channel.command_prefix == "/" or isinstance(reply, Notice):
                    self.dispatcher.send_final_reply(reply)
                else:
                    spelled = as_payload(reply, self.language, self.route.spell_commands)
                    self.dispatcher.send_final_reply(spelled)
        except Exception as error:  # a plugin's malformed reply, or a channel's `prepare_dispatch`
            log.exception("the reply to message %d cannot be queued", self.item.id)
            self.trace.note("reply", "final", f"failed ({type(error).__name__})")
            apology = ReplyPayload(_("Something went wrong with my reply."), is_error=True)
            message = OutboundMessage(
                self.message.conversation,
                as_payload(apology, self.language),
                origin=Origin(self.item.id, language=self.language),
                is_notice=True,
            )
            self.queue.lane(self.route).submit(Delivery(message, trace=self.trace))

    def _prefix_context(self) -> dict[str, str | None]:
        config = self._config()
        model = self.model or config.models.get(self._agent.model) or config.settings.model
        return {
            "model": model.name.rpartition("/")[2],
            "model_full": f"{model.provider}/{model.name}",
            "provider": model.provider,
            "thinking_level": str(model.thinking or model.extra_body.get("reasoning_effort") or "off"),
            "identity_name": self._agent.name,
        }
