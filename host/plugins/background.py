"""A plugin's background task."""

import asyncio

from ...hooks.budget import Budgeted
from ...hooks.health import Health

STEADY_SECONDS = 30


class PluginService:
    def __init__(self, name: str, guarded: Budgeted) -> None:
        self.name = name
        self.label = guarded.label
        self.health = Health()
        self._guarded = guarded

    async def run(self) -> None:
        """It counts as working once it has returned, or run for a while."""
        steady = asyncio.get_running_loop().call_later(STEADY_SECONDS, self.health.worked)
        self.health.count(0)  # a start: how long a service runs is no measure of it
        try:
            await self._guarded.call()
        except Exception as error:
            self.health.failed(error)
            raise
        finally:
            steady.cancel()
        self.health.worked()
