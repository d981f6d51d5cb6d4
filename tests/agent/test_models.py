import asyncio

import pytest
from agent_kit import GROUPS, Heard, Tools, calls, open_group, seen, stored, use
from sample_documents import image

from replylane.hooks import ChatMessage, ModelError, ModelReply, Usage
from replylane.host.agent import retries
from replylane.host.testing import OWNER, Answer, Upload, call


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(retries, "_backoff", lambda state: 0)


@pytest.fixture(params=["settings", "anthropic_settings"])
def protocol(request, bot):
    return getattr(bot.model, request.param)


async def test_a_tool_loop_with_reasoning_and_each_request_extends_the_last(bot, protocol):
    await bot.start({"tools": Tools()}, model=protocol)
    two = [call("echo", text="a"), call("echo", text="b")]
    bot.model.reply(Answer(reasoning="private", tool_calls=two), "<think>private</think>Both.")
    assert await bot.ask("go") == ["Both."]
    await bot.restart()
    await bot.ask("more")

    first, second, third = bot.model.requests
    assert first.protocol == protocol["provider"] and second.tool_results == ["a", "b"]
    for earlier, later in ((first, second), (second, third)):
        assert (earlier.system, earlier.raw["tools"]) == (later.system, later.raw["tools"])
        assert earlier.messages == later.messages[: len(earlier.messages)]
    assert "private" not in str(await stored(bot)) + str(third.raw["messages"]) and not bot.model.refusals


async def test_an_outage_and_a_cut_stream_are_retried_and_leave_one_answer(bot, protocol):
    await bot.start(model=protocol)
    bot.model.reply(Answer(status=503), Answer(deltas=["Half an ans"], cut=True), "Whole.")
    assert await bot.ask("hi") == ["Whole."] and await stored(bot) == ["hi", "Whole."]


@pytest.mark.parametrize(
    ("answer", "tries", "words"),
    [
        (Answer(status=400, error="raw body"), 1, "refused"),
        (Answer(""), 3, "no answer"),
    ],
)
async def test_a_provider_error_is_one_short_notice(bot, answer, tries, words):
    bot.model.respond = lambda request: answer
    await bot.start()
    [notice] = await bot.ask("hi")
    assert words in notice and "raw body" not in notice and len(notice) < 100
    assert len(bot.model.requests) == tries


async def test_an_answer_at_the_length_limit_is_sent_and_marked(bot):
    await bot.start()
    bot.model.reply(Answer("Once upon", stop="length"))
    story, notice = await bot.ask("tell")
    assert story == "Once upon" and "cut off" in notice


async def test_the_fallback_chain_takes_over_within_a_tool_loop(bot, no_probes):
    heard, tools = Heard("llm_input"), Tools()
    models = {"b": bot.model.settings | {"name": "B"}, "c": bot.model.anthropic_settings | {"name": "C"}}
    await bot.start(
        {"heard": heard, "tools": tools}, model={"fallbacks": ["b", "c"], "retries": 1}, models=models
    )
    bot.model.reply(
        calls("echo", text="once"), Answer(status=500), Answer(status=500), Answer(status=401), "C here"
    )
    assert await bot.ask("go") == ["C here"] and tools.ran == ["once"]
    assert [request.model for request in bot.model.requests] == [*["simulated"] * 3, "B", "C"]
    assert [event.model for event in heard.events()] == ["simulated", "B", "C"]


async def test_a_plugin_provider_answers_and_falls_back_when_it_fails(bot):
    class Parrot:
        async def complete(self, request, on_text):
            if (text := request.messages[-1].content) != "hi":
                raise ModelError("unavailable", "down") if text == "down" else KeyError(text)
            return ModelReply(ChatMessage("assistant", f"{request.model}: {text}"))

    await bot.start(
        {"parrot": lambda api: api.model_provider("parrot", Parrot())},
        model={"provider": "parrot", "name": "polly", "fallbacks": ["real"]},
        models={"real": bot.model.settings},
    )
    assert await bot.ask("hi") == ["polly: hi"] and await bot.host.store.usage.tokens_today() > 0
    assert await bot.ask("bug") + await bot.ask("down") == ["You said: bug", "You said: down"]


async def test_each_agent_has_its_own_prompt_model_and_tools_by_the_longest_route(bot):
    agents = {
        "desk": {"serves": ["telegram"], "system_prompt": "Desk.", "tools": []},
        "vip": {"serves": ["telegram:default:5"], "system_prompt": "VIP.", "model": "big", "tools": ["ec*"]},
    }
    await bot.start({"tools": Tools()}, agents=agents, models={"big": bot.model.settings | {"name": "B"}})
    await bot.ask("hi", 5)
    await bot.ask("hi", 55)
    used = [(request.system.split("\n")[0], request.model, request.tools) for request in bot.model.requests]
    assert used == [("VIP.", "B", ["echo"]), ("Desk.", "simulated", [])]


async def test_a_model_that_refuses_tools_answers_out_of_the_box(bot, protocol):
    await bot.start({"tools": Tools()}, model=protocol)
    await use(bot, "echo", text="from before")
    bot.model.takes_tools = False
    assert await bot.ask("one") + await bot.ask("two") == ["You said: one", "You said: two"]
    assert len(bot.model.refusals) == 1 and "from before" in seen(bot)[2]


async def test_a_complaint_about_one_tool_costs_no_other(bot):
    await bot.start()
    bot.model.reply(Answer(status=400, error="tools[0].function.parameters is invalid"))
    assert await bot.ask("one") + await bot.ask("two") == ["You said: one", "You said: two"]
    offered, *later = (request.tools for request in bot.model.requests)
    assert later == [offered[1:]] * 2


async def test_the_daily_caps_stop_a_sender_and_then_everyone(bot):
    bot.model.respond = lambda request: Answer("ok", usage=Usage(90, 10))
    await bot.start(limits={"daily_tokens_per_sender": 100, "daily_tokens": 400})
    assert await bot.ask("hi") == ["ok"]
    await bot.restart()
    await bot.ask("/new")
    assert (await bot.ask("hi"))[0].startswith("Your daily allowance")
    assert await bot.ask("hi", 6) + await bot.ask("hi", OWNER) + await bot.ask("hi", OWNER) == ["ok"] * 3
    assert (await bot.ask("hi", OWNER))[0].startswith("This bot's daily allowance")
    assert len(bot.model.requests) == 4


async def test_a_cap_ends_a_tool_loop_and_counts_each_call_once(bot):
    bot.model.respond = lambda request: Answer(tool_calls=[call("echo")], usage=Usage(90, 10))
    await bot.start({"tools": Tools()}, limits={"daily_tokens_per_sender": 300})
    assert "allowance" in (await bot.ask("loop"))[0]
    assert await bot.ask("/usage") == [
        "This session: 300 tokens, cost unknown\nYou, today: 300 of 300 tokens, cost unknown"
    ]


async def test_a_stopped_call_counts_against_the_cap(bot):
    await bot.start()
    bot.model.reply(Answer("never ends", hold=asyncio.Event()))
    bot.say("word " * 300)
    await bot.model.request()
    await bot.ask("/stop")
    assert await bot.host.store.usage.tokens_today("telegram:5") > 300


async def test_a_voice_note_is_transcribed_and_a_photo_is_shown(bot):
    await bot.start(transcription=bot.model.transcription_settings)
    await bot.ask("", uploads=(Upload("voice.ogg", "audio/ogg", b"sound"),))
    assert bot.model.transcript in seen(bot)[0] and bot.model.recordings[0].data == b"sound"
    await bot.ask("look", uploads=(Upload("a.jpg", "image/jpeg", image(kind="JPEG")),))
    assert bot.model.requests[-1].messages[-1].images[0].data == image(kind="JPEG")


async def test_a_bare_mention_in_reply_to_a_message_asks_about_that_message(bot):
    await bot.start(channel=GROUPS)
    group = open_group(bot)
    claim = bot.say("The moon is cheese.", 6, chat=group["chat"], name="Bo")
    await bot.ask("", reply_to=claim, **group)
    assert "> The moon is cheese." in seen(bot)[0]
