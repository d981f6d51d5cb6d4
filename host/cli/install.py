"""`replylane skills install`, `plugins install` and `plugins remove`."""

import asyncio
from typing import TYPE_CHECKING, Annotated

import typer

from .common import ConfigOption, say
from .state import with_hooks

if TYPE_CHECKING:
    from ..features.skills.install import Installed

Source = Annotated[str, typer.Argument(help="A folder, a zip or tar archive, or a git URL.")]
Ref = Annotated[str | None, typer.Option("--ref", help="A git branch or tag.")]
Inside = Annotated[str | None, typer.Option("--path", help="A folder within the git repository.")]
Update = Annotated[bool, typer.Option("--update", help="Replace the one of the same name.")]


def install_skill(
    source: Source, ref: Ref = None, path: Inside = None, update: Update = False, config: ConfigOption = None
) -> None:
    """Install a skill, once before_install has passed it."""
    from ..config import load_config
    from ..features.skills import install
    from ..features.skills.staging import stage

    loaded = load_config(config)
    with stage(loaded, source, ref, path) as staged:
        installed = with_hooks(
            loaded,
            lambda host: install.install_skill(
                host.skills.library, host.hooks, host.secrets, staged, update=update
            ),
        )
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
    from ..admin import plugin_install
    from ..app.inspection import start_problem
    from ..config import load_config
    from ..features.skills.staging import stage

    loaded = load_config(config)
    with stage(loaded, source, ref, path) as found:
        staged = found._replace(name=id or found.name)
        installed = with_hooks(
            plugin_install.config_before(loaded, staged.name),
            lambda host: plugin_install.install_plugin(
                host.view(), loaded, staged, start_problem, update=update
            ),
        )
    _report(installed, "It loads at the host's next reload or start.")


def remove_plugin(id: str, config: ConfigOption = None) -> None:
    """Remove a plugin that `plugins install` added. Its stored state stays."""
    from ..admin import plugin_install
    from ..app.inspection import start_problem
    from ..config import load_config

    asyncio.run(plugin_install.remove_plugin(load_config(config), id, start_problem))
    say(f"Removed {id}. A running host drops it at its next reload.")


def _report(installed: "Installed", when: str) -> None:
    from ..features.skills.report import finding_line

    for finding in installed.findings:
        say(finding_line(finding))
    say(f"Installed {installed.name}. {when}")
