"""Accepts two slips of small models: a value written as a JSON string, and null for a parameter left out."""

from typing import Any, cast

import msgspec

Schema = dict[str, Any]

_DEEPEST = 8
_TYPES: dict[type, set[str]] = {
    dict: {"object"},
    list: {"array"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    type(None): {"null"},
}


def parse_arguments(text: str) -> dict[str, Any]:
    """Raises `ValueError` or `RecursionError`."""
    given = msgspec.json.decode(text.strip() or "{}", type=dict[str, Any] | str | None)
    return msgspec.json.decode(given, type=dict[str, Any]) if isinstance(given, str) else given or {}


def as_meant(arguments: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """Whatever the schema allows as it stands is left as it is."""
    return _mended(arguments, schema, schema, _DEEPEST)


def _mended(value: Any, schema: Any, root: Schema, depth: int) -> Any:
    choices = _choices(schema, root, depth)
    if isinstance(value, str) and not _allows(choices, {"string"}):
        value = _decoded(value, choices)
    kinds = _kinds(value)
    fitting = [choice for choice in choices if _allows([choice], kinds)]
    if len(fitting) != 1:
        return value
    [choice] = fitting
    if isinstance(value, list):
        return [_mended(item, choice.get("items"), root, depth - 1) for item in cast(list[Any], value)]
    if not isinstance(value, dict):
        return value
    properties = _table(choice.get("properties"))
    mended: dict[str, Any] = {}
    for name, given in cast(dict[str, Any], value).items():
        if name in _list(choice.get("required")) or not _is_left_out(given, name, choice, root, depth):
            mended[name] = _mended(given, properties.get(name), root, depth - 1)
    return mended


def _is_left_out(given: Any, name: str, parent: Schema, root: Schema, depth: int) -> bool:
    """Whether it is a null, bare or in a string, that the parameter does not take."""
    if given not in (None, "null"):
        return False
    schema = _table(parent.get("properties")).get(name, parent.get("additionalProperties"))
    if schema is False:
        return True
    return not _allows(_choices(schema, root, depth), {"null"} if given is None else {"null", "string"})


def _decoded(text: str, choices: list[Schema]) -> Any:
    try:
        value = msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return text
    return value if _allows(choices, _kinds(value)) else text


def _choices(given: Any, root: Schema, depth: int) -> list[Schema]:
    """The alternatives, with references followed. An MCP server's schema can hold anything."""
    schema = _table(given) if depth > 0 else {}
    if isinstance(reference := schema.get("$ref"), str):
        target = root
        for part in reference.split("/")[1:]:
            target = _table(target.get(part))
        return _choices(target, root, depth - 1)
    alternatives = _list(schema.get("anyOf") or schema.get("oneOf"))
    return [choice for each in alternatives for choice in _choices(each, root, depth - 1)] or [schema]


def _allows(choices: list[Schema], kinds: set[str]) -> bool:
    named = (_list(choice.get("type")) or [choice.get("type")] for choice in choices)
    return any(name is None or str(name) in kinds for names in named for name in names)


def _kinds(value: object) -> set[str]:
    return _TYPES.get(type(value), set())


def _table(value: Any) -> Schema:
    return cast(Schema, value) if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    return cast(list[Any], value) if isinstance(value, list) else []
