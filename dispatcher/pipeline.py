"""What every payload passes on its way out: the before-deliver stages, then the send hooks."""

import time
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, Literal

from msgspec.structs import replace

from ..hooks import catalog, events
from ..hooks.budget import Budgeted, Expired, current_plugin, is_budget
from ..hooks.dispatch import Previews, ReplyInfo, StageSpec
from ..hooks.events.contexts import identity_fields
from ..hooks.health import Health
from ..hooks.isolation import isolate
from ..hooks.messages import Presentation, ReplyPayload
from ..hooks.registration import Registration
from ..hooks.runner import HookFailed, HookRunner
from ..hooks.tracing import note
from .normalize import clean
from .outbox import OutboundMessage, Speaker
from .payloads import as_payload
from .pieces import guard_labels, guard_verbatim
from .secrets import Secrets

MAX_REASON_CHARACTERS = 200

sending_plugins: ContextVar[tuple[str, ...]] = ContextVar("sending_plugins", default=())
"""While stages and send hooks run: the plugins whose own sends led to this payload."""


class Withheld(Exception):
    """A stage or a guard failed, so nobody has vouched for the payload."""

    def __init__(self, reason: str, cause: Exception) -> None:
        super().__init__(reason)
        self.cause = cause


class BudgetedStage:
    """A stage, checked and ready to run under its budget."""

    def __init__(self, spec: StageSpec, hooks: HookRunner, plugin_id: str | None) -> None:
        if not is_budget(spec.timeout_ms):
            raise ValueError(
                f"a stage's timeout_ms must be a positive, finite number, not {spec.timeout_ms!r}"
            )
        if spec.previews not in (None, "filter", "ignore"):
            raise ValueError(f'previews must be "filter" or "ignore", not {spec.previews!r}')
        if not callable(spec.run):
            raise TypeError("a stage must be a function of (payload, info)")
        self.name = spec.name
        self.health = Health()
        self.previews: Previews | None = spec.previews
        self.guarded = Budgeted(
            spec.run, f"stage {spec.name}", spec.timeout_ms, owner=hooks.budgets, plugin_id=plugin_id
        )

    async def apply(self, payload: ReplyPayload, info: ReplyInfo) -> ReplyPayload | None:
        began, outcome = time.perf_counter(), "interrupted"
        try:
            returned = await self.guarded.call(isolate(payload), info)
            result = returned if returned is None or returned is payload else as_payload(returned)
            if result and result.trusted_local_media and not _is_trusted_like(payload, result):
                result = replace(result, trusted_local_media=False)
            outcome = "cancelled" if result is None else "ok" if result == payload else "changed"
            self.health.worked()
            return result
        except Exception as error:
            self.health.failed(error)
            outcome = str(error) if isinstance(error, Expired) else f"failed ({type(error).__name__})"
            raise Withheld(f"stage {self.name} {outcome}", error) from error
        finally:
            ms = (time.perf_counter() - began) * 1000
            self.health.count(ms)
            if not info.is_preview or outcome not in ("ok", "changed"):
                note("before_deliver", self.name, outcome, ms)


def _is_trusted_like(before: ReplyPayload, after: ReplyPayload) -> bool:
    """A stage often takes a path from the model's text, so like a hook it cannot vouch for a file."""
    return before.trusted_local_media and before.media == after.media


def _name_of(handler: Registration) -> str:
    return f"{handler.hook.name} of {handler.plugin_id}"


def _filters_previews(handler: Registration) -> bool:
    return handler.previews == "filter"


class SendPipeline:
    def __init__(self, hooks: HookRunner, secrets: Secrets) -> None:
        self.secrets = secrets
        self.stage_budgets: Mapping[str, int | None] = {}
        """What the operator allows each plugin's stages, in ms."""
        self.channel_plugins: Mapping[str, str] = {}
        """The plugin of each channel that comes from one."""
        self.speaker: Speaker | None = None
        self._hooks = hooks

    def step(self, spec: StageSpec, plugin_id: str | None = None) -> BudgetedStage:
        return BudgetedStage(spec, self._hooks, plugin_id)

    def appended(self, spec: StageSpec, channel: str) -> BudgetedStage:
        """A stage for one dispatcher, from the running handler or else from the channel."""
        plugin_id = current_plugin.get() or self.channel_plugins.get(channel)
        budget = self.stage_budgets.get(plugin_id or "")
        return self.step(replace(spec, timeout_ms=budget) if budget else spec, plugin_id)

    @property
    def has_handlers(self) -> bool:
        """Whether any hook will be given a reply's `Origin`."""
        return bool(self._send_handlers()) or self._hooks.has(catalog.MESSAGE_SENT)

    def owed(self, stages: Sequence[BudgetedStage]) -> tuple[str, ...]:
        """What a raw row names, so that it is held if one of them is gone after a restart."""
        return (*(step.name for step in stages), *self.guards())

    def missing(self, owes: Sequence[str], stages: Sequence[BudgetedStage]) -> set[str]:
        """A hook that no longer fails closed is still there."""
        return set(owes) - {*(step.name for step in stages), *map(_name_of, self._send_handlers())}

    def guards(self) -> list[str]:
        """The send hooks that a stored payload may not go without."""
        return [_name_of(each) for each in self._send_handlers() if each.fail_closed]

    def preview_rule(self, stages: Sequence[BudgetedStage]) -> Literal["off", "filtered", "plain"]:
        choices = {each.previews for each in (*stages, *self._send_handlers())}
        return "off" if None in choices else "filtered" if "filter" in choices else "plain"

    async def clear(
        self,
        message: OutboundMessage,
        stages: Sequence[BudgetedStage],
        *,
        is_preview: bool = False,
        new_names: dict[str, str] | None = None,
    ) -> ReplyPayload | None:
        """The payload as it may be sent, or `None` if it was cancelled or emptied. Raises `Withheld`."""
        if not stages and not self._send_handlers():
            return message.payload
        sending_plugins.set(message.origin.plugins)
        check = _Check(self._hooks, self.secrets, message, stages, is_preview)
        payload = await check.run(message.payload)
        if payload and check.excused:  # nobody has vouched for what the others added
            payload = message.payload
        elif payload and message.verbatim:
            payload = await guard_verbatim(message, payload, check.run_text)
        elif payload and message.kind == "tool" and not message.is_notice:
            payload = await guard_labels(message, payload, partial(check.run_text, is_label=True), new_names)
        return payload and self.secrets.mask_payload(payload)

    def report(
        self,
        message: OutboundMessage,
        payload: ReplyPayload | None,
        *,
        error: str | None = None,
        message_ids: tuple[str, ...] = (),
    ) -> None:
        """`payload` is `None` if it has not passed the stages and send hooks."""
        if self._hooks.has(catalog.MESSAGE_SENT) and message.has_payload:
            event = events.MessageSentEvent(
                to=message.to.chat_id,
                content=(payload and payload.text) or "",
                success=error is None,
                error=error and self.secrets.mask(error),
                message_id=message_ids[-1] if message_ids else None,
                message_ids=message_ids,
            )
            token = sending_plugins.set(message.origin.plugins)
            self._hooks.emit(catalog.MESSAGE_SENT, event, _context(message))
            sending_plugins.reset(token)

    def _send_handlers(self) -> list[Registration]:
        hooks = self._hooks
        if not (hooks.has(catalog.REPLY_PAYLOAD_SENDING) or hooks.has(catalog.MESSAGE_SENDING)):
            return []
        return hooks.handlers(catalog.REPLY_PAYLOAD_SENDING) + hooks.handlers(catalog.MESSAGE_SENDING)


class _Check:
    """One message's way through the stages and the send hooks."""

    def __init__(
        self,
        hooks: HookRunner,
        secrets: Secrets,
        message: OutboundMessage,
        stages: Sequence[BudgetedStage],
        is_preview: bool,
    ) -> None:
        self.excused: list[Exception] = []
        """The failures that a notice has gone past. The other guards may still cancel it."""
        self._hooks = hooks
        self._secrets = secrets
        self._message = message
        self._stages = [step for step in stages if not is_preview or step.previews == "filter"]
        self._is_preview = is_preview
        self._where = _filters_previews if is_preview else None
        self._excuse = self.excused.append if message.is_notice else None

    async def run_text(self, text: str, *, is_label: bool = False) -> str | None:
        payload = await self.run(ReplyPayload(text, presentation=Presentation(plain=True)), is_label=is_label)
        return payload and payload.text

    async def run(self, given: ReplyPayload, *, is_label: bool = False) -> ReplyPayload | None:
        payload = given
        info = ReplyInfo(self._message.kind, self._is_preview, self._message.to, is_label)
        for step in self._stages:
            try:
                payload = payload and _shown(await step.apply(payload, info))
            except Withheld as withheld:
                if self._excuse is None:
                    raise
                self._excuse(withheld)
        try:
            payload = payload and _shown(await self._run_payload_hook(payload, is_label))
            return payload and _shown(await self._run_text_hook(payload, is_label))
        except HookFailed as failure:
            raise Withheld(str(failure), failure) from None

    async def _run_payload_hook(self, payload: ReplyPayload, is_label: bool) -> ReplyPayload | None:
        message = self._message
        if not self._hooks.has(catalog.REPLY_PAYLOAD_SENDING):
            return payload
        event = events.ReplyPayloadSendingEvent(
            payload=payload,
            kind=message.kind,
            channel=message.to.channel,
            session_key=message.origin.session_key,
            run_id=message.origin.run_id,
            usage_state=message.origin.usage,
            is_preview=self._is_preview,
            is_label=is_label,
        )
        result = await self._hooks.run(
            catalog.REPLY_PAYLOAD_SENDING,
            event,
            _context(message),
            where=self._where,
            on_refusal=self._excuse,
        )
        if result and result.cancel:
            self._note_reason(catalog.REPLY_PAYLOAD_SENDING.name, result.reason)
        return payload if result is None else None if result.cancel else result.payload or payload

    async def _run_text_hook(self, payload: ReplyPayload, is_label: bool) -> ReplyPayload | None:
        message = self._message
        if not self._hooks.has(catalog.MESSAGE_SENDING):
            return payload
        event = events.MessageSendingEvent(
            to=message.to.chat_id,
            content=payload.text or "",
            reply_to_id=payload.reply_to_id,
            thread_id=message.to.thread_id,
            metadata={"kind": message.kind, "media_urls": list(payload.media), "is_error": payload.is_error},
            is_preview=self._is_preview,
            is_label=is_label,
        )
        result = await self._hooks.run(
            catalog.MESSAGE_SENDING, event, _context(message), where=self._where, on_refusal=self._excuse
        )
        if result is None or not (result.cancel or result.content is not None):
            return payload
        if result.cancel:
            self._note_reason(catalog.MESSAGE_SENDING.name, result.cancel_reason)
            return None
        return replace(payload, text=result.content)

    def _note_reason(self, hook: str, reason: str | None) -> None:
        if reason:
            note("cancel_reason", hook, " ".join(self._secrets.mask(reason).split())[:MAX_REASON_CHARACTERS])


def _shown(payload: ReplyPayload | None) -> ReplyPayload | None:
    """What a plugin made is normalized too, so that it cannot put a control token on the wire."""
    cleaned = payload and clean(payload)
    return cleaned.payload if cleaned and not cleaned.skip else None


def _context(message: OutboundMessage) -> events.MessageContext:
    to, origin = message.to, message.origin
    known: dict[str, Any] = {
        "session_key": origin.session_key,
        "sender_id": origin.sender_id,
    } | identity_fields(origin.identity)
    place, channel_data = origin.inbound_data or (None, None)
    return events.MessageContext(
        **known,
        channel_id=to.channel,
        account_id=to.account_id,
        conversation_id=to.key,
        conversation=to,
        run_id=origin.run_id,
        message_id=origin.message_id,
        turn=events.TurnInfo(origin.run_id, origin.sequence, origin.sequence) if origin.run_id else None,
        channel_context=events.ChannelContext(
            origin.sender_id, to.chat_id, channel_data if place == to else None
        ),
    )
