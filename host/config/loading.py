"""Reads the config from its file or, with no file, from the environment."""

import io
import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from . import mcp_json
from .errors import ConfigError
from .resolved import Config, parse_config

FILE_NAMES = ("replylane.toml", "replylane.json")
MAX_FILE_BYTES = 2**20

_REFERENCE = re.compile(r"\$(\$?)\{([^{}]*)\}")
_PASTED = (
    (r"\A\s*\Z", "The file is empty."),
    (r"\A\s*```", "Remove the ``` lines."),
    (r"[=:]\s*[“”‘’„]", "It has curly quotes: use straight ones."),
    (r"\xa0", "It has no-break spaces: use plain ones."),
)


def load_config(file: Path | str | None = None, environ: Mapping[str, str] = os.environ) -> Config:
    """With no `file`, look for one in the current folder. A `.env` beside it adds to the environment."""
    file = find_file(file)
    variables = read_dotenv(dotenv_beside(file)) | {name: value for name, value in environ.items() if value}
    if file is None:
        return parse_config(_tree_from(variables), source="the environment", variables=variables)
    return config_from(read_text(file), file, variables)


def find_file(given: Path | str | None) -> Path | None:
    if given:
        return Path(given)
    found = [Path(name) for name in FILE_NAMES if Path(name).exists()]
    if found[1:]:
        raise ConfigError(f"both {' and '.join(FILE_NAMES)} are here: remove one, or name one with --config")
    return found[0] if found else None


def dotenv_beside(file: Path | None) -> Path:
    return (file.parent if file else Path()) / ".env"


def default_state_dir() -> Path:
    """Where a host with no config file keeps its state."""
    from platformdirs import user_state_path

    return user_state_path("replylane")


def config_from(text: str, file: Path, variables: Mapping[str, str]) -> Config:
    """The config that `file` would give if it held `text`."""
    try:
        tree = expand(_parse(text, file), variables, str(file), "")
        tree = _with_mcp_file(tree, file.parent, variables)
    except RecursionError:
        raise ConfigError(f"{file}: nested too deeply") from None
    return parse_config(tree, file.parent, str(file), file.absolute(), variables)


def _with_mcp_file(tree: Any, folder: Path, variables: Mapping[str, str]) -> Any:
    match tree:
        case {"tools": {"mcp_file": str(name)} | {"mcpFile": str(name)}} if "\0" not in name:
            file = folder / os.path.expanduser(name)  # noqa: PTH111
            servers = mcp_json.servers_in(_parse(read_text(file), file), str(file))
            return mcp_json.with_servers(tree, expand(servers, variables, str(file), ""), str(file))
        case _:
            return tree


def read_text(file: Path) -> str:
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ConfigError(f"{file}: larger than {MAX_FILE_BYTES // 2**20} MiB")
        text = file.read_text("utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{file}: {error.strerror}") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ConfigError(f"{file}: not UTF-8 text. Save it as UTF-8.")
    return text


def _parse(text: str, file: Path) -> Any:
    is_json = file.suffix.lower() == ".json"
    try:
        return json.loads(text, object_pairs_hook=_without_repeats) if is_json else tomllib.loads(text)
    except ValueError as error:
        # The line is not quoted, since it may hold a secret.
        kind = "JSON, which allows no comments or trailing commas" if is_json else "TOML"
        hint = next((hint for mark, hint in _PASTED if re.search(mark, text)), "")
        raise ConfigError(f"{file}: not valid {kind}: {error}. {hint}".strip()) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f'the key "{key}" is given twice')
        table[key] = value
    return table


def read_dotenv(file: Path) -> dict[str, str]:
    if not file.is_file():
        return {}
    from dotenv.parser import parse_stream

    variables: dict[str, str] = {}
    for line in parse_stream(io.StringIO(read_text(file))):
        if line.error or (line.key and line.value is None):
            text = line.original.string  # which starts with the blank lines before it
            number = line.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            raise ConfigError(f"{file}: line {number} is not of the form NAME=value")
        if line.key and line.value:
            if line.value[0] in "“”‘’„":
                raise ConfigError(f"{file}: {line.key} is in curly quotes. Use straight ones, or none.")
            value = _fill(line.value, variables | dict(os.environ), f"{file}: {line.key}")
            if variables.setdefault(line.key, value) != value:
                raise ConfigError(f"{file}: {line.key} is given two values. Remove one.")
    return variables


def _fill(text: str, variables: Mapping[str, str], place: str) -> str:
    def lookup(reference: re.Match[str]) -> str:
        is_escaped, name = reference.groups()
        if is_escaped:
            return reference[0][1:]
        if not name.isidentifier():
            raise ConfigError(
                f"{place}: {reference[0]} is no reference. Write ${{NAME}}, or $${{ for a plain ${{."
            )
        if name not in variables:
            raise ConfigError(f"{place}: the variable {name} is not set. Export it, or put it in .env.")
        return variables[name]

    if re.fullmatch(r"\$[A-Z]+(_[A-Z0-9]+)+", text):
        raise ConfigError(f"{place}: a reference needs braces. Write ${{{text[1:]}}}.")
    return _REFERENCE.sub(lookup, text)


def expand(value: Any, variables: Mapping[str, str], source: str, at: str) -> Any:
    if isinstance(value, dict):
        items = cast(dict[str, Any], value).items()
        return {key: expand(item, variables, source, f"{at}.{key}".lstrip(".")) for key, item in items}
    if isinstance(value, list):
        return [expand(item, variables, source, at) for item in cast(list[Any], value)]
    return _fill(value, variables, f"{source}: {at}") if isinstance(value, str) else value


def _tree_from(variables: Mapping[str, str]) -> dict[str, Any]:
    tokens = {channel: variables.get(f"{channel.upper()}_BOT_TOKEN") for channel in ("telegram", "discord")}
    tree: dict[str, Any] = {
        "state_dir": default_state_dir(),
        "channels": {channel: {"token": token} for channel, token in tokens.items() if token},
    }
    if name := variables.get("REPLYLANE_MODEL"):
        openai = {"api_key": variables.get("OPENAI_API_KEY"), "base_url": variables.get("OPENAI_BASE_URL")}
        is_claude = name.startswith("claude") and not openai["base_url"]
        if (key := variables.get("ANTHROPIC_API_KEY")) and (is_claude or not any(openai.values())):
            tree["model"] = {"provider": "anthropic", "name": name, "api_key": key}
        elif any(openai.values()):
            tree["model"] = {"name": name} | openai
        else:
            raise ConfigError(
                "REPLYLANE_MODEL is set: also set OPENAI_API_KEY, OPENAI_BASE_URL or ANTHROPIC_API_KEY"
            )
    return tree
