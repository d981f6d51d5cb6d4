"""`replylane skills install`, `plugins install` and `plugins remove`."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from .common import ConfigOption, say

if TYPE_CHECKING:
    from ..config import Config
    from ..host import Host
    from ..skills.install import Installed

T = TypeVar("T")

OBSERVER_SECONDS = 600
"""The longest budget that an operator can give a handler."""

Source = Annotated[str, typer.Argument(help="A folder, a zip or tar archive, or a git URL.")]
Ref = Annotated[str | None, typer.Option("--ref", help="A git branch or tag.")]
Inside = Annotated[str | None, typer.Option("--path", help="A folder within the git repository.")]
Update = Annotated[bool, typer.Option("--update", help="Replace the one of the same name.")]


def with_hooks(config: "Config", work: Callable[["Host"], Awaitable[T]]) -> T:
    """Work with the plugins loaded in this process, and stay until observers have heard."""
    from ..host import Host

    async def main() -> T:
        host = Host(config)
        async with host.inspected():
            try:
                return await work(host)
            finally:
                await host.skills.hand_over()
                await host.hooks.drain(OBSERVER_SECONDS)

    return asyncio.run(main())


def install_skill(
    source: Source, ref: Ref = None, path: Inside = None, update: Update = False, config: ConfigOption = None
) -> None:
    """Install a skill, once before_install has passed it."""
    from ..config import load_config
    from ..skills import install
    from ..skills.staging import stage

    loaded = load_config(config)
    with stage(loaded, source, ref, path) as staged:
        installed = with_hooks(loaded, lambda host: install.install_skill(host, staged, update=update))
    _report(installed, "It is live from the next turn.")


def install_plugin(
    source: Source,
    id: Annotated[str | None, typer.Option("--id", help="By default, the name of the source.")] = None,
    ref: Ref = None,
    path: Inside = None,
    update: Update = False,
    config: ConfigOption = None,
) -> None:
    """Install a plugin, once before_install has passed it and it has loaded."""
    from ..config import load_config
    from ..skills import install
    from ..skills.staging import stage

    loaded = load_config(config)
    with stage(loaded, source, ref, path) as found:
        staged = found._replace(name=id or found.name)
        installed = with_hooks(
            install.config_before(loaded, staged.name),
            lambda host: install.install_plugin(host, loaded, staged, update=update),
        )
    _report(installed, "It loads at the host's next reload or start.")


def remove_plugin(id: str, config: ConfigOption = None) -> None:
    """Remove a plugin that `plugins install` added. Its stored state stays."""
    from ..config import load_config
    from ..skills import install

    asyncio.run(install.remove_plugin(load_config(config), id))
    say(f"Removed {id}. A running host drops it at its next reload.")


def _report(installed: "Installed", when: str) -> None:
    from ..skills.report import finding_line

    for finding in installed.findings:
        say(finding_line(finding))
    say(f"Installed {installed.name}. {when}")
