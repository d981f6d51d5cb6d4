"""Keeps one handler's in-place changes from the host and from other handlers."""

from functools import cache
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from msgspec import Struct
from msgspec.structs import replace

T = TypeVar("T")
_COLLECTIONS: tuple[Any, ...] = (list, tuple, set)


def isolate(value: T) -> T:
    """Copy the dicts and lists inside a value. Frozen parts that hold none are shared."""
    item: Any = value
    kind: Any = type(value)
    if isinstance(value, Struct):
        for name in _mutable_fields(kind):
            if (inner := getattr(item, name)) is not None and inner != ():
                item = replace(item, **{name: isolate(inner)})
    elif isinstance(value, dict):
        item = {key: isolate(inner) for key, inner in item.items()}
    elif kind in _COLLECTIONS:
        item = kind(map(isolate, item))
    return item


@cache
def _mutable_fields(record: type) -> tuple[str, ...]:
    hints = get_type_hints(record)
    return tuple(name for name, hint in hints.items() if not name.startswith("_") and _may_change(hint))


def _may_change(hint: Any) -> bool:
    if hint is Any or get_origin(hint) in (dict, list):
        return True
    if isinstance(hint, type) and issubclass(hint, Struct):
        return bool(_mutable_fields(hint))
    return any(map(_may_change, get_args(hint)))
