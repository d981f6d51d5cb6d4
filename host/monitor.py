from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .host import Host


class Monitor:
    def __init__(self, host: "Host") -> None:
        self._host = host

    async def run(self) -> None:
        """Runs from start to shutdown, and is cancelled and called again on each reload."""
