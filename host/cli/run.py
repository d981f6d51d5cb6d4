"""`replylane run` and `replylane chat`."""

import asyncio
import contextlib
import gc
import logging
import signal
import sys
from typing import TYPE_CHECKING

import typer

from .common import ConfigOption, Refusal

if TYPE_CHECKING:
    from ..config import Config

log = logging.getLogger("replylane.host")

NO_CHANNEL = (
    "This is the terminal chat. For a real bot, set TELEGRAM_BOT_TOKEN or DISCORD_BOT_TOKEN, "
    "or run `replylane init`."
)
NO_MODEL = (
    "No model is set, so an echo model answers. Set REPLYLANE_MODEL, with OPENAI_API_KEY, OPENAI_BASE_URL "
    "or ANTHROPIC_API_KEY."
)


def run(config: ConfigOption = None) -> None:
    """Run the bot. With no channel set up, chat in this terminal."""
    from ..config import load_config

    loaded = load_config(config)
    if not loaded.settings.channels:
        typer.echo(NO_CHANNEL, err=True)
    _run(loaded)


def chat(config: ConfigOption = None) -> None:
    """Chat with the configured agent and plugins in this terminal, beside a running bot too."""
    from ..config import load_config

    _run(load_config(config).for_terminal())


def _run(config: "Config") -> None:
    if "model" not in config.settings.model_fields_set:
        typer.echo(NO_MODEL, err=True)
    if sys.platform == "win32":
        asyncio.run(_serve(config))
    else:
        import uvloop

        uvloop.run(_serve(config))


async def _serve(config: "Config") -> None:
    from ..config.resolved import TERMINAL
    from ..host import Host, HostFailed
    from ..logs import configure_logging

    host = Host(config)
    configure_logging(
        config.settings.log, host.secrets, is_chatting=any(c == TERMINAL for c, _ in config.accounts)
    )
    loop, main = asyncio.get_running_loop(), asyncio.current_task()

    def stop() -> None:
        if main and (host.stopping.is_set() or not host.conversations.is_working):
            main.cancel()  # during start-up, or on a second signal: do not wait for anything
        host.stop()

    with contextlib.suppress(NotImplementedError):  # Windows has KeyboardInterrupt instead
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, stop)
    try:
        async with host:
            gc.freeze()  # what is loaded by now stays, so no later collection need look at it
            await host.wait()
    except HostFailed as failure:
        raise Refusal(str(failure)) from None
    except asyncio.CancelledError:
        log.warning("stopped without waiting; what was unfinished resumes at the next start")
