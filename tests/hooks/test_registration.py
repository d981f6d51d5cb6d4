import functools

import pytest

from replylane.hooks import catalog, events
from replylane.hooks.registration import PluginError, build_registration


def handler(event, ctx):
    pass


async def waiting(event):
    pass


class Waiting:
    async def __call__(self, event):
        pass


def generator(event):
    yield


def test_the_catalog_declares_54_hooks_with_public_types():
    assert len(catalog.HOOKS) == 54
    for hook in catalog.HOOKS.values():
        assert {hook.event.__name__, hook.context.__name__} <= set(events.__all__)
        assert set(hook.merge.rules) <= set(getattr(hook.result, "__struct_fields__", ()))


@pytest.mark.parametrize(
    ("hook", "function", "options", "fix"),
    [
        ("mesage_sending", handler, {}, "Did you mean 'message_sending'"),
        ("storage.after_append", handler, {}, "Did you mean 'storage.afterAppend'"),
        ("zzz", handler, {}, "`replylane hooks` lists them"),
        ("message_sending", handler, {"timeoutMs": 5}, "Did you mean 'timeout_ms'"),
        ("message_sending", handler, {"matcher": ["exec"]}, "only to before_tool_call, after_tool_call"),
        ("message_sending", handler, {"priority": "high"}, "must be a number"),
        ("message_sending", handler, {"priority": float("nan")}, "must be a number"),
        ("message_sending", handler, {"fail_closed": "no"}, "True or False"),
        ("message_sending", handler, {"previews": True}, '"filter" or "ignore"'),
        ("message_sending", handler, {"previews": "ignore", "fail_closed": True}, 'Use previews="filter"'),
        ("message_sending", lambda: None, {}, "(event) or (event, ctx)"),
        ("message_sending", lambda a, b, c: None, {}, "not (a, b, c)"),
        ("message_sending", "text", {}, "must be a function"),
        ("message_sending", generator, {}, "not `yield`"),
        ("before_tool_call", handler, {"fail_closed": False}, "always fails closed"),
        ("before_tool_call", handler, {"matcher": ["Bash"]}, "called 'exec'"),
        ("before_tool_call", handler, {"matcher": ["web_*"]}, "no wildcard"),
        ("before_tool_call", handler, {"matcher": ["exec", " "]}, "list of tool names"),
        ("tool_result_persist", handler, {"timeout_ms": 5}, "no budget"),
        ("tool_result_persist", waiting, {}, "not `async def`"),
        ("tool_result_persist", functools.partial(waiting), {}, "not `async def`"),
        ("before_message_write", Waiting(), {}, "not `async def`"),
    ],
)
def test_a_mistake_names_the_plugin_and_the_fix(hook, function, options, fix):
    with pytest.raises(PluginError, match="plugin mine") as caught:
        build_registration("mine", hook, function, options)
    assert fix in str(caught.value)


@pytest.mark.parametrize(
    ("own", "operator", "expected"),
    [
        (None, {}, (15_000, "default")),
        (20.9, {}, (20, "plugin")),
        (0, {}, (15_000, "default")),
        (float("inf"), {}, (15_000, "default")),
        (20, {"timeout_ms": 30, "timeouts": {"agent_end": 40}}, (30, "hooks.timeout_ms")),
        (20, {"timeout_ms": 30, "timeouts": {"message_sending": 40}}, (40, "hooks.timeouts")),
    ],
)
def test_the_budget_in_force_and_its_source(own, operator, expected):
    registration = build_registration("p", "message_sending", handler, {"timeout_ms": own}, **operator)
    assert (registration.timeout_ms, registration.timeout_source) == expected


@pytest.mark.parametrize(
    ("operator", "fix"),
    [
        ({"timeouts": {"message_sendng": 5}}, "Did you mean 'message_sending'"),
        ({"timeout_ms": 600_001}, "1 to 600000"),
        ({"fail_closed": True}, "plugins.entries.p"),
    ],
)
def test_an_operators_mistake_names_the_fix(operator, fix):
    with pytest.raises(PluginError, match=fix):
        build_registration("p", "message_sending", handler, {"previews": "ignore"}, **operator)


def test_the_operators_fail_closed_reaches_only_hooks_that_take_it():
    assert build_registration(
        "p", "message_sending", handler, {"fail_closed": False}, fail_closed=True
    ).fail_closed
    assert not build_registration("p", "before_prompt_build", handler, {}, fail_closed=True).fail_closed


@pytest.mark.parametrize("triggers", [[], "cron", ["cron", "hourly"]])
def test_a_bad_eligibility_list_restricts_nothing_and_warns(triggers, caplog):
    registration = build_registration("p", "before_agent_reply", handler, {"eligible_triggers": triggers})
    assert registration.applies(None, events.TurnContext(trigger="user"))
    assert "restricts nothing" in caplog.text


@pytest.mark.parametrize(
    ("hook", "options", "withholds", "expected"),
    [
        ("message_sending", {}, True, True),
        ("reply_payload_sending", {"previews": "filter"}, True, True),
        ("tool_result_persist", {}, True, True),
        ("before_message_write", {}, True, True),
        ("message_sending", {"previews": "ignore"}, True, False),
        ("before_message_write", {"fail_closed": False}, True, False),
        ("message_sending", {}, False, False),
        ("message_sending", {"fail_closed": True}, False, True),
        ("before_tool_call", {}, False, True),
        ("subagent_spawning", {}, True, False),
    ],
)
def test_send_and_transcript_hooks_fail_closed_unless_someone_opts_out(hook, options, withholds, expected):
    built = build_registration("p", hook, lambda event: None, options, withholds=withholds)
    assert built.fail_closed is expected
