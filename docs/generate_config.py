"""Writes the reference in config.md from the settings classes. The text above its mark is kept."""

import ast
import importlib
import inspect
import itertools
import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, HttpUrl, SecretStr
from pydantic.fields import FieldInfo

from replylane.channels.discord import DiscordSettings
from replylane.channels.matrix import MatrixSettings
from replylane.channels.telegram.settings import TelegramSettings
from replylane.host.config.schema import AccountSettings, FileSettings
from replylane.host.config.zones import machine_zone
from replylane.host.plugins.discovery import BUNDLED

PAGE = Path(__file__).with_name("config.md")
MARK = "<!-- From here on, `make docs` writes this page. -->\n"
WORDS = {
    str: "text",
    HttpUrl: "text",
    int: "integer",
    float: "number",
    bool: "true or false",
    Path: "path",
    SecretStr: "secret",
}
CHANNELS = {
    "channels.NAME": AccountSettings,
    "channels.telegram": TelegramSettings,
    "channels.discord": DiscordSettings,
    "channels.matrix": MatrixSettings,
}


def is_model(kind: Any) -> bool:
    return inspect.isclass(kind) and get_origin(kind) is None and issubclass(kind, BaseModel)


def docstrings(model: type[BaseModel]) -> dict[str, str]:
    found = {}
    for base in filter(is_model, reversed(model.__mro__[:-2])):
        body = ast.parse(textwrap.dedent(inspect.getsource(base))).body[0].body
        for field, after in itertools.pairwise(body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                found[field.target.id] = " ".join(after.value.value.split())
    return found


def type_of(kind: Any) -> str:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return type_of(parts[0])
    if origin is Literal:
        return ", ".join(f"`{json.dumps(part)}`" for part in parts)
    if origin in (Union, UnionType):
        return " or ".join(type_of(part) for part in parts if part is not NoneType)
    if origin in (tuple, list):
        return f"list of {type_of(parts[0])}"
    return "table" if origin is dict or is_model(kind) else WORDS.get(kind, "any")


def value_of(field: FieldInfo) -> str:
    """The default, which shows the type too, or else the type. Other choices follow a default."""
    kind = type_of(field.annotation)
    if field.default_factory is machine_zone:
        return "the machine's"
    if field.is_required():
        return f"{kind}, required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, BaseModel | SecretStr) or value in (None, "", (), {}):
        return kind
    default = f"`{json.dumps(value, default=str)}`"
    if get_origin(field.annotation) is not Literal:
        return f"**{default}**"
    return kind.replace(default, f"**{default}**")


def tables_in(kind: Any, at: str) -> Iterator[tuple[str, type[BaseModel]]]:
    if is_model(kind):
        yield at, kind
    for part in get_args(kind):
        yield from tables_in(part, f"{at}.NAME" if get_origin(kind) is dict else at)


def sections(at: str, model: type[BaseModel], seen: dict[type, str], intro: str = "") -> Iterator[str]:
    """A key that holds just one table gets no row: its meaning opens that table's section."""
    seen[model] = at
    about, rows, inner = docstrings(model), [], {}
    for name, field in model.model_fields.items():
        meaning = about.get(name, "")
        has_row = True
        for key, table in tables_in(field.annotation, f"{at}.{name}".lstrip(".")):
            if first := seen.get(table):
                meaning += f" `[{key}]` takes the keys of `[{first}]`."
                continue
            seen[table] = key
            if get_origin(field.annotation) in (dict, list, tuple):
                inner[table] = ""
                meaning += f" See `[{key}]`."
            else:
                inner[table] = meaning
                has_row = False
        if has_row:
            cells = (f"`{name}`", value_of(field), meaning.strip())
            rows.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    title = f"### `[{at}]`" if at else "### Top level"
    body = "\n".join(["| Key | Value | Meaning |", "|---|---|---|", *rows, ""])
    yield "\n\n".join(filter(None, [title, intro, body]))
    for table, meaning in inner.items():
        yield from sections(seen[table], table, seen, meaning)


def plugin_models() -> Iterator[tuple[str, type[BaseModel]]]:
    """A plugin's config is the one of its own settings classes that no other holds."""
    for id in BUNDLED:
        module = importlib.import_module(f"replylane.host.bundled.{id}")
        own = [m for m in vars(module).values() if is_model(m) and m.__module__.startswith(module.__name__)]
        held = {
            table for m in own for f in m.model_fields.values() for _, table in tables_in(f.annotation, "")
        }
        at = "tools.web_search" if id == "web_search" else f"plugins.entries.{id}.config"
        yield from ((at, model) for model in own if model not in held)


def page() -> str:
    seen: dict[type, str] = {}
    roots = [("", FileSettings), *CHANNELS.items(), *plugin_models()]
    reference = [section for at, model in roots for section in sections(at, model, seen)]
    return "\n".join([PAGE.read_text("utf-8").partition(MARK)[0] + MARK, *reference])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
