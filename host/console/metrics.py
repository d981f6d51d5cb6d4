"""Prometheus metrics, read at each scrape from counts that the host keeps anyway."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ..admin.status import Queues, read_queues
from ..admin.view import HostView
from ..store import StoreError
from ..store.alerts import Alert
from ..store.usage import DailyUsage

STORE_SECONDS = 2

Samples = Iterable[tuple[Sequence[str], float]]
Stored = tuple[Queues, list[DailyUsage], dict[str, Alert]]


async def scrape(host: HostView) -> bytes:
    """While the store is away, its figures are left out and the others still come."""
    stored = None
    if not host.monitor.is_store_away:
        with contextlib.suppress(TimeoutError, StoreError):
            async with asyncio.timeout(STORE_SECONDS):
                stored = await asyncio.gather(
                    read_queues(host.store), host.store.usage.daily(1), host.store.alerts.current()
                )
    return generate_latest(_HostCollector(host, stored))


def _family(name: str, help: str, labels: str, samples: Samples) -> Metric:
    """Samples with the same labels add up, since Prometheus refuses a series that comes twice."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"replylane_{name}", help, labels=labels.split())
    sums = defaultdict[Sequence[str], float](float)
    for values, number in samples:
        sums[tuple(values)] += number
    for values, number in sums.items():
        family.add_metric(values, number)
    return family


def _single(name: str, help: str, value: float) -> Metric:
    return _family(name, help, "", [((), value)])


class _HostCollector(Collector):
    def __init__(self, host: HostView, stored: Stored | None) -> None:
        self._host = host
        self._stored = stored

    def collect(self) -> Iterator[Metric]:
        yield from ProcessCollector(registry=None).collect()
        yield from self._of_host()
        yield from self._of_steps()
        yield _single("store_up", "Whether the store answered this scrape.", self._stored is not None)
        if self._stored:
            yield from self._of_store(*self._stored)

    def _of_host(self) -> Iterator[Metric]:
        status = self._host.monitor.status()
        yield _family("info", "The running version.", "version", [([status.version], 1)])
        yield _single("ready", "Whether /readyz answers 200.", not self._host.monitor.obstacles())
        yield _single("reload_failed", "Whether the last reload was refused.", bool(status.reload_error))
        yield _single("conversations_active", "Conversations with work on this host.", status.conversations)
        yield _single("turns_running", "Turns under way on this host.", status.turns)
        health = [([each.key, each.health], 1) for each in status.accounts]
        states = "starting, ok, standby, cannot_send, trouble, failed or ended"
        yield _family("account_health", f"1 for an account's health: {states}.", "account health", health)
        heard = [([each.key], each.last_heard) for each in status.accounts if each.last_heard]
        yield _family("account_heard_timestamp_seconds", "The last finished poll.", "account", heard)
        received = [([each.key], each.received) for each in status.accounts]
        yield _family("messages_received_total", "Messages taken in, admitted or not.", "account", received)
        models = [([each.name, each.health], 1) for each in status.models]
        states = "ok, auth, quota, rate_limit, unavailable or broken_stream"
        yield _family("model_health", f"1 for a model's health: {states}.", "model health", models)
        waiting = [([each.name], each.waiting) for each in status.models]
        yield _family("model_waiting", "Conversations that wait for a model.", "model", waiting)

    def _of_steps(self) -> Iterator[Metric]:
        tracer = self._host.tracer
        counts = [((step, word.rstrip(":;,")), n) for (step, word), n in tracer.totals.items()]
        yield _family("steps_total", "Steps on messages' ways, by how they ended.", "step outcome", counts)
        seconds = [((step, word.rstrip(":;,")), ms / 1000) for (step, word), ms in tracer.total_ms.items()]
        yield _family("step_seconds_total", "Time spent in those steps.", "step outcome", seconds)
        handlers = [((each.plugin_id, each.hook.name), each) for each in self._host.plugins.handlers]
        calls = [(key, each.health.calls) for key, each in handlers]
        yield _family(
            "hook_calls_total", "Calls of hook handlers since the last reload.", "plugin hook", calls
        )
        failures = [(key, each.health.failures) for key, each in handlers]
        yield _family("hook_failures_total", "Calls that failed or timed out.", "plugin hook", failures)
        spent = [(key, each.health.total_ms / 1000) for key, each in handlers]
        yield _family("hook_seconds_total", "Time spent in hook handlers.", "plugin hook", spent)

    def _of_store(
        self, queues: Queues, usage: list[DailyUsage], alerts: dict[str, Alert]
    ) -> Iterator[Metric]:
        yield _single("alerts_open", "Causes that need an owner, held items aside.", len(alerts))
        opened = [([cause], alert.since) for cause, alert in alerts.items()]
        yield _family("alert_since_timestamp_seconds", "When each open alert began.", "cause", opened)
        yield _single("messages_waiting", "Messages accepted and not yet answered.", queues.messages)
        yield _single("replies_waiting", "Replies not yet delivered.", queues.replies)
        yield _single("held", "Replies and messages held for the operator.", queues.held)
        yield _single("pairing_requests", "Pending pairing requests.", queues.pairing_requests)
        calls = [([row.model], row.calls) for row in usage]
        yield _family("model_calls_today", "Model calls in this UTC day.", "model", calls)
        estimates = [([row.model], row.estimates) for row in usage]
        yield _family("estimated_calls_today", "Those whose tokens the host estimated.", "model", estimates)
        kinds = ("input", "output", "cache_read")
        tokens = [((row.model, kind), getattr(row, kind)) for row in usage for kind in kinds]
        yield _family(
            "tokens_today", "Tokens in this UTC day. cache_read is part of input.", "model kind", tokens
        )
        costs = [([row.model], row.cost) for row in usage if row.priced_tokens]
        yield _family("cost_dollars_today", "The known cost in this UTC day.", "model", costs)
        unpriced = [([row.model], row.spent.tokens - row.priced_tokens) for row in usage]
        yield _family(
            "unpriced_tokens_today", "Tokens in this UTC day whose cost is unknown.", "model", unpriced
        )
