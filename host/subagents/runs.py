from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..host import Host


class Subagents:
    def __init__(self, host: "Host") -> None:
        self._host = host

    async def run(self) -> None:
        """Runs from start to shutdown, and is cancelled and called again on each reload."""

    def tools(self, config: Any) -> list[Any]:
        """The tools to offer under this config."""
        return []
