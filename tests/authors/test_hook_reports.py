"""Faults that users of other hosts have reported in their hooks."""

import asyncio

from recording import Recorder

from replylane.host.testing import OWNER, Answer, call, until

TOOL_HOOKS = ("before_tool_call", "after_tool_call")


async def test_each_gated_call_ends_in_after_tool_call_however_it_ends(bot):
    """https://github.com/openclaw/openclaw/issues/155081"""
    seen = Recorder(*TOOL_HOOKS)

    def plugin(api):
        api.on("before_tool_call", lambda event: {"block": event.params["how"] == "blocked"}, priority=-1)

        @api.tool
        async def work(how: str) -> str:
            """Work."""
            if how == "hangs":
                await asyncio.Event().wait()
            assert how == "works"
            return "ok"

    await bot.start(plugin, seen.plugin)
    bot.model.reply(
        Answer(tool_calls=[call("work", how=how) for how in ("works", "fails", "blocked", "hangs")])
    )
    bot.say("go")
    await seen.wait("before_tool_call", 4)
    await bot.ask("/stop")
    before, after = ([event.tool_call_id for event in seen.events[hook]] for hook in TOOL_HOOKS)
    assert before == after and len(set(after)) == 4
    assert [event.error is None for event in seen.events["after_tool_call"]] == [True, False, False, False]


async def test_both_tool_hooks_name_the_session_of_the_call_in_a_subagent_too(bot):
    """https://github.com/NousResearch/hermes-agent/issues/48311"""

    def respond(request):
        if request.messages[-1].role == "tool" or request.prompt.startswith("[Your subagent"):
            return "Done."
        return Answer(
            tool_calls=[call("spawn_agent", task="look") if request.prompt == "go" else call("work")]
        )

    def plugin(api):
        @api.tool
        async def work() -> str:
            """Work."""
            return "ok"

    seen = Recorder(*TOOL_HOOKS, "session_start")
    bot.model.respond = respond
    await bot.start(plugin, seen.plugin)
    bot.say("go", OWNER)
    await until(lambda: len(seen.events["after_tool_call"]) == 2)
    parent, child = (event.session_id for event in seen.events["session_start"])
    for hook in TOOL_HOOKS:
        assert {ctx.tool_name: ctx.session_id for ctx in seen.contexts[hook]} == {
            "spawn_agent": parent,
            "work": child,
        }


async def test_the_compact_command_fires_the_compaction_hooks_with_the_messages(bot):
    """https://github.com/openclaw/openclaw/issues/9527"""
    seen = Recorder("before_compaction", "after_compaction")
    await bot.start(seen.plugin)
    for number in range(6):
        await bot.ask(f"note {number}")
    bot.model.reply("Six notes.")
    await bot.ask("/compact")
    [before], [after] = seen.events["before_compaction"], seen.events["after_compaction"]
    assert before.messages[0].content == "note 0" and before.message_count == 12
    assert after.compacted_count == before.compacting_count > 0
