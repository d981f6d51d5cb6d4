"""Gathers each message's steps while the host works on it, and then hands them to the SDK as one tree."""

import asyncio
import contextlib
import logging
import os
import threading
import time
from collections.abc import AsyncGenerator, Callable, Container, Generator, Mapping

import requests
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from ....dispatcher.secrets import Secrets
from ....hooks.proxies import for_programs
from ....hooks.tracing import Attributes, Details
from ...config import Config
from ...runtime.tasks import Tasks, keep_running
from ...store import Store
from ...store.tracer import MAX_PENDING, MAX_STEPS, MessageTrace
from ...store.traces import StoredTrace, TraceStep
from ..stories import stories
from .spans import MessageIds, SpanWriter

log = logging.getLogger("replylane.telemetry")

LOOK_SECONDS = 0.25
QUIET_SECONDS = 1  # for the hooks that run after a reply is sent
LONGEST_SECONDS = 600
SHUTDOWN_SECONDS = 3
COMPLAIN_EVERY_SECONDS = 300


class SpanExport:
    def __init__(
        self, config: Config, store: Store, secrets: Secrets, under_way: Callable[[], Container[int]]
    ) -> None:
        """`under_way` gives the ids of the traces that this host has work for."""
        self._store = store
        self._under_way = under_way
        self._open: dict[int, tuple[StoredTrace, list[Attributes]]] = {}
        self._complained_at = -float("inf")
        ids = MessageIds()
        self._provider = _provider_for(config, ids)
        self._writer = SpanWriter(self._provider.get_tracer("replylane"), ids, secrets.mask)

    def add(self, trace: MessageTrace, step: TraceStep, details: Details | None) -> None:
        if trace.id not in self._open:
            if len(self._open) >= MAX_PENDING:
                if self._may_complain():
                    log.warning("%d traces wait to be exported, so new ones are left out", MAX_PENDING)
                return
            self._open[trace.id] = StoredTrace(trace.id, trace.conversation, trace.sender, []), []
        gathered, attributes = self._open[trace.id]
        if len(attributes) < MAX_STEPS:
            gathered.steps.append(step)
            attributes.append(details() if details else {})

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncGenerator[None]:
        tasks, sdk_log = Tasks(), logging.getLogger(OTLPSpanExporter.__module__)
        tasks.spawn(keep_running(self._run, "exporting spans"), "exporting spans")
        sdk_log.addFilter(self._may_complain)
        try:
            yield
        finally:
            await tasks.cancel()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(SHUTDOWN_SECONDS):
                    await self._write(list(self._open))
            # The SDK would wait half a minute for a dead collector, and an executor's thread would hold the exit.
            closing = threading.Thread(target=self._provider.shutdown, daemon=True)
            closing.start()
            await asyncio.to_thread(closing.join, SHUTDOWN_SECONDS)
            if closing.is_alive():
                log.warning("the collector has not taken the last spans, so they are lost")
            sdk_log.removeFilter(self._may_complain)

    async def _run(self) -> None:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            if self._open:
                now, under_way = time.time(), self._under_way()
                await self._write(
                    [
                        id
                        for id, (trace, _) in self._open.items()
                        if now - trace.steps[-1].at > (LONGEST_SECONDS if id in under_way else QUIET_SECONDS)
                    ]
                )

    async def _write(self, ids: list[int]) -> None:
        for id in ids:
            [story] = await stories(self._store, [self._open[id][0]])
            self._writer.write(story, self._open.pop(id)[1])
            await asyncio.sleep(0)

    def _may_complain(self, _record: object = None) -> bool:
        """The SDK logs each try of each batch."""
        if time.monotonic() - self._complained_at < COMPLAIN_EVERY_SECONDS:
            return False
        self._complained_at = time.monotonic()
        return True


def _provider_for(config: Config, ids: MessageIds) -> TracerProvider:
    """It is not made the global one: libraries would then add spans of their own, with prompts in them."""
    endpoint = config.telemetry.endpoint()
    session = requests.Session()
    session.trust_env = False  # the host's own choice of proxy holds here too
    if proxy := config.proxies.for_url(endpoint):
        session.proxies = {"all": for_programs(proxy)}
    variables = config.telemetry.variables
    is_named = "OTEL_SERVICE_NAME" in variables or "service.name=" in variables.get(
        "OTEL_RESOURCE_ATTRIBUTES", ""
    )
    with _in_environment(variables):
        resource = Resource.create({} if is_named else {"service.name": "replylane"})
        provider = TracerProvider(resource=resource, id_generator=ids, shutdown_on_exit=False)
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint, session=session)))
    return provider


@contextlib.contextmanager
def _in_environment(variables: Mapping[str, str]) -> Generator[None]:
    """The SDK reads its settings from there alone. Those of `.env` must not stay, for child processes to see."""
    added = {name: value for name, value in variables.items() if not os.environ.get(name)}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
