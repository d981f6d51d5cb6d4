"""Stops a request at the last moment, if its host has lost the right to send."""

from typing import TYPE_CHECKING

from ..hooks.channel import NotSent, right_to_send

if TYPE_CHECKING:
    import aiohttp


def fence() -> "aiohttp.TraceConfig":
    """For a session's `trace_configs`. aiohttp calls it just before it writes a body, with no wait between.

    A request spends some rounds of the event loop on its way to the socket. A host that is frozen in those would
    otherwise send it on waking, long after another host has answered.
    """
    import aiohttp

    async def check(*_: object) -> None:
        if not right_to_send.get()():
            raise NotSent("this host may have been replaced")

    config = aiohttp.TraceConfig()
    config.on_request_chunk_sent.append(check)
    return config
