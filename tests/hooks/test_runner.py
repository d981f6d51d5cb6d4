import asyncio
import itertools
import sys

import pytest

from replylane.hooks import catalog, runner, tracing
from replylane.hooks import events as e
from replylane.hooks.budget import current_plugin
from replylane.hooks.merge import INTERSECT, allows_tool
from replylane.hooks.messages import ReplyPayload
from replylane.hooks.models import ChatMessage, ToolCall
from replylane.hooks.registration import build_registration
from replylane.hooks.runner import HookFailed, HookRunner

MESSAGE, TURN, TOOL = (
    e.MessageContext(channel_id="telegram"),
    e.TurnContext(),
    e.ToolHookContext(tool_name="exec"),
)
SENDING, SENT = e.MessageSendingEvent("1", "hi"), e.MessageSentEvent("1", "hi", True)
TOOL_CALL = e.BeforeToolCallEvent("exec", {"cmd": "ls"})


def runner_for(hook, *handlers, **options):
    """Each handler is its own plugin: a, b, c. One that is no function is returned by one."""
    functions = [each if callable(each) else lambda event, *, result=each: result for each in handlers]
    return HookRunner(
        build_registration(name, hook.name, function, options, withholds=False)
        for name, function in zip("abcdefgh", functions, strict=False)
    )


def fails(event):
    raise ValueError("private words")


async def hangs(event):
    await asyncio.Event().wait()


class Notes(list):
    id = 1

    def note(self, step, who, outcome, ms=None, details=None):
        self.append((step, who, outcome))


async def test_a_footer_cannot_undo_a_redaction_and_each_call_is_traced_and_counted():
    hooks = runner_for(
        catalog.MESSAGE_SENDING,
        lambda event: e.MessageSendingResult(event.content.replace("hi", "**")),
        fails,
        lambda event: {"content": event.content},
        lambda event: {"content": event.content + " footer"},
        {"cancel": True},
        fails,
    )
    tracing.current_trace.set(notes := Notes())
    result = await hooks.run(catalog.MESSAGE_SENDING, SENDING, MESSAGE)
    assert result == e.MessageSendingResult("** footer", cancel=True)
    outcomes = ["changed", "failed (ValueError)", "ok", "changed", "cancelled"]
    assert notes == [("message_sending", *pair) for pair in zip("abcde", outcomes, strict=True)]
    counts = [
        (each.health.calls, each.health.failures, each.health.total_ms > 0)
        for each in hooks.handlers(catalog.MESSAGE_SENDING)
    ]
    assert counts == [(1, 0, True), (1, 1, True), *[(1, 0, True)] * 3, (0, 0, False)]
    assert hooks.dispatched == {"message_sending"}


@pytest.mark.parametrize(
    "result",
    [
        "text",
        False,
        {"contnet": "x"},
        {"content": 5},
        {"content": b"x"},
        {"cancel": 0},
        {"metadata": {"key": object()}},
        e.MessageSendingResult(content=5),
        e.MessageSendingResult(cancel=0),
        e.BeforeAgentFinalizeResult(),
    ],
)
async def test_a_malformed_result_is_that_handlers_failure(result, caplog):
    hooks = runner_for(catalog.MESSAGE_SENDING, {"content": "kept"}, result)
    assert (await hooks.run(catalog.MESSAGE_SENDING, SENDING, MESSAGE)).content == "kept"
    assert "plugin b: message_sending handler <lambda> returned a malformed result" in caplog.text
    with pytest.raises(HookFailed, match="plugin a failed"):
        closed = runner_for(catalog.MESSAGE_SENDING, result, fail_closed=True)
        await closed.run(catalog.MESSAGE_SENDING, SENDING, MESSAGE)


@pytest.mark.parametrize(
    "result",
    [
        {},
        {"outcome": "pass", "plugin_id": "other"},
        {"outcome": "block", "reason": " "},
        {"outcome": "block", "reason": "why", "message": ""},
    ],
)
async def test_any_odd_decision_refuses_the_run(result):
    with pytest.raises(HookFailed):
        hooks = runner_for(catalog.BEFORE_AGENT_RUN, result)
        await hooks.run(catalog.BEFORE_AGENT_RUN, e.BeforeAgentRunEvent("p", ()), TURN)


async def test_on_a_preview_only_chosen_handlers_run_and_any_failure_raises():
    hooks = runner_for(catalog.MESSAGE_SENDING, fails, {"content": "filtered"})
    preview = e.MessageSendingEvent("1", "hi", is_preview=True)
    result = await hooks.run(
        catalog.MESSAGE_SENDING, preview, MESSAGE, where=lambda each: each.plugin_id == "b"
    )
    assert result.content == "filtered"
    with pytest.raises(HookFailed):
        await hooks.run(catalog.MESSAGE_SENDING, preview, MESSAGE)


async def test_an_expired_handler_can_tell_and_the_next_has_its_own_invocation():
    invocations = asyncio.Queue()

    async def slow(event, ctx):
        invocations.put_nowait(ctx.hook_invocation)
        await asyncio.Event().wait()

    hooks = runner_for(catalog.MESSAGE_SENDING, slow, slow)
    running = asyncio.create_task(hooks.run(catalog.MESSAGE_SENDING, SENDING, MESSAGE))
    first = await invocations.get()
    first.assert_active()
    hooks.budgets.expire()
    (await invocations.get()).assert_active()
    with pytest.raises(e.NoLongerActive):
        first.assert_active()
    await hooks.close()
    with pytest.raises(asyncio.CancelledError):  # not a result, which would send text that no filter saw
        await running


async def test_nested_changes_reach_neither_the_host_nor_other_handlers():
    seen = []

    def meddles(event, ctx):
        state, data = event.messages[0].tool_calls[0].provider_state, ctx.channel_context.channel_data
        seen.append((len(state["list"]), len(data)))
        state["list"].append(1)
        data["key"] = 1

    call = ToolCall("1", "exec", provider_state={"list": []})
    event = e.BeforePromptBuildEvent("p", (ChatMessage("assistant", tool_calls=(call,)),))
    hooks = runner_for(catalog.BEFORE_PROMPT_BUILD, meddles, meddles)
    await hooks.run(
        catalog.BEFORE_PROMPT_BUILD, event, e.TurnContext(channel_context=e.ChannelContext(channel_data={}))
    )
    assert seen == [(0, 0), (0, 0)]
    assert call.provider_state == {"list": []}


async def test_a_gate_judges_rewritten_params_which_their_author_can_no_longer_change():
    params, seen = {"cmd": ["rm"]}, []
    request = e.ApprovalRequest("t", "d", timeout_ms=10**9, on_resolution=print)

    def asks(event):
        seen.append(event.params)
        params["cmd"].append("-rf")
        return e.BeforeToolCallResult(require_approval=request)

    hooks = runner_for(catalog.BEFORE_TOOL_CALL, {"params": params}, asks, {"params": {}})
    result = await hooks.run(catalog.BEFORE_TOOL_CALL, TOOL_CALL, TOOL)
    assert seen == [result.params] == [{"cmd": ["rm"]}]
    assert result.require_approval == e.ApprovalRequest("t", "d", None, 600_000, None, print, "b")


async def test_a_claims_reply_cannot_vouch_for_local_files():
    reply = {"media_url": "/etc/passwd", "trusted_local_media": True}
    event = e.InboundClaimEvent(content="hi", channel="telegram", is_group=False)
    hooks = runner_for(catalog.INBOUND_CLAIM, e.InboundClaimResult(True, reply), fails)
    claim = await hooks.claim_bound("a", event, MESSAGE)
    assert claim == ("handled", e.InboundClaimResult(True, ReplyPayload(media_url="/etc/passwd")))
    assert await hooks.claim_bound("b", event, MESSAGE) == ("error", None)


async def test_finalize_keeps_every_retry_in_order_until_one_finalizes():
    revisions = [{"action": "revise", "retry": {"instruction": text}} for text in ("one", " ", "two")]
    hook, event = catalog.BEFORE_AGENT_FINALIZE, e.BeforeAgentFinalizeEvent("s")
    result = await runner_for(hook, *revisions).run(hook, event, TURN)
    assert (result.retry, result.retries) == (e.Retry("one"), (e.Retry("one"), e.Retry("two")))
    result = await runner_for(hook, revisions[0], {"action": "finalize"}, revisions[2]).run(hook, event, TURN)
    assert result == e.BeforeAgentFinalizeResult("finalize")


def test_intersected_globs_allow_just_what_both_allow():
    def words(letters):
        return ["".join(word) for size in range(5) for word in itertools.product(letters, repeat=size)]

    globs, names = [glob for glob in words("ab*") if len(glob) < 4], words("ab")
    allowed = {glob: {name for name in names if allows_tool([glob], name)} for glob in globs}
    assert allowed["a*b"] == {name for name in names if name.startswith("a") and name.endswith("b")}
    for one, other in itertools.product(globs, repeat=2):
        both = INTERSECT.apply((one,), (other,))
        assert {name for name in names if allows_tool(both, name)} == allowed[one] & allowed[other]


async def test_tool_authority_answers_only_during_its_phase():
    kept = []

    def recall(event, ctx):
        kept.append(ctx.tool_authority)
        return {"append_context": str([ctx.tool_authority.allows(tool) for tool in ("Read", "exec")])}

    hooks = runner_for(catalog.BEFORE_PROMPT_BUILD, recall, requires_tool_authority=True)
    result = await hooks.run_authorized(e.BeforePromptBuildEvent("p", ()), TURN, ["read"])
    assert result.append_context == "[True, False]"
    with pytest.raises(e.NoLongerActive):
        kept[0].allows("read")


async def test_contributions_are_gathered_by_priority_and_messages_chain():
    hooks = runner_for(
        catalog.CONTEXT_COLLECT, {"text": "low"}, {"text": ""}, e.ContextCollectResult("high", priority=1)
    )
    result = await hooks.run(catalog.CONTEXT_COLLECT, e.ContextCollectEvent("p", "p", (), e.Envelope()), TURN)
    assert [piece.text for piece in result.contributions] == ["high", "low"]

    def prunes(event):
        return {"messages": event.messages[1:], "dropped": 1, "contribution": {"text": "pruned"}}

    event = e.ContextPruneEvent(tuple(ChatMessage("user", text) for text in "abc"))
    result = await runner_for(catalog.CONTEXT_PRUNE, prunes, prunes).run(catalog.CONTEXT_PRUNE, event, TURN)
    assert (result.messages, result.dropped, len(result.contributions)) == (event.messages[2:], 2, 2)


async def test_an_error_refuses_a_subagent():
    hook = catalog.SUBAGENT_SPAWNING
    hooks = runner_for(hook, {"status": "ok"}, {"status": "error", "error": "no"}, {"status": "ok"})
    assert await hooks.run(hook, e.SubagentSpawningEvent("k", "main"), TURN) == e.SubagentSpawningResult(
        "error", "no"
    )


@pytest.mark.parametrize("handler", [fails, lambda event: sys.exit(), lambda event: asyncio.sleep(0)])
def test_a_sync_hook_can_fail_closed(handler):
    hook, event = catalog.BEFORE_MESSAGE_WRITE, e.BeforeMessageWriteEvent(ChatMessage("user", "raw"))
    names = runner_for(hook, handler, lambda event: {"message": ChatMessage("user", current_plugin.get())})
    assert names.run_sync(hook, event, TURN).message.content == "b"
    assert current_plugin.get() is None
    with pytest.raises(HookFailed):
        runner_for(hook, handler, fail_closed=True).run_sync(hook, event, TURN)


@pytest.mark.parametrize("fail_closed", [True, False])
async def test_a_crashed_evaluator_vetoes_only_if_it_fails_closed(fail_closed):
    hook = catalog.SKILL_PROPOSAL_EVALUATE
    event = e.SkillProposalEvaluateEvent(
        e.SkillProposal("1", "create", 1, "sha"), e.SkillInfo("s", "s"), e.SkillBundle("# S", "sha"), "apply"
    )
    hooks = runner_for(
        hook, fails, None, {"decision": "revise"}, {"decision": "block"}, fail_closed=fail_closed
    )
    outcomes = await hooks.evaluate(hook, event, e.HookContext())
    assert [outcome.vetoes for outcome in outcomes] == [fail_closed, False, False, True]


async def test_a_stuck_observer_is_bounded_starves_no_other_and_ends_at_close(monkeypatch, caplog):
    monkeypatch.setattr(runner, "MAX_PENDING_OBSERVERS", 3)
    seen = asyncio.Queue()

    async def healthy(event):
        seen.put_nowait(event)

    hooks = runner_for(catalog.MESSAGE_SENT, hangs, healthy)
    for _ in range(10):
        hooks.emit(catalog.MESSAGE_SENT, SENT, MESSAGE)
        assert await seen.get() == SENT
    assert [each.health.failures for each in hooks.handlers(catalog.MESSAGE_SENT)] == [7, 0]
    assert caplog.text.count("misses events") == 1
    assert not await hooks.drain(0.01)
    await hooks.close()
    hooks.emit(catalog.MESSAGE_SENT, SENT, MESSAGE)
    assert await hooks.drain(0)
    assert len(asyncio.all_tasks()) == 1


async def test_a_pairing_code_in_a_handlers_error_stays_out_of_the_log(caplog):
    def leaks(event):
        raise RuntimeError(event)

    hook = catalog.CHANNEL_PAIRING_REQUESTED
    hooks = runner_for(hook, leaks)
    hooks.emit(hook, e.ChannelPairingRequestedEvent("telegram", "1", "ABCD2345"), MESSAGE)
    assert await hooks.drain(20)
    assert "RuntimeError" in caplog.text and "ABCD2345" not in caplog.text


async def test_a_run_that_has_begun_ends_with_the_old_handlers():
    async def reloads(event):
        hooks.replace([])

    hooks = runner_for(catalog.MESSAGE_SENDING, reloads, {"content": "old"})
    assert hooks.has(catalog.MESSAGE_SENDING)
    assert (await hooks.run(catalog.MESSAGE_SENDING, SENDING, MESSAGE)).content == "old"
    assert not hooks.has(catalog.MESSAGE_SENDING)
