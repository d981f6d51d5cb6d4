"""Knows since when each agent has had no turn on this host, for `agent_idle`."""

import asyncio
import time
from collections import Counter
from typing import TYPE_CHECKING, Literal

from ...hooks import catalog, events

if TYPE_CHECKING:
    from ..host import Host

LOOK_SECONDS = 5


class Idleness:
    def __init__(self, host: "Host") -> None:
        self._host = host
        self._started = time.time()
        self._running = Counter[str]()
        self._since: dict[str, float] = {}
        self._told: set[str] = set()

    def turn_began(self, agent_id: str) -> None:
        self._running[agent_id] += 1

    def turn_ended(self, agent_id: str) -> None:
        self._running[agent_id] -= 1
        self._since[agent_id] = time.time()
        self._told.discard(agent_id)

    def window_opened(self, agent_id: str) -> None:
        self._tell(agent_id, "schedule", after=0)

    async def watch(self) -> None:
        """It fires once for each spell of idleness."""
        threshold = self._host.config.settings.heartbeat.idle_minutes * 60
        while True:
            await asyncio.sleep(min(LOOK_SECONDS, threshold / 2))
            for agent_id in self._host.config.agents.keys() - self._told:
                if self._tell(agent_id, "idle", after=threshold):
                    self._told.add(agent_id)

    def _tell(self, agent_id: str, trigger: Literal["idle", "schedule"], *, after: float) -> bool:
        since, now = self._since.get(agent_id, self._started), time.time()
        if is_idle := not self._running[agent_id] and now - since >= after:
            event = events.AgentIdleEvent(agent_id, int(since * 1000), int((now - since) * 1000), trigger)
            self._host.hooks.emit(catalog.AGENT_IDLE, event, events.HookContext())
        return is_idle
