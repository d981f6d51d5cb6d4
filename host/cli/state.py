"""How a command gets at the store and the plugins, whether or not a host is running."""

import asyncio
import contextlib
import os
import sys
from collections.abc import Awaitable, Callable, Generator, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import typer

from .common import Refusal

if TYPE_CHECKING:
    from ..admin.operator import Operator
    from ..app.host import Host
    from ..config import Config
    from ..inbound.accounts.plans import AccountPlan
    from ..store.people import Contact

T = TypeVar("T")

OBSERVER_SECONDS = 600
"""The longest budget that an operator can give a handler."""


@contextlib.contextmanager
def config_for_reading(file: Path | None) -> Generator["Config"]:
    from ..admin.operator import creating_no_store, missing_store
    from ..config import load_config
    from ..store.sqlite import way_back_from_rescue

    config = load_config(file)
    if path := missing_store(config):  # with no rescued copy, the likely cause is the wrong folder
        if way_back := way_back_from_rescue(path):
            raise Refusal(f"the store {path} was deleted while a host used it. {way_back}")
        typer.echo(f"There is no store at {path} yet (settings from {config.source}).", err=True)
    with creating_no_store(config) as harmless:
        yield harmless


def look(file: Path | None, read: Callable[["Operator"], Awaitable[T]]) -> T:
    """Read the store. It loads no plugin and no chat client."""
    # Pydantic would search every installed package for plugins of its own.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    with config_for_reading(file) as config:
        return asyncio.run(_with_operator(config, read))


def look_with_names(
    file: Path | None, read: Callable[["Operator"], Awaitable[T]], keys: Callable[[T], Iterable[str]]
) -> tuple[T, Callable[[str], str]]:
    """Also gives a function that puts a name after each of those keys that has one."""

    async def both(operator: "Operator") -> "tuple[T, dict[str, Contact]]":
        return (found := await read(operator)), await operator.store.people.named(keys(found))

    found, names = look(file, both)
    return found, lambda key: f"{key} {names[key].label}".strip() if key in names else key


def operate(file: Path | None, work: Callable[["Operator"], Awaitable[T]]) -> T:
    """As `look`, for work that writes."""
    from ..config import load_config

    return asyncio.run(_with_operator(load_config(file), work))


async def _with_operator(config: "Config", work: Callable[["Operator"], Awaitable[T]]) -> T:
    from ...dispatcher.secrets import Secrets
    from ..admin.operator import Operator
    from ..store import Store, database_for

    async with Store(database_for(config), Secrets(config.secrets())) as store:
        return await work(Operator(lambda: config, store))


def inspect_host(file: Path | None, read: "Callable[[Host, list[AccountPlan]], T]") -> T:
    """Load the plugins as they are on disk now. No channel or service starts."""
    from ..admin.operator import creating_no_store
    from ..config import load_config

    async def main(config: "Config") -> T:
        host = masked_host(config)
        async with host.inspected() as plans:
            return read(host, plans)

    with creating_no_store(load_config(file)) as config, prints_aside():
        return asyncio.run(main(config))


def with_hooks(config: "Config", work: Callable[["Host"], Awaitable[T]]) -> T:
    """Work with the plugins loaded in this process, and stay until observers have heard."""

    async def main() -> T:
        host = masked_host(config)
        async with host.inspected():
            try:
                return await work(host)
            finally:
                await host.skills.library.hand_over()
                await host.hooks.drain(OBSERVER_SECONDS)

    with prints_aside():
        return asyncio.run(main())


@contextlib.contextmanager
def needing_a_stopped_host(to: str) -> Generator[None]:
    """The store's own advice is for starting a second host."""
    from ..store.database import StoreInUse

    try:
        yield
    except StoreInUse as error:
        raise Refusal(f"{error.cause}. Stop it, then {to}.") from None


def prints_aside() -> contextlib.AbstractContextManager[object]:
    """A plugin's prints would spoil a command's JSON."""
    return contextlib.redirect_stdout(sys.stderr)


def masked_host(config: "Config") -> "Host":
    from ..app.host import Host
    from ..runtime.logs import mask_default_log

    host = Host(config)
    mask_default_log(host.secrets)
    return host
