import asyncio

import pytest
from agent_kit import Heard, Tools, calls, key_of, on, result, seen, stored, use, waiting

from replylane.hooks import ChatMessage, ToolCall, replace
from replylane.host.agent import compaction
from replylane.host.config import ConfigError
from replylane.host.testing import Answer, until

SMALL = {"model": {"context_window": 2000}, "agent": {"tools": ["echo"]}}


def is_summary(request):
    return request.system.startswith(compaction.INSTRUCTIONS)


async def plant(bot, *messages):
    await bot.ask("/new")
    sessions = bot.host.store.sessions
    await sessions.save(await sessions.current(key_of()), messages)


async def fill(bot, summary="SUMMARY", turns=12):
    """A history of tool turns, larger than a small window."""
    bot.model.respond = lambda request: summary if is_summary(request) else "ok"
    history = []
    for n in range(turns):
        history += [
            ChatMessage("user", f"question {n} " + "x" * 200),
            ChatMessage("assistant", tool_calls=(ToolCall(f"c{n}", "echo"),)),
            ChatMessage("tool", f"result {n} " + "y" * 200, tool_call_id=f"c{n}"),
            ChatMessage("assistant", f"answer {n}"),
        ]
    await plant(bot, *history)


async def test_a_full_window_is_summarized_with_calls_and_results_kept_together(bot):
    heard = Heard("before_compaction", "after_compaction")
    await bot.start({"heard": heard}, **SMALL)
    await fill(bot)
    assert await bot.ask("now") == ["ok"]

    summary, request = bot.model.requests
    before, after = heard.events()
    assert "question 0" in summary.prompt and "SUMMARY" in seen(bot)[0] and "question 0" not in str(seen(bot))
    assert request.tool_results[-1].startswith("result 11") and not bot.model.refusals
    assert before.message_count == 48 == after.message_count + after.compacted_count
    assert before.compacting_count == after.compacted_count and after.token_count < before.token_count
    await bot.restart()
    await bot.ask("later")
    assert seen(bot)[:-2] == [m.content for m in request.messages] and len(await stored(bot)) == 52


@pytest.mark.parametrize("protocol", ["settings", "anthropic_settings"])
async def test_an_overflow_that_the_provider_reports_compacts_too(bot, protocol):
    bot.model.context_window = 1000
    await bot.start(model=getattr(bot.model, protocol), agent={"tools": []})
    await fill(bot)
    assert await bot.ask("now") == ["ok"]
    assert len(bot.model.refusals) == 1 and "SUMMARY" in seen(bot)[0]


@pytest.mark.parametrize(
    "summary", [Answer(status=400), "", "no shorter " * 900], ids=["fails", "empty", "long"]
)
async def test_without_a_good_summary_the_history_is_trimmed_and_the_chat_is_told(bot, summary):
    heard = Heard("after_compaction")
    await bot.start({"heard": heard}, **SMALL)
    await fill(bot, summary)
    assert await bot.ask("now") == [compaction.TRIMMED, "ok"]
    assert sum(map(is_summary, bot.model.requests)) == compaction.TRIES and not heard
    assert "question 0" not in str(seen(bot)) and (await stored(bot))[0].startswith("question 0")
    assert await bot.ask("again") == ["ok"]


async def test_a_message_during_compaction_is_answered_after_it_and_other_chats_go_on(bot):
    await bot.start(**SMALL)
    await fill(bot, Answer("SUMMARY", hold=(hold := asyncio.Event())))
    bot.say("first")
    await bot.model.request()
    bot.say("second")
    bot.say("elsewhere", 6)
    await bot.chat.wait_for(6, "ok")
    await waiting(bot, 1)
    hold.set()
    await bot.idle()
    assert seen(bot)[-3:] == ["first", "ok", "second"] and bot.chat.shown(5)[1:] == ["ok", "ok"]


async def test_what_transform_llm_input_hides_stays_out_of_a_summary_request(bot):
    def hide(event):
        return {"messages": [replace(m, content="-") if m.role == "tool" else m for m in event.messages]}

    await bot.start(on("transform_llm_input", hide), **SMALL)
    await fill(bot)
    await bot.ask("now")
    assert "question 0" in bot.model.requests[0].prompt and "result 0" not in bot.model.requests[0].prompt


async def test_context_project_chooses_the_history_without_parting_a_call_from_its_result(bot):
    projected = {
        "projection": {"keep_last": 2},
        "contribution": {"text": "noted", "placement": "append_context"},
    }
    await bot.start(on("context.project", lambda event: projected))
    await fill(bot)
    await bot.ask("now")
    assert [text[:9] for text in seen(bot)[1:]] == ["", "result 11", "answer 11", "now\n\nnote"]


async def test_context_prune_runs_under_pressure_only_and_can_spare_the_summary(bot):
    def prune(event):
        assert event.usage.input > event.token_window * 0.9
        return {"messages": event.messages[-4:], "dropped": 44, "compaction_handled": True}

    await bot.start(on("context.prune", prune), **SMALL)
    await fill(bot, turns=2)
    await bot.ask("now")
    assert len(seen(bot)) == 9 and "context.prune" not in bot.host.hooks.dispatched
    await fill(bot)
    await bot.ask("now")
    assert len(seen(bot)) == 5 and not any(map(is_summary, bot.model.requests))


@pytest.mark.parametrize("plan", [{"summary": "PLANNED"}, {"instructions": "Keep the numbers."}])
async def test_compaction_plan_sets_the_cut_and_the_summary_or_its_instructions(bot, plan):
    await bot.start(on("compaction.plan", lambda event: {"plan": plan | {"keep_last": 1}}), **SMALL)
    await fill(bot)
    await bot.ask("now")
    assert seen(bot)[0].endswith(plan.get("summary", "SUMMARY")) and seen(bot)[1:] == ["answer 11", "now"]
    asked = [request.system.endswith("Keep the numbers.") for request in bot.model.requests[:-1]]
    assert asked == ([] if "summary" in plan else [True])


async def test_stray_and_repeated_results_are_dropped_and_missing_ones_stood_in_for(bot):
    await bot.start()
    await plant(
        bot,
        ChatMessage("tool", "stray", tool_call_id="x"),
        ChatMessage("user", "old"),
        ChatMessage("assistant", tool_calls=(ToolCall("a", "echo", "{oops"), ToolCall("b", "no such!"))),
        ChatMessage("tool", "real", tool_call_id="a"),
        ChatMessage("tool", "repeat", tool_call_id="a"),
    )
    assert await bot.ask("new") == ["You said: new"]
    assert [text[:21] for text in seen(bot)] == ["old", "", "real", "This call was cut off", "new"]


async def test_a_stop_between_call_and_result_leaves_a_stand_in(bot):
    heard, tools = Heard("tool_result_persist"), Tools()
    await bot.start({"heard": heard, "tools": tools})
    bot.model.reply(calls("wait"))
    bot.say("slow")
    await until(lambda: tools.ran)
    assert await bot.ask("/stop") == ["Stopped."]
    assert await bot.ask("next") == ["You said: next"]
    assert "cut off" in result(bot) and heard.events()[0].is_synthetic


async def test_what_a_provider_refuses_does_not_wedge_the_conversation(bot):
    def picky(request):
        text = str([message.content for message in request.messages])
        if "poison" in text:
            return Answer(status=400, error="content filter")
        return Answer(stop="refusal") if "taboo" in text else "ok"

    bot.model.respond = picky
    await bot.start({"tools": Tools()})
    for text in ("poison", "taboo"):
        assert await bot.ask(text) != ["ok"]
        assert await bot.ask("clean") == ["ok"]
    bot.model.reply(calls("echo", text="poison"))
    assert "refused" in (await bot.ask("fetch it"))[0]
    assert await bot.ask("clean") == ["ok"] and "left out" in result(bot)


async def test_a_message_or_result_larger_than_the_window_does_not_wedge_it_either(bot):
    bot.model.context_window = 1000
    await bot.start({"tools": Tools()}, model={"context_window": 1000}, agent={"tools": ["echo"]})
    assert "too long" in (await bot.ask("z" * 4000))[0]
    await bot.restart()
    assert await bot.ask("hi") == ["You said: hi"]

    def big(api):
        api.tool(name="big")(lambda: "z" * 10**6)

    await bot.stop()
    await bot.start(big, agent={"tools": ["big"]})
    bot.model.respond = lambda request: "short"
    assert "left out" in await use(bot, "big")
    assert await bot.ask("and now?") == ["short"] and not bot.model.refusals


async def test_a_fixed_prompt_larger_than_the_window_is_a_config_error(bot):
    with pytest.raises(ConfigError, match=r"agent\.system_prompt.*context_window"):
        await bot.start(model={"context_window": 500}, agent={"system_prompt": "rule " * 500})
    await bot.start(
        on("before_prompt_build", lambda e: {"system_prompt": "rule " * 500}), agent={"system_prompt": ""}
    )
    assert "not set up right" in (await bot.ask("hi"))[0] and not bot.model.requests
