"""The `replylane` command. Each module imports the heavy parts only inside the command that needs them."""

import gc
import sys
from types import ModuleType
from typing import Annotated, cast

import typer

from . import (
    backup,
    copy_store,
    cron,
    doctor,
    feedback,
    groups,
    hooks,
    importing,
    init,
    install,
    outbox,
    pairing,
    people,
    permissions,
    plugins,
    run,
    sessions,
    skills,
    status,
    subcommands,
    trace,
    usage,
)
from .common import Refusal, group, refusals

app = group(
    "A host for Telegram and Discord bots backed by a language model.\n\n"
    "A plugin's own commands run as: replylane PLUGIN COMMAND",
    subcommands.RootGroup,
)
for command in (
    run.run,
    run.chat,
    init.init,
    doctor.doctor,
    status.status,
    trace.trace,
    usage.usage,
    feedback.feedback,
    hooks.hooks,
    backup.backup,
    copy_store.copy_store,
):
    app.command()(command)
app.command("import")(importing.import_)
for module in (pairing, people, groups, permissions, outbox, sessions, cron, skills, plugins):
    app.add_typer(module.app, name=module.__name__.rpartition(".")[2])
plugins.app.command("install")(install.install_plugin)
plugins.app.command("remove")(install.remove_plugin)
plugins.app.command("run", context_settings=subcommands.PASSES_WORDS_ON, add_help_option=False)(
    subcommands.run_plugin
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        typer.echo(f"replylane {version('replylane')}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(100_000)  # imports make many objects and little garbage. `run` lowers it once started
    # python-telegram-bot imports httpx, whose optional command line would bring Rich and Pygments with it.
    sys.modules.setdefault("httpx._main", cast(ModuleType, None))
    try:
        if any("\udc80" <= char <= "\udcff" for word in sys.argv[1:] for char in word):
            raise Refusal("an argument is not UTF-8 text")
        app(prog_name="replylane")
    except Exception as error:
        if not isinstance(error, refusals()):
            raise
        typer.echo(f"replylane: {error}", err=True)
        sys.exit(1)
    finally:
        gc.freeze()  # or Python walks every loaded module's objects on its way out
