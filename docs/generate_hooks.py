"""Writes docs/hooks.md and hooks/subscribe.py from the hook catalog. Run it after changing a hook."""

# ruff: noqa: E501

import ast
import inspect
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

import msgspec

from replylane.hooks.catalog import HOOKS
from replylane.hooks.merge import HOST_FIELDS

ROOT = Path(__file__).resolve().parent.parent

HEAD = """\
# Hooks

<!-- Written by docs/generate_hooks.py. Edit that file or the declarations, not this page. -->

A plugin subscribes to a hook by name, inside its `register` function:

```python
from replylane.hooks import PluginApi


def register(api: PluginApi) -> None:
    @api.on("message_sending", priority=10, fail_closed=True, previews="filter")
    async def redact(event, ctx):
        return {"content": event.content.replace("hunter2", "[hidden]")}
```

`api.on(name, handler, **options)` does the same. A handler is an `async def` or a plain `def`, and takes
`(event)` or `(event, ctx)`. It returns `None` for no opinion, or the hook's result as a dict or as the typed
class. Import events, contexts and results from `replylane.hooks`. They are frozen, and each handler gets its
own copy of any dict inside them. An unknown hook, a misplaced option or a wrong signature stops the plugin
from loading, with the fix named.

## Kinds

Handlers start by descending `priority`, then in the order in which they were registered.

| Kind | How its handlers run |
|---|---|
| modify | One at a time, and their results are merged. Each sees the original event, except for chained fields. |
| gate | As modify, but a block or cancel skips the rest. A false flag decides nothing. |
| claim | One at a time, until one returns `handled`. |
| observe | Side by side. Results are ignored. A handler 5,000 events behind misses further ones. |
| sync | One at a time, on the event loop, with no budget. The handler must be a quick plain `def`. |
| evaluate | Side by side. Each gives its own outcome. |

## Options

| Option | Hooks | Meaning |
|---|---|---|
| `priority` | all | Higher runs first. 0 by default. |
| `registration_id` | all | Names an evaluator in its outcome. The plugin's id by default. |
| `timeout_ms` | all but sync | The handler's budget. Ignored, with a warning, unless finite and positive. |
| `cancel_on_timeout` | all but sync | Cancel the handler when its budget expires. A thread cannot be cancelled. |
| `fail_closed` | where listed | A failure withholds the payload, skips the write, refuses the subagent or vetoes the proposal. On by default for send and transcript hooks. |
| `previews` | where listed | `"filter"`: also run on every live preview, with `event.is_preview` set. `"ignore"`: see final text only; not allowed with `fail_closed`. A handler that says neither turns previews off. `transform_llm_output` and `before_agent_finalize` see whole answers only, so there `"filter"` turns them off too. |
| `matcher` | where listed | The tool names to run for, caseless and without wildcards. All tools by default. |
| `eligible_triggers` | where listed | Any of `user`, `heartbeat`, `cron`, `event`. A bad list restricts nothing, with a warning. |
| `eligible_dispatch_kinds` | where listed | Any of `agent`, `acp`. A bad list restricts nothing, with a warning. |
| `requires_tool_authority` | where listed | Run in a second phase, once the turn's tools are settled, with `ctx.tool_authority.allows(tool)`. Only `prepend_context` and `append_context` count there. |

## Budgets

A handler's budget is the first of these that is set. `replylane hooks` shows which one is in force.

1. `plugins.entries.<id>.hooks.timeouts.<hook>` in the config, from 1 to 600,000 ms
2. `plugins.entries.<id>.hooks.timeout_ms` in the config
3. The handler's `timeout_ms`
4. The hook's default, below. A hook without one is still bounded by the deadline of the step around it.

Expiry ends the wait, not the handler. Its result is then ignored, and `ctx.hook_invocation.assert_active()`
raises, so call that before a side effect. Once 32 such calls of one handler are running, the oldest is
cancelled to make room. Shutdown cancels them all. A thread cannot be cancelled, so give blocking calls a timeout:
with 256 calls that will not end, a handler is tried only every 10 s.

A plain `def` runs on a thread, up to 64 calls at a time, so blocking code is timed out too. An `async def`
that blocks cannot be: it stops every chat, and the log names it.

## Failures

A handler fails when it raises, outlasts its budget or returns a malformed result: an unknown key, a missing
one or a wrong type. A field set to `None` counts as left out, and a string is a payload.
Every failure is logged and shows in `replylane trace`. Then the hook's policy applies:

- **skip**: the other handlers' results stand. With `fail_closed=True`, from the author or from the operator's
  `plugins.entries.<id>.hooks.fail_closed`, the handler refuses instead. So does a malformed result that says to
  cancel or block, or that is not `ok` in `subagent_spawning`.
- **withhold**: the handler may be a guard, so the reply is [held and tried again](delivery.md#held-items), or the
  transcript entry is not stored. It is skipped instead if it says `fail_closed=False` or `previews="ignore"`.
  `[plugins] fail_closed = false` skips all that do not say `fail_closed=True`.
- **refuse**: no later handler runs, and the operation does not happen.

## All hooks

In the entries below, a `?` after a type means that the value may be `None`.

"""

OPTION_TYPES = {
    "fail_closed": "bool",
    "previews": "Previews",
    "matcher": "list[str] | tuple[str, ...]",
    "eligible_triggers": "Sequence[e.Trigger]",
    "eligible_dispatch_kinds": "Sequence[e.DispatchKind]",
    "requires_tool_authority": "bool",
    "priority": "float",
    "registration_id": "str",
    "timeout_ms": "float | None",
    "cancel_on_timeout": "bool",
}

SUBSCRIBE_HEAD = '''\
"""What a type checker knows about `api.on`. Written by docs/generate_hooks.py: do not edit."""

# ruff: noqa: E501, UP013
# fmt: off

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, TypeVar, Unpack, overload

from . import events as e
from .dispatch import Previews
from .messages import ReplyPayload
from .models import ChatMessage

E = TypeVar("E", covariant=True)
C = TypeVar("C", covariant=True)
R = TypeVar("R", contravariant=True)
T = TypeVar("T")
Async: TypeAlias = T | Awaitable[T]


class Decorator(Protocol[E, C, R]):
    def __call__(self, handler: Callable[[E, C], R] | Callable[[E], R], /) -> Callable[..., Any]: ...


'''


def members(hint):
    """The alternatives of a type, without constraints."""
    if get_origin(hint) is Annotated:
        return members(get_args(hint)[0])
    if get_origin(hint) in (Union, UnionType):
        return [member for each in get_args(hint) for member in members(each)]
    return [hint]


def is_record(hint):
    return isinstance(hint, type) and issubclass(hint, msgspec.Struct)


def loose_types(hint):
    """What a checker may infer for this value in a dict, where it widens literals and cannot see keys."""
    for member in members(hint):
        origin = get_origin(member)
        if origin is tuple:
            yield f"Sequence[{' | '.join(loose_types(get_args(member)[0]))}]"
        elif origin is Literal:
            yield "str"
        elif origin is dict:
            yield "Mapping[Any, Any]"
        elif is_record(member):
            yield ("e." if ".events." in member.__module__ else "") + member.__name__
            yield "Mapping[Any, Any]"
        elif member is not NoneType:
            yield member.__name__


def returned(hook):
    if hook.result is NoneType:
        return "None"
    if not is_record(hook.result):
        return "Mapping[str, str] | None"
    fields = [field for field in msgspec.structs.fields(hook.result) if field.name not in HOST_FIELDS]
    values = dict.fromkeys(name for field in fields for name in loose_types(field.type))
    return f"e.{hook.result.__name__} | Mapping[str, {' | '.join(values)} | None] | None"


def subscribe():
    aliases, overloads = {}, []
    for hook in HOOKS.values():
        prefix = "Sync" if hook.kind == "sync" else ""
        options = prefix + "".join(hook_option.title().replace("_", "") for hook_option in hook.own_options)
        options += "Options"
        keys = ", ".join(f'"{name}": {OPTION_TYPES[name]}' for name in hook.options)
        aliases[options] = f'{options} = TypedDict("{options}", {{{keys}}}, total=False)'
        result = "Observed" if hook.kind == "observe" else hook.event.__name__.removesuffix("Event")
        value = returned(hook) if hook.kind == "sync" else f"Async[{returned(hook)}]"
        aliases[result] = f"{result}: TypeAlias = {value}"
        event, context = f"e.{hook.event.__name__}", f"e.{hook.context.__name__}"
        # One overload for each arity, since mypy cannot type a lambda against a union of callables.
        for handler, gives in (
            (f" handler: Callable[[{event}, {context}], {result}],", "None"),
            (f" handler: Callable[[{event}], {result}],", "None"),
            ("", f"Decorator[{event}, {context}, {result}]"),
        ):
            parameters = f'self, name: Literal["{hook.name}"],{handler} **options: Unpack[{options}]'
            overloads.append(f"    @overload\n    def on({parameters}) -> {gives}: ...\n")
    lines = sorted(aliases.values(), key=lambda line: "TypeAlias" in line)
    return SUBSCRIBE_HEAD + "\n".join(lines) + "\n\n\nclass Subscriber(Protocol):\n" + "".join(overloads)


def spell(hint, mentioned):
    """A type as the reference shows it. Classes of ours are linked, and added to `mentioned`."""
    words = []
    for member in members(hint):
        origin, arguments = get_origin(member), get_args(member)
        if origin is Literal:
            words += [f'`"{value}"`' for value in arguments]
        elif origin in (tuple, Sequence):
            words.append(f"tuple of {spell(arguments[0], mentioned)}")
        elif origin in (dict, Callable):
            words.append("dict" if origin is dict else "function")
        elif member.__module__.startswith("replylane."):
            if member not in mentioned:
                mentioned.append(member)
            words.append(f"[{member.__name__}](#{member.__name__.lower()})")
        elif member is not NoneType:
            words.append(member.__name__)
    if NoneType in members(hint) and len(words) == 1:
        return words[0] + "?"
    return " or ".join(words + ["None"] * (NoneType in members(hint)))


def field_notes(record):
    """The docstring under each field."""
    notes = {}
    for base in reversed(record.__mro__):
        if base.__module__.startswith("replylane."):
            body = ast.parse(inspect.getsource(base)).body[0].body
            for field, below in itertools.pairwise(body):
                if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr):
                    notes[field.target.id] = " ".join(below.value.value.split())
    return notes


def fields(title, record, mentioned, rules=None, inherited=()):
    """A list item with the fields by type. Each field that has a note gets an item of its own under it."""
    notes, by_type, noted = field_notes(record), {}, []
    for field in msgspec.structs.fields(record):
        if field.name in inherited:
            continue
        note = ["Required." if title.startswith("Result") and field.required else None, notes.get(field.name)]
        if rules and field.name in rules:
            note.append(f"{rules[field.name].words.capitalize()}.")
        kind = spell(field.type, mentioned)
        if any(note):
            noted.append(f"  - `{field.name}` ({kind}): {' '.join(filter(None, note))}")
        else:
            by_type.setdefault(kind, []).append(f"`{field.name}`")
    plain = "; ".join(f"{', '.join(names)} ({kind})" for kind, names in by_type.items())
    return [f"- {title}: {plain}".rstrip(), *noted]


def describe_hook(hook, mentioned):
    facts = [hook.description, f"Context: {spell(hook.context, mentioned)}."]
    if hook.own_options:
        facts.append("Also takes " + " and ".join(f"`{name}`" for name in hook.own_options) + ".")
    if hook.merge.stop:
        facts.append(f"`{hook.merge.stop}` skips the remaining handlers.")
    items = fields(f"Event `{hook.event.__name__}`", hook.event, mentioned)
    if is_record(hook.result):
        items += fields(f"Result `{hook.result.__name__}`", hook.result, mentioned, hook.merge.rules)
    return "\n".join([f"### {hook.name}", " ".join([*facts, hook.merge.words]).strip(), *items])


def describe_type(kind, mentioned):
    lines = [f"### {kind.__name__}", *([" ".join(kind.__doc__.split())] if kind.__doc__ else [])]
    if is_record(kind) and kind.__base__ in mentioned:
        title = f"Fields beside those of {spell(kind.__base__, mentioned)}"
        return "\n".join(lines + fields(title, kind, mentioned, inherited=kind.__base__.__struct_fields__))
    if is_record(kind):
        return "\n".join(lines + fields("Fields", kind, mentioned))
    for name, method in inspect.getmembers(kind, inspect.isfunction):
        if not name.startswith("_"):
            call = f"{name}({', '.join(list(inspect.signature(method).parameters)[1:])})"
            wait = "await " if inspect.iscoroutinefunction(method) else ""
            lines.append(f"- `{wait}{call}`" + (f": {inspect.getdoc(method)}" if method.__doc__ else ""))
    return "\n".join(lines)


def reference():
    rows, sections, mentioned = ["| Hook | Kind | Budget | On failure |", "|---|---|---|---|"], [], []
    for hook in HOOKS.values():
        budget = f"{hook.budget_ms // 1000} s" if hook.budget_ms else "none"
        link = f"[{hook.name}](#{hook.name.lower().replace('.', '')})"
        rows.append(f"| {link} | {hook.kind} | {budget} | {hook.on_failure} |")
        sections.append(describe_hook(hook, mentioned))
    sections.append("## Types")
    for kind in mentioned:  # grows as types mention others
        sections.append(describe_type(kind, mentioned))
    return HEAD + "\n\n".join(["\n".join(rows), *sections]) + "\n"


FILES = {"docs/hooks.md": reference, "hooks/subscribe.py": subscribe}

if __name__ == "__main__":
    for path, generate in FILES.items():
        (ROOT / path).write_text(generate(), encoding="utf-8")
