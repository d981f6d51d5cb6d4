"""Writes docs/hooks.md and hooks/subscribe.py from the hook catalog. Run it after changing a hook."""

# ruff: noqa: E501

import ast
import inspect
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

import msgspec

from replylane.hooks.catalog import HOOKS
from replylane.hooks.merge import HOST_FIELDS
from replylane.hooks.messages import InboundMessage

ROOT = Path(__file__).resolve().parent.parent
OWNERS = {kind: hook for hook in HOOKS.values() for kind in (hook.event, hook.result)}
"""The hook under which an event or a result is described."""
DESCRIBED_IN = {InboundMessage: "hooks/messages.py"}
"""Types whose notes are for the authors of channels, and are left out here."""

HEAD = """\
# Hooks

<!-- Written by docs/generate_hooks.py. Edit that file or the declarations, not this page. -->

A hook lets a [plugin](plugins.md) watch or change one step of the bot's work. Subscribe to it by name:

```python
from replylane.hooks import PluginApi


def register(api: PluginApi) -> None:
    @api.on("message_sending", previews="filter")
    async def redact(event, ctx):
        return {"content": event.content.replace("hunter2", "[hidden]")}
```

`api.on(name, handler)` does the same. A handler takes `(event)` or `(event, ctx)`. Events are frozen, so to change
something, return the hook's result as a dict or as its class from `replylane.hooks`. Return `None` to leave things
as they are.

{index}

## Kinds

Handlers start by descending `priority`, and then in the order of registration. The hook's kind says how they run:

- **Observe** handlers run side by side, and their results are ignored. One that is 5,000 events behind misses further ones.
- **Modify** handlers run one at a time, and their results are merged.
- **Gate** handlers do the same, but a result with `block` or `cancel` skips the rest.
- **Claim** handlers run until one returns `handled`, and that result is taken whole.
- **Sync** handlers run inline with no budget, so each must be a quick plain `def`.
- **Evaluate** handlers run side by side, and each gives its own outcome.

## Options

Every hook takes `priority` and `registration_id`, which names an evaluator. All but sync hooks take `timeout_ms` and
`cancel_on_timeout`. The rest apply where an entry lists them:

- `fail_closed` says whether a [failure](#failures) stops the operation.
- `previews` is [`"filter"` or `"ignore"`](plugins.md#changing-replies). On `transform_llm_output` and `before_agent_finalize`, only `"ignore"` keeps streaming on.
- `matcher` lists the tool names to run for, without wildcards.
- `eligible_triggers` limits it to `user`, `heartbeat`, `cron` or `event` turns, and `eligible_dispatch_kinds` to `agent` or `acp`.
- `requires_tool_authority` runs it once the turn's tools are settled. It can then return only `prepend_context` and `append_context`.

## Budgets

A handler's time limit is the first of these that is set: `timeouts.HOOK` or `timeout_ms` under
`[plugins.entries.ID.hooks]`, the handler's own `timeout_ms`, and the hook's default. Without any, only the surrounding
step's deadline applies.

At the limit the host stops waiting, but the handler runs on unless it is async and has `cancel_on_timeout`. So call
`ctx.hook_invocation.assert_active()` before a side effect, and give blocking calls a timeout.

## Failures

A handler fails if it raises, runs out of time or returns a malformed result. The failure shows in `replylane trace`,
and the hook's policy applies:

- **Skip**, the default, goes on without it. It refuses instead if the author or operator set `fail_closed`, or if the malformed result meant to block.
- **Withhold** [holds the reply](delivery.md#held-items), or leaves the transcript entry unstored. A handler opts out with `fail_closed=False` or `previews="ignore"`, and `[plugins] fail_closed = false` changes the default.
- **Refuse** stops the operation.

## Reading the entries

Each entry opens with the hook's kind, and with its default budget and failure policy where it has them.
In a type, `?` allows `None`, and `[]` means a tuple. A result's field also says how several handlers' values are merged:
`chained` gives each handler the previous one's value, and `joined` puts blank lines between them.

"""

TOPICS = {
    "messages": "Messages",
    "turn": "Turns",
    "tools": "Tools and transcripts",
    "context": "History",
    "lifecycle": "Sessions and background work",
    "skills": "Skills",
}
"""A section's title, by the module that holds its hooks' events."""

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


def anchor(heading):
    return heading.lower().replace(".", "").replace(" ", "-")


def link(words, heading):
    return f"[{words}](#{anchor(heading)})"


def heading_of(kind):
    """`CompactionPlan` must not share its anchor with `compaction.plan`."""
    if kind in OWNERS:
        return OWNERS[kind].name
    return kind.__name__ + " type" * (anchor(kind.__name__) in map(anchor, HOOKS))


def spell(hint, mentioned):
    """A type as the reference shows it. Classes of ours are linked, and added to `mentioned`."""
    words = []
    for member in members(hint):
        origin, arguments = get_origin(member), get_args(member)
        if origin is Literal:
            words += [f'`"{value}"`' for value in arguments]
        elif origin in (tuple, Sequence):
            item = spell(arguments[0], mentioned)
            words.append(f"({item})[]" if " " in item else f"{item}[]")
        elif origin in (dict, Callable):
            words.append("dict" if origin is dict else "function")
        elif member.__module__.startswith("replylane."):
            if member not in mentioned and member not in OWNERS:
                mentioned.append(member)
            words.append(link(member.__name__, heading_of(member)))
        elif member is not NoneType:
            words.append(member.__name__)
    if NoneType not in members(hint):
        return ", ".join(words)
    return words[0] + "?" if len(words) == 1 else ", ".join([*words, "None"])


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


def rules_of(record):
    """How each field of a result is merged. A shared base has the rules on which all its results agree."""
    hooks = [hook for hook in HOOKS.values() if hook.result is record]
    hooks = hooks or [hook for hook in HOOKS.values() if hook.result.__base__ is record]
    return dict(set.intersection(*(set(hook.merge.rules.items()) for hook in hooks))) if hooks else {}


def fields(record, mentioned):
    """The fields by type on one line, and a list item for each that has a note. A base's fields stand once."""
    notes = {} if record in DESCRIBED_IN else field_notes(record)
    rules, base = rules_of(record), record.__base__
    is_result = record in OWNERS and OWNERS[record].result is record
    inherited = set(base.__struct_fields__) - inspect.get_annotations(record).keys()
    by_type, noted = {}, []
    for field in msgspec.structs.fields(record):
        rule = rules.get(field.name)
        if field.name in inherited and rule is rules_of(base).get(field.name):
            continue
        facts = [spell(field.type, mentioned), is_result and field.required and "required"]
        kind = "; ".join(filter(None, [*facts, rule and rule.words]))
        if field.name in notes:
            noted.append(f"- `{field.name}` ({kind}): {notes[field.name]}")
        else:
            by_type.setdefault(kind, []).append(f"`{field.name}`")
    plain = [f"extends {spell(base, mentioned)}"] if inherited else []
    plain += [f"{', '.join(names)} ({kind})" for kind, names in by_type.items()]
    return "; ".join(plain), noted


def methods(kind):
    """As `fields`, for a class that has methods."""
    plain, noted = [], []
    for name, method in inspect.getmembers(kind, inspect.isfunction):
        if not name.startswith("_"):
            wait = "await " if inspect.iscoroutinefunction(method) else ""
            call = f"`{wait}{name}({', '.join(list(inspect.signature(method).parameters)[1:])})`"
            if method.__doc__:
                noted.append(f"- {call}: {inspect.getdoc(method)}")
            else:
                plain.append(call)
    return ", ".join(plain), noted


def describe_hook(hook, usual_context, mentioned):
    traits = [hook.kind.capitalize()]
    if hook.budget_ms:
        traits.append(f"{hook.budget_ms // 1000} s")
    if hook.on_failure != "skip":
        traits.append(hook.on_failure)
    facts = [f"**{', '.join(traits)}.**", hook.description]
    if hook.context is not usual_context:
        facts.append(f"Context: {spell(hook.context, mentioned)}.")
    if hook.own_options:
        facts.append("Options: " + ", ".join(f"`{name}`" for name in hook.own_options) + ".")
    if hook.merge.stop and hook.kind != "gate":
        facts.append(f"`{hook.merge.stop}` skips the remaining handlers.")
    lines = [f"### {hook.name}", " ".join([*facts, hook.merge.words]).strip()]
    for record in filter(is_record, (hook.event, hook.result)):
        plain, noted = fields(record, mentioned)
        lines += [f"- `{record.__name__}`: {plain}".rstrip(), *(f"  {item}" for item in noted)]
    return "\n".join(lines)


def describe_type(kind, mentioned):
    lines = [f"### {heading_of(kind)}", *([" ".join(kind.__doc__.split())] if kind.__doc__ else [])]
    if kind in DESCRIBED_IN:
        lines.append(f"[Its source](../{DESCRIBED_IN[kind]}) explains each field.")
    plain, noted = fields(kind, mentioned) if is_record(kind) else methods(kind)
    return "\n".join([*lines, "", *filter(None, [plain, *noted])])


def reference():
    topics, index, sections, mentioned = {}, [], [], []
    for hook in HOOKS.values():
        topics.setdefault(TOPICS[hook.event.__module__.rpartition(".")[2]], []).append(hook)
    for title, hooks in topics.items():
        index.append(f"- **{title}:** " + ", ".join(link(hook.name, hook.name) for hook in hooks))
        [(context, _)] = Counter(hook.context for hook in hooks).most_common(1)
        sections += [f"## {title}", f"The usual context is {spell(context, mentioned)}."]
        sections += [describe_hook(hook, context, mentioned) for hook in hooks]
    sections.append("## Types")
    for kind in mentioned:  # grows as types mention others
        sections.append(describe_type(kind, mentioned))
    return HEAD.replace("{index}", "\n".join(index)) + "\n\n".join(sections) + "\n"


FILES = {"docs/hooks.md": reference, "hooks/subscribe.py": subscribe}

if __name__ == "__main__":
    for path, generate in FILES.items():
        (ROOT / path).write_text(generate(), encoding="utf-8")
