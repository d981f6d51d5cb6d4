"""`replylane skills install`, `plugins install` and `plugins remove`."""

import asyncio
from typing import TYPE_CHECKING, Annotated

import typer

from .common import ConfigOption, say
from .state import with_hooks

if TYPE_CHECKING:
    from ..app.host import Host
    from ..features.skills.install import Installed

Source = Annotated[str, typer.Argument(help="A folder, a zip or tar archive, or a git URL.")]
Ref = Annotated[str | None, typer.Option("--ref", help="A git branch or tag.")]
Inside = Annotated[str | None, typer.Option("--path", help="A folder within the git repository.")]
Update = Annotated[bool, typer.Option("--update", help="Replace the one of the same name.")]


def install_skill(
    source: Source,
    skill: Annotated[
        list[str] | None,
        typer.Option("--skill", metavar="NAME", help="One of a source's many. Repeat it for more."),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every skill of the source.")] = False,
    ref: Ref = None,
    path: Inside = None,
    update: Update = False,
    config: ConfigOption = None,
) -> None:
    """Install skills, once before_install has passed them."""
    from ..config import load_config
    from ..features.skills import install
    from ..features.skills.records import SkillError
    from ..features.skills.staging import stage_some

    loaded, names = load_config(config), ["*"] if everything else skill or []

    done: list[Installed] = []
    refusals: list[str] = []

    async def install_each(host: "Host") -> None:
        for staged in chosen:
            try:
                done.append(
                    await install.install_skill(
                        host.skills.library, host.hooks, host.secrets, staged, update=update
                    )
                )
            except SkillError as error:
                refusals.append(f"{staged.name}: {error}" if chosen[1:] else str(error))

    with stage_some(loaded, source, ref, path, lambda paths: install.choose_skills(paths, names)) as chosen:
        with_hooks(loaded, install_each)
    for installed in done:
        _report(installed, "It is live from the next turn.")
    if refusals:
        raise SkillError("\n".join(refusals))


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
    for warning in installed.warnings:
        say(f"Warning: {warning}.")
