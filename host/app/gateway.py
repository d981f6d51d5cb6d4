"""Tells each loaded version of the plugins when it starts and when it stops."""

import asyncio
from collections.abc import Callable

from ...hooks import catalog, events
from ...hooks.runner import HookRunner


class PluginLifetime:
    """Make it just after a load: it keeps that load's handlers through the next."""

    def __init__(self, hooks: HookRunner, context: Callable[[asyncio.Event], events.GatewayContext]) -> None:
        self.ending = asyncio.Event()
        self._hooks = hooks.snapshot()
        self._context = context
        self._starts: list[asyncio.Task[None]] = []

    def context(self) -> events.GatewayContext:
        return self._context(self.ending)

    def start(self, port: int | None) -> None:
        if self._hooks.has(catalog.GATEWAY_START):
            self._starts = self._hooks.emit(
                catalog.GATEWAY_START, events.GatewayStartEvent(port), self.context()
            )

    async def stop(self, reason: str) -> None:
        self.ending.set()
        if self._hooks.has(catalog.GATEWAY_STOP):
            await self._hooks.observe(catalog.GATEWAY_STOP, events.GatewayStopEvent(reason), self.context())
        for start in self._starts:  # one that never returns would run once more after each reload
            start.cancel()
