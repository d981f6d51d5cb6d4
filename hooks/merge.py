"""How a handler's result is checked, and how the results of several handlers become one."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, cast

import msgspec
from msgspec.structs import asdict, replace

from . import events
from .dispatch import payload_fields, without_none
from .messages import ReplyPayload

log = logging.getLogger(__name__)

MAX_APPROVAL_MS = 600_000
HOST_FIELDS = ("plugin_id", "retries", "contributions")
"""Fields of a merged result that no handler may set."""
_PAYLOAD_FIELDS = {"payload", "reply"}


class MalformedResult(Exception):
    """A handler returned something that its hook does not take."""

    def __init__(self, reason: str, *, means_to_stop: bool = False) -> None:
        super().__init__(reason)
        self.means_to_stop = means_to_stop
        """It says to cancel or block, so skipping it would let through what it was to stop."""


def allows_tool(patterns: Iterable[str], tool: str) -> bool:
    """Whether a `tools_allow` list admits this tool."""
    return any(
        re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), tool, re.IGNORECASE)
        for pattern in patterns
    )


@lru_cache(maxsize=4096)
def _common_globs(one: str, other: str) -> frozenset[str]:
    """Globs that together match just the names that both of these match."""
    if "*" not in one:
        return frozenset([one] if allows_tool([other], one) else [])
    if "*" not in other or (other[0] == "*" and one[0] != "*"):
        return _common_globs(other, one)
    if one[0] != "*":
        rests = _common_globs(one[1:], other[1:]) if one[0] == other[0] else ()
        return frozenset(one[0] + rest for rest in rests)
    star_ends = _common_globs(one[1:], other)
    if other[0] == "*":
        return frozenset("*" + rest.lstrip("*") for rest in star_ends | _common_globs(one, other[1:]))
    return star_ends | {other[0] + rest for rest in _common_globs(one, other[1:])}


def _intersect(old: tuple[str, ...] | None, new: tuple[str, ...] | None) -> tuple[str, ...] | None:
    if new is None:
        return old
    patterns = [pattern.strip().lower() for pattern in new]
    if old is not None:
        patterns = [glob for one in old for other in patterns for glob in sorted(_common_globs(one, other))]
    return tuple(dict.fromkeys(patterns))


class Rule:
    """Merges one field. `old` is `None` for the first result."""

    def __init__(self, words: str, apply: Callable[[Any, Any], Any]) -> None:
        self.words = words
        self.apply = apply


FIRST = Rule("first wins", lambda old, new: new if old is None else old)
LAST = Rule("last wins", lambda old, new: old if new is None else new)
CHAINED = Rule("chained", LAST.apply)
JOIN = Rule("joined", lambda old, new: "\n\n".join(filter(None, (old, new))) or None)
ADD = Rule("added up", lambda old, new: new if old is None else old + new)
ANY = Rule("true if any is", lambda old, new: old or new)
INTERSECT = Rule("intersected", _intersect)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(cast("Mapping[Any, Any]", value))
    if isinstance(value, str):
        return str.__str__(value)
    raise TypeError(f"a result cannot hold a {type(value).__name__}")


def _fields(value: Any) -> dict[str, Any]:
    return asdict(value) if isinstance(value, msgspec.Struct) else {**value}


class Merge:
    """Merges field by field. `stop` names the flag that skips the remaining handlers."""

    words = ""
    """For the reference: what the rules do not say."""

    def __init__(self, *, stop: str | None = None, **rules: Rule) -> None:
        self.stop = stop
        self.rules = rules
        self._chained = [name for name, rule in rules.items() if rule is CHAINED]

    def read(self, raw: Any, result_type: Any) -> Any:
        """A checked copy of what a handler returned. Raises `TypeError` or `ValueError`."""
        # Typed results are taken apart too, since building one checks nothing.
        fields = msgspec.to_builtins(raw, builtin_types=(bytes, bytearray), enc_hook=_plain)
        msgspec.json.encode(fields)  # text that cannot be stored must fail here, and not later in the lane
        if result_type != dict[str, str]:
            fields = without_none(fields)
            for name in _PAYLOAD_FIELDS & fields.keys():
                fields[name] = payload_fields(fields[name])
        result = msgspec.convert(fields, result_type)
        for name in HOST_FIELDS:
            if getattr(result, name, None):
                raise ValueError(f"`{name}` is set by the host")
        return result

    def means_to_stop(self, raw: Any) -> bool:
        """Whether a result, malformed or not, says to stop the operation."""
        return self.stop is not None and bool(_fields(raw).get(self.stop))

    def view(self, event: Any, merged: Any) -> Any:
        """The event as the next handler sees it."""
        if merged is None or not self._chained:
            return event
        latest = {name: value for name in self._chained if (value := getattr(merged, name)) is not None}
        return replace(event, **latest)

    def add(self, merged: Any, new: Any, event: Any, plugin_id: str) -> Any:
        rules = self.rules.items()
        return replace(
            new, **{name: rule.apply(getattr(merged, name, None), getattr(new, name)) for name, rule in rules}
        )

    def ending(self, new: Any) -> str | None:
        """The word for the trace, if this result skips the remaining handlers."""
        if self.stop is not None and getattr(new, self.stop):
            return "cancelled" if self.stop == "cancel" else "blocked"
        return None

    def changes(self, new: Any, seen: Any) -> bool:
        """Whether a result says anything, given the event that its handler saw."""
        for name in new.__struct_fields__:
            value = getattr(new, name)
            if name in self._chained:
                if value is not None and value != getattr(seen, name):
                    return True
            elif value or (value is not None and name == "tools_allow"):
                return True
        return False


def _untrusted(payload: ReplyPayload) -> ReplyPayload:
    return replace(payload, trusted_local_media=False) if payload.trusted_local_media else payload


class Claim(Merge):
    """The first result with `handled` is taken whole, and no later handler runs."""

    def read(self, raw: Any, result_type: Any) -> Any:
        return None if raw == {} else super().read(raw, result_type)

    def add(self, merged: Any, new: Any, event: Any, plugin_id: str) -> Any:
        if not new.handled:
            return None
        reply = getattr(new, "reply", None)
        return new if reply is None else replace(new, reply=_untrusted(reply))

    def ending(self, new: Any) -> str | None:
        return "claimed" if new.handled else None

    def changes(self, new: Any, seen: Any) -> bool:
        return False


class Payload(Merge):
    words = "Handlers neither see nor grant `trusted_local_media`, and it is lost once the media change."

    def view(self, event: Any, merged: Any) -> Any:
        event = super().view(event, merged)
        payload = _untrusted(event.payload)
        return event if payload is event.payload else replace(event, payload=payload)

    def add(self, merged: Any, new: Any, event: Any, plugin_id: str) -> Any:
        if new.payload is not None:
            before = super().view(event, merged).payload
            trusted = before.trusted_local_media and before.media == new.payload.media
            new = replace(new, payload=replace(new.payload, trusted_local_media=trusted))
        return super().add(merged, new, event, plugin_id)


class Prompt(Merge):
    def read(self, raw: Any, result_type: Any) -> Any:
        fields = _fields(raw)
        try:
            msgspec.convert(fields.get("tools_allow"), tuple[str, ...] | None)
        except msgspec.ValidationError:
            # Skipping this handler, as for any other mistake, would leave every tool on.
            log.info("tools_allow must be a list of names, so this turn gets no tools")
            fields["tools_allow"] = ()
        return super().read(fields, result_type)


class RunGate(Merge):
    words = "A block skips the remaining handlers."

    def read(self, raw: Any, result_type: Any) -> Any:
        result: events.BeforeAgentRunResult = super().read(raw, result_type)
        if result.outcome == "pass":
            if result != events.BeforeAgentRunResult("pass"):
                raise ValueError("a pass takes no other field")
        elif any(
            text is not None and not text.strip()
            for text in (result.reason or "", result.message, result.category)
        ):
            raise ValueError("a block needs a `reason`, and none of its strings may be blank")
        return result

    def add(self, merged: Any, new: Any, event: Any, plugin_id: str) -> Any:
        return replace(new, plugin_id=plugin_id) if merged is None or new.outcome == "block" else merged

    def ending(self, new: Any) -> str | None:
        return "blocked" if new.outcome == "block" else None

    def changes(self, new: Any, seen: Any) -> bool:
        return False


class Finalize(Merge):
    words = (
        "Every handler runs. The first `finalize` beats `revise`, which beats `continue`. "
        "Reasons to revise are joined, and retries are tried in running order."
    )

    def add(self, merged: Any, new: Any, event: Any, plugin_id: str) -> Any:
        result = events.BeforeAgentFinalizeResult
        before = merged or result()
        if before.action == "finalize" or new.action is None:
            return merged
        if new.action != "revise":
            outranked = before.action == "revise" and new.action == "continue"
            return merged if outranked else result(new.action, new.reason)
        retries = before.retries
        if new.retry is not None and (instruction := new.retry.instruction.strip()):
            retries = (*retries, replace(new.retry, instruction=instruction))
        reason = JOIN.apply(before.reason if before.action == "revise" else None, new.reason)
        return result("revise", reason, retries[0] if retries else None, retries)


class ToolGate(Merge):
    words = (
        "A request for approval freezes `params`, so the owner approves what will run. A later block wins."
    )

    def read(self, raw: Any, result_type: Any) -> Any:
        fields = _fields(raw)
        if fields.get("require_approval") is None:
            return super().read(fields, result_type)
        approval = _fields(fields["require_approval"])
        callback = approval.pop("on_resolution", None)
        if callback is not None and not callable(callback):
            raise TypeError("`on_resolution` must be a function")
        result = super().read({**fields, "require_approval": approval}, result_type)
        request = result.require_approval
        request = replace(
            request, on_resolution=callback, timeout_ms=min(request.timeout_ms, MAX_APPROVAL_MS)
        )
        return replace(result, require_approval=request)

    def add(self, merged: Any, new: Any, event: Any, plugin_id: str) -> Any:
        if merged is not None and merged.require_approval is not None:
            new = replace(new, params=None)
        elif new.require_approval is not None:
            new = replace(new, require_approval=replace(new.require_approval, plugin_id=plugin_id))
        return super().add(merged, new, event, plugin_id)


class WriteGate(Merge):
    def add(self, merged: Any, new: Any, event: Any, plugin_id: str) -> Any:
        return replace(new, message=None) if new.block else super().add(merged, new, event, plugin_id)


class SpawnGate(Merge):
    words = "An `error` skips the remaining handlers."

    def means_to_stop(self, raw: Any) -> bool:
        return _fields(raw).get("status") != "ok"

    def ending(self, new: Any) -> str | None:
        return "blocked" if new.status == "error" else None

    def changes(self, new: Any, seen: Any) -> bool:
        return new.thread_binding_ready


class Environment(Merge):
    words = "A map of variable names to values. For each name, the last wins."

    def add(self, merged: Any, new: Any, event: Any, plugin_id: str) -> Any:
        return new if merged is None else merged | new

    def changes(self, new: Any, seen: Any) -> bool:
        return bool(new)


class Contributions(Merge):
    words = "Every handler's contribution is kept."

    def add(self, merged: Any, new: Any, event: Any, plugin_id: str) -> Any:
        if isinstance(new, events.Contribution):
            piece = events.Contribution(new.text, new.placement, new.priority)
        else:
            piece = new.contribution
        pieces: list[events.Contribution] = [] if merged is None else [*merged.contributions]
        if piece is not None and piece.text:
            pieces.append(piece)
        pieces.sort(key=lambda piece: -piece.priority)
        return replace(super().add(merged, new, event, plugin_id), contributions=tuple(pieces))
