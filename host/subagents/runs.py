"""The host's hold on subagents: their tool, and `/stop`."""

from functools import partial
from typing import TYPE_CHECKING

from ..config import Config
from ..store.subagents import SubagentTable
from ..tools.function import FunctionTool
from .lifecycle import SIGNAL, kill, stop_here
from .tool import spawn_agent

if TYPE_CHECKING:
    from ..flow.exchange import Exchange
    from ..host import Host


class Subagents:
    def __init__(self, host: "Host") -> None:
        self._host = host

    async def run(self) -> None:
        """Nothing needs resuming here: a child's turns are in the inbox, like any message."""
        self._host.signals[SIGNAL] = partial(stop_here, self._host)

    def tools(self, config: Config) -> list[FunctionTool]:
        return [FunctionTool(spawn_agent, audience="owners")] if config.settings.subagents.enabled else []

    async def stop_for(self, asker: "Exchange") -> bool:
        """End the sender's subagents in this chat, or for an owner everyone's. False if there were none."""
        sender = None if asker.job.is_owner else asker.person.key
        children = await SubagentTable(self._host.store.db).delete_in(asker.queue.name, sender)
        await kill(self._host, children, "stopped by /stop")
        return bool(children)
