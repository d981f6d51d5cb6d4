"""Replays behaviour recorded from OpenClaw. HOOK_CASES names another file of cases to replay.

They run as under `[plugins] fail_closed = false`.
Where replylane differs on purpose, a case holds our result, and its `differs` says why.
Time is simulated, so a case's sleeps and budgets cost nothing and always end in the same order.
"""

import asyncio
import contextlib
import copy
import json
import logging
import os
import selectors
from pathlib import Path
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin

import msgspec
import pytest
from msgspec.structs import replace

from replylane.dispatcher import NotSent, ReplyPayload, create_reply_dispatcher
from replylane.hooks import catalog, events
from replylane.hooks.registration import PluginError, build_registration
from replylane.hooks.runner import HookFailed, HookRunner

CASES_FILE = Path(os.environ.get("HOOK_CASES") or Path(__file__).parent / "cases/hooks.json")
CASES = json.loads(CASES_FILE.read_text("utf-8-sig"))["cases"]
SCRIPT_KEYS = {"id", "plugin", "mutates", "sleep_ms", "throws", "returns", "is_async"}


class SkipsAhead(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "the case waits for ever"
        self.now += timeout
        return super().select(0)


class SimulatedTimeLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.clock = SkipsAhead()
        super().__init__(self.clock)

    def time(self):
        return self.clock.now


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(case, caplog):
    replay = {"hook": replay_hook, "matcher": replay_matcher, "dispatcher": replay_dispatcher}[case["type"]]
    with asyncio.Runner(loop_factory=SimulatedTimeLoop) as loop:
        actual, expected = loop.run(replay(case, caplog))
    assert actual == expected


def build(hint, given=None):
    """A value of this type from a case's partial one. What is missing but required is left blank."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return None if given is None and NoneType in arguments else build(arguments[0], given)
    if isinstance(hint, type) and issubclass(hint, msgspec.Struct):
        given = given or {}
        fields = [
            field for field in msgspec.structs.fields(hint) if field.required or field.encode_name in given
        ]
        return hint(**{field.name: build(field.type, given.get(field.encode_name)) for field in fields})
    if origin is tuple:
        return tuple(build(arguments[0], item) for item in given or ())
    if given is not None:
        return copy.deepcopy(given)
    if origin is Literal:
        return arguments[0]
    return (origin or hint)() if (origin or hint) in (str, int, float, bool, dict, asyncio.Event) else None


def try_to_mutate(event, path, value):
    *parents, last = path.split(".")
    target = event
    with contextlib.suppress(AttributeError, TypeError):  # being frozen is one way not to leak
        for name in parents:
            if isinstance(target, msgspec.Struct):
                target = getattr(target, name)
            else:
                target = target[name if isinstance(target, dict) else int(name)]
        if isinstance(target, msgspec.Struct):
            setattr(target, last, value)
        elif not isinstance(target, tuple):
            target[last if isinstance(target, dict) else int(last)] = value


def scripted_handler(script, hook, original, record):
    def begin(event):
        record["calls"].append(script["id"])
        if event != original:
            record["saw"][script["id"]] = copy.deepcopy(event)
        for path, value in script.get("mutates", {}).items():
            try_to_mutate(event, path, value)

    def end():
        record["finished"].append(script["id"])
        if "throws" in script:
            raise RuntimeError(script["throws"])
        return script.get("returns")

    def inline(event, ctx):
        begin(event)
        return end()

    async def waiting(event, ctx):
        begin(event)
        if "sleep_ms" in script:
            await asyncio.sleep(script["sleep_ms"] / 1000)
        return end()

    return inline if hook.kind == "sync" and not script.get("is_async") else waiting


async def dispatch(runner, hook, case, event):
    ctx = build(hook.context, case.get("ctx"))
    if "bound_plugin" in case:
        status, result = await runner.claim_bound(case["bound_plugin"], event, ctx)
        if status == "no_handler" and case["bound_plugin"] not in case["loaded_plugins"]:
            status = "missing_plugin"  # the host tells these two apart, as it knows what is loaded
        return status, result
    if "authorized_tools" in case:
        result = await runner.run_authorized(event, ctx, case["authorized_tools"])
        return result and msgspec.convert(result, hook.result, from_attributes=True)
    if hook.kind == "sync":
        return runner.run_sync(hook, event, ctx)
    run = {"observe": runner.observe, "evaluate": runner.evaluate}.get(hook.kind, runner.run)
    return await run(hook, event, ctx)


def recorded_result(hook, case):
    """The recorded result in our types."""
    result = case["expect"].get("result")
    if result is None:
        return None
    if "bound_plugin" in case:
        return result["status"], msgspec.convert(result.get("result"), hook.result | None)
    if hook.kind == "evaluate":
        return msgspec.convert(result, list[events.Evaluation])
    if hook is catalog.BEFORE_AGENT_RUN:
        result = {**result["decision"], "plugin_id": result["plugin_id"]}
    return msgspec.convert(result, hook.result)


def meaning(result, event):
    """Leaves out error wording, and the several ways to say that nothing changed."""
    if isinstance(result, list):
        return [replace(outcome, error=outcome.error and "some") for outcome in result] or None
    if not isinstance(result, msgspec.Struct):
        return result or None
    fields = msgspec.to_builtins(result)
    fields.pop("retries", None)
    for name in ("message", "payload"):
        if hasattr(event, name) and getattr(result, name) == getattr(event, name):
            del fields[name]
    return fields or None


async def replay_hook(case, caplog):
    hook, expect = catalog.HOOKS[case["hook"]], case["expect"]
    event, original = build(hook.event, case["event"]), build(hook.event, case["event"])
    actual = {"calls": [], "saw": {}, "finished": [], "refused_at_load": []}
    registrations = []
    for script in case["handlers"]:
        handler = scripted_handler(script, hook, original, actual)
        options = {name: value for name, value in script.items() if name not in SCRIPT_KEYS}
        try:
            plugin_id = script.get("plugin", script["id"])
            registrations.append(build_registration(plugin_id, hook.name, handler, options, withholds=False))
        except PluginError:
            actual["refused_at_load"].append(script["id"])
    runner = HookRunner(registrations)
    caplog.clear()
    try:
        actual["result"] = meaning(await dispatch(runner, hook, case, event), event)
    except HookFailed as failure:
        actual["fails_closed"] = {"plugin_id": failure.plugin_id, "cause": failure.cause}
    levels = [record.levelno for record in caplog.records]
    actual["errors_logged"] = levels.count(logging.ERROR)
    actual["warnings_logged"] = levels.count(logging.WARNING)
    finished = actual.pop("finished").copy()
    await runner.close()
    assert event == original, "a handler changed the host's event"

    expected = {"refused_at_load": [], "errors_logged": 0, "warnings_logged": 0, **expect}
    expected["saw"] = {name: build(hook.event, seen) for name, seen in expect.get("saw", {}).items()}
    if "finished" in expect:
        actual["finished"] = finished
    if "fails_closed" in expect:
        expected["errors_logged"] += 1  # OpenClaw leaves logging this one to the caller
    else:
        expected["result"] = meaning(recorded_result(hook, case), event)
    return actual, expected


async def replay_matcher(case, caplog):
    try:
        options = {"matcher": case.get("matcher")}
        matcher = build_registration("plugin", "before_tool_call", lambda event: None, options).matcher
    except PluginError:
        return {"rejected": True}, case["expect"]
    return {"result": matcher and list(matcher)}, case["expect"]


class DispatcherReplay:
    """Plays a case's stages and `deliver`, and records what the dispatcher does with them."""

    def __init__(self, case):
        self.case = case
        self.trace, self.delivered, self.skipped, self.delayed = [], [], [], []
        self.heartbeat_strips = 0
        self.last_active = 0

    def note(self, line=None):
        self.last_active = asyncio.get_running_loop().time()
        if line:
            self.trace.append(line)

    def enter(self, payload):
        if asyncio.get_running_loop().time() > self.last_active:
            self.delayed.append(payload.text)
        self.note()

    async def act(self, script):
        if "sleep_ms" in script:
            await asyncio.sleep(script["sleep_ms"] / 1000)
            self.note()
        if "throws" in script:
            raise (NotSent if script.get("not_sent") else RuntimeError)(script["throws"])

    def stage(self, script):
        async def run(payload, info):
            text = payload.text or ""
            self.enter(payload)
            self.note(f"stage:{script['id']}:{text}")
            if script.get("only_text", text) != text:
                return payload
            await self.act(script)
            if script.get("cancel"):
                return None
            if "set_text" in script:
                return replace(payload, text=script["set_text"])
            return replace(payload, text=text + script["append"]) if "append" in script else payload

        return run

    async def deliver(self, payload, info):
        self.enter(payload)
        script = self.case.get("deliver", {}).get(payload.text or "", {})
        await self.act(script)
        self.delivered.append({"kind": info.kind, "payload": payload})
        self.note(f"deliver:{info.kind}:{payload.text or ''}")
        return script.get("returns")

    def transform(self, payload):
        script = self.case["transform"]
        if "drop_text" in script and payload.text == script["drop_text"]:
            return None
        return (
            replace(payload, text=(payload.text or "") + script["append"]) if "append" in script else payload
        )

    def on_heartbeat_strip(self):
        self.heartbeat_strips += 1

    def on_error(self, error, info):
        self.note(f"on_error:{info.kind}:{'timeout' if isinstance(error, TimeoutError) else error}")

    def create(self):
        options = dict(self.case.get("options", {}))
        if "transform" in self.case:
            options["transform_reply_payload"] = self.transform
        if stage := self.case.get("before_deliver"):
            options |= {"before_deliver": self.stage(stage), "before_deliver_options": budget_of(stage)}
        return create_reply_dispatcher(
            deliver=self.deliver,
            on_skip=lambda payload, info: self.skipped.append(info.reason),
            on_heartbeat_strip=self.on_heartbeat_strip,
            on_before_deliver_cancelled=lambda payload, info: self.note(f"on_cancelled:{payload.text or ''}"),
            on_error=self.on_error,
            on_idle=lambda: self.note("on_idle"),
            **options,
        )


def budget_of(stage):
    return {"timeout_ms": stage["timeout_ms"]} if "timeout_ms" in stage else {}


def without_zeros(counts):
    return {key: count for key, count in counts.items() if count}


async def replay_dispatcher(case, caplog):
    replay = DispatcherReplay(case)
    dispatcher = replay.create()
    senders = {
        "tool": dispatcher.send_tool_result,
        "block": dispatcher.send_block_reply,
        "final": dispatcher.send_final_reply,
    }
    accepted, ending = [], {}
    for step in case["steps"]:
        if step == "mark_complete":
            dispatcher.mark_complete()
        elif step == "wait_for_idle":
            try:
                receipt = msgspec.to_builtins(await dispatcher.wait_for_idle())
                counts = {kind: without_zeros(outcomes) for kind, outcomes in receipt["counts"].items()}
                ending = {"receipt": {**receipt, "counts": without_zeros(counts)}}
            except NotSent as error:
                ending = {"wait_raises": str(error)}
        elif stage := step.get("append_stage"):
            try:
                dispatcher.append_before_deliver(replay.stage(stage), **budget_of(stage))
            except ValueError:
                replay.note(f"rejected:{stage['id']}")
        else:
            accepted.append(senders[step["send"]](step["payload"]))
    actual = {
        "accepted": accepted,
        "skipped": replay.skipped,
        "heartbeat_strips": replay.heartbeat_strips,
        "delivered": replay.delivered,
        "delayed": replay.delayed,
        "trace": replay.trace.copy(),
        "queued": without_zeros(dispatcher.get_queued_counts()),
        "cancelled": without_zeros(dispatcher.get_cancelled_counts()),
        "failed": without_zeros(dispatcher.get_failed_counts()),
        **ending,
    }
    expected = {"heartbeat_strips": 0, "delayed": [], **case["expect"]}
    expected["delivered"] = [
        {**sent, "payload": msgspec.convert(sent["payload"], ReplyPayload)} for sent in expected["delivered"]
    ]
    return actual, expected
