"""Knows since when each agent has had no turn on this host, for `agent_idle`."""

import asyncio
import time
from collections import Counter
from typing import Literal

from ....hooks import catalog, events
from ....hooks.runner import HookRunner
from ...config import ConfigSource
from ...inbound.active import ActiveMessage
from ...inbound.extensions import TurnObserver

LOOK_SECONDS = 5


def _is_work(active: ActiveMessage) -> bool:
    return not (active.item.background and active.item.background.kind == "heartbeat")


class Idleness(TurnObserver):
    def __init__(self, hooks: HookRunner, config: ConfigSource) -> None:
        self._hooks = hooks
        self._config = config
        self._started = time.time()
        self._running = Counter[str]()
        self._since: dict[str, float] = {}
        self._told: set[str] = set()

    def turn_began(self, active: ActiveMessage) -> None:
        if _is_work(active):
            self._running[active.agent_id] += 1

    def turn_ended(self, active: ActiveMessage) -> None:
        if _is_work(active):
            self._running[active.agent_id] -= 1
            self._since[active.agent_id] = time.time()
            self._told.discard(active.agent_id)

    def window_opened(self, agent_id: str) -> None:
        self._tell(agent_id, "schedule", after=0)

    async def watch(self) -> None:
        """It fires once for each spell of idleness."""
        threshold = self._config().settings.heartbeat.idle_minutes * 60
        while self._hooks.has(catalog.AGENT_IDLE):
            await asyncio.sleep(min(LOOK_SECONDS, threshold / 2))
            for agent_id in self._config().agents.keys() - self._told:
                if self._tell(agent_id, "idle", after=threshold):
                    self._told.add(agent_id)

    def _tell(self, agent_id: str, trigger: Literal["idle", "schedule"], *, after: float) -> bool:
        since, now = self._since.get(agent_id, self._started), time.time()
        if is_idle := not self._running[agent_id] and now - since >= after:
            event = events.AgentIdleEvent(agent_id, int(since * 1000), int((now - since) * 1000), trigger)
            self._hooks.emit(catalog.AGENT_IDLE, event, events.HookContext())
        return is_idle
