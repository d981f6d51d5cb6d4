"""`replylane plugins`: start a plugin, and see what the loaded ones register."""

import keyword
import re
from pathlib import Path
from string import Template
from typing import Annotated, Any

import typer

from .common import ConfigOption, JsonOption, Refusal, group, print_json, print_table, say
from .hooks import print_handlers
from .state import inspect_host

app = group("Write, list and install plugins.")

TEMPLATES = Path(__file__).parent.parent / "plugins" / "templates"
_KINDS = (
    "commands",
    "buttons",
    "reactions",
    "routes",
    "subcommands",
    "tools",
    "channels",
    "providers",
    "services",
)


@app.command()
def new(
    name: str,
    channel: Annotated[bool, typer.Option("--channel", help="Start from a channel.")] = False,
    config: ConfigOption = None,
) -> None:
    """Make the folder NAME, with a plugin and its tests."""
    from importlib.util import find_spec

    folder, package = Path(name), name.replace("-", "_")
    if not re.fullmatch(r"[a-z][a-z0-9]*([_-][a-z0-9]+)*", name) or len(name) > 32:
        raise Refusal(
            f"{name!r} is no plugin name: use up to 32 of a-z, 0-9, - and _, starting with a letter"
        )
    if folder.exists():
        raise Refusal(f"{name} exists already")
    if keyword.iskeyword(package) or package == "tests" or ((taken := find_spec(package)) and taken.origin):
        raise Refusal(f"Python already uses the name {package}. Choose another, such as {name}-plugin")
    kind = "channel" if channel else "plugin"
    words = {"name": name, "package": package, "Name": package.title().replace("_", "")}
    files = {
        "pyproject.toml": "pyproject.toml",
        f"{package}/__init__.py": f"{kind}.py",
        f"tests/test_{package}.py": f"test_{kind}.py",
    }
    try:
        for path, template in files.items():
            text = Template((TEMPLATES / f"{template}.tmpl").read_text("utf-8")).substitute(words)
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text, "utf-8")
    except OSError as error:
        raise Refusal(f"cannot write {error.filename}: {error.strerror}") from None
    listed = (folder.absolute() if config else folder).as_posix()
    say(f"Made {name}/. The code is in {name}/{package}/__init__.py.")
    say(f"Test it:  pytest {name}")
    say(f'Use it:   add "{listed}" to plugins.paths in {config or "replylane.toml"}, or pip install ./{name}')
    if channel:
        say(f"          then set url and token under [channels.{package}]")


@app.command("list")
def list_plugins(as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """List the plugins, in loading order."""
    plugins = _described(config)
    if as_json:
        return print_json(plugins)
    rows = [(p["id"], p["status"], p.get("version"), p.get("source") or p.get("error")) for p in plugins]
    print_table(("plugin", "status", "version", "source"), rows, "There are no plugins.")


@app.command()
def inspect(id: str, as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Show all that one plugin registers."""
    from ..config import did_you_mean

    plugins = {plugin["id"]: plugin for plugin in _described(config)}
    if (plugin := plugins.get(id)) is None:
        raise Refusal(f"there is no plugin {id}. {did_you_mean(id, plugins)}")
    if as_json:
        return print_json(plugin)
    for key in ("id", "status", "version", "source", "error", *_KINDS):
        if value := plugin.get(key):
            say(f"{key}: {', '.join(value) if key in _KINDS else value}")
    if plugin.get("handlers"):
        say()
        print_handlers(plugin["handlers"])


def _described(config: Path | None) -> list[dict[str, Any]]:
    from ..plugins.describe import describe_plugins

    return inspect_host(config, lambda host, plans: describe_plugins(host.plugins, host.config))
