"""Knows which models are down, finds out when they are back, and lets what waited for them go on by degrees."""

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Generator, Iterator, Sequence
from functools import partial

from ...hooks.language import Text, _, join
from ...hooks.models import ChatMessage, FailureKind, ModelError, ModelRequest
from ..runtime.tasks import Tasks
from ..store import Store
from .catalog import Model, Models

log = logging.getLogger("replylane.models")

TRANSCRIPTION = "voice transcription"
"""The name of that service's health. A model's is its id."""
ALERT_PREFIX = "model:"
ALERT_AFTER_SECONDS = 60
FIRST_PROBE_SECONDS = 0.5
LONGEST_PROBE_SECONDS = 15
LONGEST_RETRY_AFTER_SECONDS = 3600
TICK_SECONDS = 0.5
HANG_SECONDS = 10
OWN_TRIES = 5
"""After so many failures a message no longer serves as the probe, since the fault may lie with it."""
TEST_PROMPT = "Reply with OK."

TROUBLES: dict[FailureKind, Text] = {
    "auth": _("refuses its key"),
    "quota": _("is out of credit"),
    "rate_limit": _("is over its rate limit"),
    "unavailable": _("cannot be reached"),
    "broken_stream": _("breaks its answers off"),
}
"""The failures that pass, by themselves or with the owner's help. The others lie with the request."""
_REMEDIES: dict[FailureKind, Text] = {"auth": _("Check its api_key."), "quota": _("Top its account up.")}


class Setbacks:
    """How one message has fared with the models."""

    def __init__(self) -> None:
        self.failures = 0
        self.outages: defaultdict[str, int] = defaultdict(int)
        """By model: how often it failed this message while it was taken to be up."""

    @property
    def repeats(self) -> int:
        """How often a model has come back, only to fail this message again."""
        return max(self.outages.values(), default=1) - 1


class Waiter:
    """A message that any one of these models could answer."""

    def __init__(self, healths: "Sequence[Health]", setbacks: Setbacks, wake: Callable[[], object]) -> None:
        self.healths = healths
        self.setbacks = setbacks
        self.wake = wake


class WaitingLine:
    """Each answer lets two more waiters go, so a backlog doubles its pace for as long as the model keeps up."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._blocked: dict[Waiter, None] = {}
        self._ready: dict[Waiter, None] = {}
        self._trickle: asyncio.Task[None] | None = None

    def add(self, waiter: Waiter) -> None:
        self._blocked[waiter] = None
        if any(health.failure is None for health in waiter.healths):
            self.unblock([waiter])
        for health in waiter.healths:
            health.notice_waiter(waiter)

    def remove(self, waiter: Waiter) -> None:
        self._blocked.pop(waiter, None)
        self._ready.pop(waiter, None)

    def waiting_for(self, health: "Health | None" = None) -> list[Waiter]:
        return [each for each in (*self._ready, *self._blocked) if health is None or health in each.healths]

    def unblock(self, waiters: Sequence[Waiter]) -> None:
        for waiter in waiters:
            self._blocked.pop(waiter, None)
            self._ready[waiter] = None
        if self._ready and self._trickle is None:
            self._trickle = self._tasks.spawn(self._keep_releasing(), "resuming after an outage")

    def block(self, health: "Health") -> None:
        for waiter in self.waiting_for(health):
            if all(each.failure for each in waiter.healths):
                self._ready.pop(waiter, None)
                self._blocked[waiter] = None

    def release(self, count: int) -> None:
        for _place in range(min(count, len(self._ready))):
            self.wake(next(iter(self._ready)))

    def wake(self, waiter: Waiter) -> None:
        self.remove(waiter)
        waiter.wake()

    async def _keep_releasing(self) -> None:
        """Those that went may be slow, or never reach the model."""
        try:
            while self._ready:
                await asyncio.sleep(TICK_SECONDS)
                self.release(1)
        finally:
            self._trickle = None


class Health:
    """One model's state, shared by all turns. While it is down, it takes only probes, one at a time."""

    def __init__(self, name: str, store: Store, tasks: Tasks, line: WaitingLine) -> None:
        self.last_error: tuple[str, str] | None = None
        """The kind and the provider's words, if the latest call failed. A refusal is no outage, but shows here."""
        self.name = name
        self.failure: FailureKind | None = None
        self.since: float | None = None
        """When it went down."""
        self.test: Callable[[], Awaitable[object]] | None = None
        """A request of the host's own, for a probe that no message can make."""
        self.has_alert = False
        self._alerts = store.alerts
        self._tasks = tasks
        self._line = line
        self._watcher: asyncio.Task[None] | None = None
        self._test_run: asyncio.Task[None] | None = None
        self._pause = FIRST_PROBE_SECONDS
        self._probe_at = 0.0
        self._wants_probe = False
        self._is_probing = False
        self._hangs = False
        self._has_one_witness = False

    @property
    def takes_calls(self) -> bool:
        return self.failure is None or self._wants_probe

    @property
    def trouble(self) -> Text:
        subject = (
            _("Voice transcription")
            if self.name == TRANSCRIPTION
            else _('The model "{name}"', name=self.name)
        )
        return _(
            "{subject} {predicate}.",
            subject=subject,
            predicate=TROUBLES[self.failure] if self.failure else _("works"),
        )

    @contextlib.contextmanager
    def call(self, setbacks: Setbacks) -> Generator[None]:
        """Around a call and its retries, begun while it `takes_calls`."""
        is_probe, began = self.failure is not None, time.monotonic()
        if is_probe:
            self._wants_probe = False
            self._is_probing = True
        try:
            yield
        except ModelError as error:
            if error.kind in TROUBLES:
                setbacks.failures += 1
                setbacks.outages[self.name] += not is_probe
                self._hangs = time.monotonic() - began > HANG_SECONDS
                self._failed(error)
            else:
                self._answered(is_probe=is_probe)
            raise
        else:
            self._answered(is_probe=is_probe)
        finally:
            if is_probe:
                self._is_probing = False

    def notice_waiter(self, waiter: Waiter) -> None:
        """One message that the model chokes on must not keep the next one waiting."""
        if self.failure and self._has_one_witness and not (waiter.setbacks.failures or self._is_probing):
            self._has_one_witness = False
            self._probe()

    def probe_now(self) -> None:
        """The config has changed, so what went before proves nothing."""
        if self._test_run:
            self._test_run.cancel()
        if self.failure:
            self._wants_probe = True
            self._hangs = False
            self._pause = FIRST_PROBE_SECONDS
            self._probe_at = time.monotonic() + FIRST_PROBE_SECONDS  # if no message has come by then
            for waiter in self._line.waiting_for(self)[:1]:
                self._line.wake(waiter)

    def clear(self) -> None:
        self.failure = None
        self.since = None
        self._wants_probe = False
        if self.has_alert:
            self.has_alert = False
            self._alerts.close(ALERT_PREFIX + self.name)

    def _answered(self, *, is_probe: bool) -> None:
        if self.failure is None:
            self._pause = FIRST_PROBE_SECONDS
        elif is_probe:
            log.info("%s works again", self.name)
            self._line.unblock(self._line.waiting_for(self))
        else:
            return  # the call began before the outage
        self.clear()
        self._line.release(2)

    def _failed(self, error: ModelError) -> None:
        is_new, now = self.failure is None, time.monotonic()
        is_news = error.kind != self.failure
        self.failure = error.kind
        self._has_one_witness = (is_new or self._has_one_witness) and not error.retry_after
        if is_new:
            log.warning("%s Messages go to a fallback, or wait.", self.trouble)
            self.since = time.time()
            self._pause = FIRST_PROBE_SECONDS if error.kind != "rate_limit" else self._pause
            self._probe_at = now + self._pause
            self._line.block(self)
        if error.retry_after:
            self._probe_at = max(self._probe_at, now + min(error.retry_after, LONGEST_RETRY_AFTER_SECONDS))
        if is_news and error.kind in _REMEDIES:
            self._alert()
        self._watcher = self._watcher or self._tasks.spawn(self._watch(), f"probing {self.name}")

    async def _watch(self) -> None:
        try:
            while self.since is not None:
                if time.time() - self.since >= ALERT_AFTER_SECONDS and not self.has_alert:
                    self._alert()
                if time.monotonic() >= self._probe_at and not self._is_probing:
                    self._probe()
                left = self._probe_at - time.monotonic()
                await asyncio.sleep(left if 0 < left < TICK_SECONDS else TICK_SECONDS)
        finally:
            self._watcher = None

    def _probe(self) -> None:
        """A waiting message is the truest probe. A call that hangs would hold up its chat's commands, though."""
        self._pause = min(self._pause * 2, LONGEST_PROBE_SECONDS)
        self._probe_at = time.monotonic() + self._pause
        waiter = min(self._line.waiting_for(self), key=lambda each: each.setbacks.failures, default=None)
        if self.test and (waiter is None or waiter.setbacks.failures >= OWN_TRIES or self._hangs):
            self._wants_probe = False
            self._test_run = self._tasks.spawn(self._run_test(self.test), f"testing {self.name}")
        else:
            self._wants_probe = True
            if waiter:
                self._line.wake(waiter)

    async def _run_test(self, test: Callable[[], Awaitable[object]]) -> None:
        with contextlib.suppress(ModelError), self.call(Setbacks()):
            await test()

    def _alert(self) -> None:
        assert self.failure
        remedy = _REMEDIES.get(self.failure, _("It is being tried again."))
        text = join(" ", [self.trouble, remedy, _("Until it answers, messages go to a fallback or wait.")])
        self.has_alert = True
        self._alerts.open(ALERT_PREFIX + self.name, text)


class Healths:
    """The health of each model on this host. It outlasts reloads."""

    def __init__(self, store: Store, tasks: Tasks) -> None:
        self.line = WaitingLine(tasks)
        self._store = store
        self._tasks = tasks
        self._by_name: dict[str, Health] = {}

    def __iter__(self) -> Iterator[Health]:
        return iter(self._by_name.values())

    def of(self, name: str) -> Health:
        if name not in self._by_name:
            self._by_name[name] = Health(name, self._store, self._tasks, self.line)
        return self._by_name[name]

    async def recall_alerts(self) -> None:
        """An earlier run may have left some open. Each closes with its model's next answer."""
        for cause in await self._store.alerts.current():
            if cause.startswith(ALERT_PREFIX):
                self.of(cause.removeprefix(ALERT_PREFIX)).has_alert = True

    def adopt(self, models: Models) -> None:
        """At the start and on each reload. Whatever waits has another look, since it may have a new model."""
        names = [*models.by_id, *([TRANSCRIPTION] if models.can_transcribe else [])]
        for name in self._by_name.keys() - names:
            self._by_name.pop(name).clear()
        self.line.unblock(self.line.waiting_for())
        for name in names:
            health, model = self.of(name), models.by_id.get(name)
            health.test = partial(self._test, model) if model else None
            health.probe_now()
        self.line.release(1)

    async def _test(self, model: Model) -> None:
        request = ModelRequest(model.settings.name, "", (ChatMessage("user", TEST_PROMPT),))
        try:
            async with asyncio.timeout(model.settings.idle_seconds):
                reply = await model.provider.complete(request, lambda text: None)
        except TimeoutError:
            raise ModelError("unavailable", "the test request timed out") from None
        except ModelError:
            raise
        except Exception as error:  # a plugin's provider
            raise ModelError("rejected", type(error).__name__) from None
        if reply.usage:
            self._store.usage.add("probe", request.model, reply.usage)
