"""A plugin's durable values, which `replylane.hooks.PluginState` documents."""

import inspect
from collections.abc import Callable
from typing import Any

import msgspec

from ..runtime.tasks import KeyedSlots
from ..store.state import StateTable
from ..store.values import to_json
from .calling import Caller, from_any_thread
from .checking import MAX_VALUE_BYTES, checked_key, checked_seconds


class HostPluginState:
    def __init__(
        self, table: StateTable, caller: Caller, updates: KeyedSlots, scope: str, prefix: str = ""
    ) -> None:
        self._table = table
        self._caller = caller
        self._updates = updates
        self._scope = scope
        self._prefix = prefix

    @from_any_thread
    async def get(self, key: str) -> Any:
        return await self._table.get(self._scope, self._key(key))

    @from_any_thread
    async def set(self, key: str, value: object, *, seconds: float | None = None) -> None:
        await self._table.set(self._scope, self._key(key), _bounded(value), _lifetime(seconds))

    @from_any_thread
    async def update(
        self, key: str, change: Callable[[Any], Any], *, default: Any = None, seconds: float | None = None
    ) -> Any:
        if inspect.iscoroutinefunction(change):
            raise TypeError("`change` must be a plain function, since it may be called again")
        key = self._key(key)
        async with self._updates.hold(f"{self._scope} {key}"):  # so that only other hosts cause a retry
            while True:
                old = await self._table.raw(self._scope, key)
                new = change(msgspec.json.decode(old or to_json(default)))
                if await self._table.swap(self._scope, key, old, _bounded(new), _lifetime(seconds)):
                    return new

    @from_any_thread
    async def delete(self, key: str) -> None:
        await self._table.delete(self._scope, self._key(key))

    @from_any_thread
    async def items(self, prefix: str = "") -> dict[str, Any]:
        found: dict[str, Any] = await self._table.items(self._scope, prefix=self._key(prefix))
        return {key.removeprefix(self._prefix): value for key, value in found.items()}

    def _key(self, key: str) -> str:
        return self._prefix + checked_key(key)


def _lifetime(seconds: float | None) -> float | None:
    return None if seconds is None else checked_seconds(seconds)


def _bounded(value: object) -> object:
    if len(to_json(value).encode()) > MAX_VALUE_BYTES:
        raise ValueError(f"a state value holds at most {MAX_VALUE_BYTES // 2**20} MiB of JSON")
    return value
