"""`replylane run` and `replylane chat`."""

import asyncio
import contextlib
import errno
import logging
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from .common import ConfigOption

if TYPE_CHECKING:
    from ..app.host import Host
    from ..app.reload import Sources
    from ..config import Config

log = logging.getLogger("replylane.host")

GREETING = "This is the terminal chat. Ctrl-D leaves it."
NO_CHANNEL = "For a real bot, set TELEGRAM_BOT_TOKEN or DISCORD_BOT_TOKEN, or run `replylane init`."
NO_MODEL = (
    "No model is set, so an echo model answers. Set REPLYLANE_MODEL, with OPENAI_API_KEY, OPENAI_BASE_URL "
    "or ANTHROPIC_API_KEY."
)
EXIT_NEEDS_FIX = 78  # EX_CONFIG. The systemd unit does not restart on it.


def run(config: ConfigOption = None) -> None:
    """Run the bot. With no channel set up, chat in this terminal."""
    _run(config, is_chat=False)


def chat(config: ConfigOption = None) -> None:
    """Chat with the configured agent and plugins in this terminal, beside a running bot too."""
    _run(config, is_chat=True)


def _run(file: Path | None, *, is_chat: bool) -> None:
    from ..app.host import HostFailed
    from ..app.reload import Sources
    from ..config import ConfigError

    try:
        sources = Sources(file, is_chat=is_chat)
        config = sources.load()
        if is_chat or not config.settings.channels:
            typer.echo(GREETING, err=True)
        if not config.settings.channels:
            typer.echo(NO_CHANNEL, err=True)
        if "model" not in config.settings.model_fields_set:
            typer.echo(NO_MODEL, err=True)
        if sys.platform == "win32":
            asyncio.run(_serve(config, sources))
        else:
            import uvloop

            _allow_many_sockets()
            uvloop.run(_serve(config, sources))
    except (ConfigError, HostFailed) as error:
        typer.echo(f"replylane: {error}", err=True)
        # A port may be free, or an address up, by the next start.
        may_pass = getattr(error.__context__, "errno", None) in (errno.EADDRINUSE, errno.EADDRNOTAVAIL)
        raise typer.Exit(1 if may_pass else EXIT_NEEDS_FIX) from None


def _allow_many_sockets() -> None:
    """Each running turn holds one, and the usual soft limit is 1,024 open files."""
    import resource

    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):  # macOS may refuse its own "unlimited"
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


async def _serve(config: "Config", sources: "Sources") -> None:
    from ..app.collector import tune_collector
    from ..app.host import Host
    from ..app.reload import Reloader, start_logging
    from ..config import ConfigError
    from ..store import StoreError

    try:
        host = Host(config)
    except StoreError as error:  # nothing is open yet, so `store.url` itself is wrong
        raise ConfigError(str(error)) from None
    start_logging(host)
    reloader = Reloader(host, sources)
    loop, main = asyncio.get_running_loop(), asyncio.current_task()

    def stop() -> None:
        if main and (host.stopping.is_set() or not host.conversations.is_working):
            main.cancel()  # during start-up, or on a second signal: do not wait for anything
        host.stop()

    if sys.platform != "win32":  # which has KeyboardInterrupt instead
        loop.add_signal_handler(signal.SIGHUP, reloader.request)
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, stop)
    try:
        async with host:
            host.tasks.spawn(tune_collector(lambda: len(host.conversations.active)), "garbage collection")
            host.tasks.spawn(_offer_ownership(host), "the claim code")
            watching = host.tasks.spawn(reloader.run(), "reloading")
            try:
                await host.wait()
            finally:
                watching.cancel()
    except asyncio.CancelledError:
        log.warning("stopped without waiting; what was unfinished resumes at the next start")


async def _offer_ownership(host: "Host") -> None:
    from ..config.resolved import TERMINAL

    accounts = [
        account
        for account in host.accounts
        if account.route.account.channel != TERMINAL and account.route.settings.dm_policy != "disabled"
    ]
    if not accounts or await host.pairing.has_owner():
        return
    if not sys.stdout.isatty():  # whatever collects this output is no place for a credential
        return log.warning("the bot has no owner yet: run `replylane pairing claim` to become one")
    ready = await asyncio.gather(*(account.route.ready() for account in accounts), return_exceptions=True)
    if all(account.health == "failed" for account in accounts):
        return
    code = (await host.pairing.claim_code(by="terminal", is_for_first_owner=True)).code
    host.secrets.add_code(code)
    links = (
        account.channel.invite_link(code) for account, error in zip(accounts, ready, strict=True) if not error
    )
    typer.echo(
        f"\nThe bot has no owner yet. To become it, send it this code in a direct chat:\n\n    {code}\n"
        + "".join(f"    or open {link}\n" for link in links if link)
        + "\nIt works once, within the hour. `replylane pairing claim` makes another.\n"
    )
