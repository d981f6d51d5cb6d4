"""A real host against each service's rules."""

import base64
import re

import pytest
from agent_kit import Tools, calls, key_of, stored

from replylane.hooks.models import ChatMessage, Image, ModelRequest, ToolSchema
from replylane.host.admin.doctor import check_all
from replylane.host.testing import USER, Answer, SimulatedModel, Upload, call, until
from replylane.host.testing.model_profiles import PROFILES

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
PAGE = "Moss grows on the north wall. " * 100
HELLO = (ChatMessage("user", "hello"),)


def act(request):
    """A model that calls the tool which the user names, once."""
    if request.system.startswith("Summarize") or request.prompt.startswith("Summarize"):
        return "They talked."
    name = request.prompt.rpartition("use ")[2]
    return calls(name) if request.messages[-1].role == "user" and name in request.tools else "Fine 😀"


async def alerts(bot):
    return " ".join(alert.text for alert in (await bot.host.store.alerts.current()).values())


async def summary(bot):
    return (await bot.host.store.sessions.current(key_of())).summary


def tool(name, **properties):
    return ToolSchema(name, "", {"type": "object", "properties": properties})


@pytest.mark.parametrize("profile", PROFILES)
async def test_a_long_conversation(bot, profile):
    tools, model = Tools(), bot.model
    model.imitate(profile)
    model.context_window, model.respond = 6000, act
    async with SimulatedModel(profile="deepseek" if profile == "anthropic" else "anthropic") as other:
        first = other.settings | {"name": "other", "fallbacks": ["default"]}
        await bot.start({"tools": tools}, models={"other": first}, agent={"offered_models": ["other"]})
        answers = await bot.ask("use echo")
        answers += await bot.ask("look", uploads=(Upload("a.png", "image/png", PNG),))
        bot.say("use wait")
        await until(lambda: "wait" in tools.ran)
        await bot.ask("/stop")
        answers += await bot.ask("never mind")

        await bot.ask("/model other")
        other.reply(calls("echo", text="begun elsewhere"), Answer(status=404))
        answers += await bot.ask("go on")
        assert model.requests[-1].tool_results[-1] == "begun elsewhere"
        await bot.ask("/model default")

        refusals = len(model.refusals)
        await bot.restart()
        answers += await bot.ask("use echo")
        assert len(model.refusals) == refusals and "echo" in model.requests[-1].tools

        for _ in range(12):
            answers += await bot.ask(PAGE)
        answers += await bot.ask("use echo")
    assert answers == ["Fine 😀"] * 18 and len(tools.ran) == 5
    assert await summary(bot) == "They talked." and model.requests[-1].tokens <= 6000
    assert "private thought" not in str(bot.chat.ever_shown(USER)) + str(await stored(bot))


@pytest.mark.parametrize(
    "profile", ["anthropic", "mistral", "llama.cpp", "ollama", "lm-studio", "vllm", "openrouter"]
)
async def test_a_server_that_can_say_its_window_is_asked(bot, profile):
    bot.model.imitate(profile)
    bot.model.context_window = 9000
    await bot.start()
    await bot.ask("hi")
    assert "of 9,000 tokens (from the server)" in (await bot.ask("/status"))[0]


async def test_a_hosted_model_has_its_listed_window(bot):
    await bot.start(models={"listed": {"name": "gpt-4"}})
    model = bot.host.models.named("listed")
    await model.window_finder.find()
    assert (model.facts.window, model.facts.window_source) == (8192, "from the price list")


@pytest.mark.parametrize(("profile", "said"), [("ollama-behind-proxy", "silently cuts"), ("glm", "too long")])
async def test_a_window_that_was_found_the_hard_way_is_told_and_remembered(bot, profile, said):
    bot.model.imitate(profile)
    bot.model.context_window, bot.model.respond = 4096, act
    await bot.start()
    for _ in range(8):
        await bot.ask(PAGE)
    assert said in await alerts(bot)
    await bot.restart()
    bot.model.requests.clear()
    for _ in range(8):
        await bot.ask(PAGE, 6)
    assert max(request.tokens for request in bot.model.requests) <= 4096


async def test_a_language_that_takes_few_tokens_is_not_mistaken_for_a_cut(bot):
    await bot.start()
    for _ in range(4):
        await bot.ask("Мох растёт на северной стене. " * 100)
    assert not await summary(bot) and not await alerts(bot)


async def test_no_length_of_prompt_makes_the_simulator_look_as_if_it_cut(bot):
    picture = (Upload("a.png", "image/png", PNG),)  # the host expects it to count for more
    await bot.start()
    await bot.ask("a", uploads=picture)
    short_by = 1024 - bot.model.requests[-1].tokens
    for tokens in range(short_by - 3, short_by + 3):
        await bot.ask("/new")
        await bot.ask("a" + "word" * tokens, uploads=picture)
    assert len(bot.model.requests) == 7


@pytest.mark.parametrize("refusal", ["of the message", "by chance"])
async def test_a_refusal_that_is_not_about_the_history_costs_none(bot, refusal):
    chances = [True]

    def respond(request):
        refuses = request.prompt == "odd" and (refusal == "of the message" or (chances and chances.pop()))
        return Answer(status=400, error="No.") if refuses else "Fine."

    bot.model.respond = respond
    await bot.start()
    for text in (PAGE, PAGE, PAGE, "odd", "more"):
        await bot.ask(text)
    assert sum(PAGE.strip() in message.content for message in bot.model.requests[-1].messages) == 3


@pytest.mark.parametrize(
    ("status", "words"), [(500, "Internal error."), (200, "Context size has been exceeded.")]
)
async def test_an_overflow_that_looks_like_an_outage_is_found(bot, status, words):
    bot.model.respond = lambda r: Answer(status=status, error=words) if r.tokens > 3000 else act(r)
    await bot.start(model={"retries": 0})
    for _ in range(6):
        assert await bot.ask(PAGE) == ["Fine 😀"]
    assert "too long" in await alerts(bot)


@pytest.mark.parametrize("words", ["Context size has been exceeded.", "Could not assume the role."])
async def test_a_500_that_passes_is_only_tried_again(bot, words):
    await bot.start()
    bot.model.reply(Answer(status=500, error=words))
    assert await bot.ask("hi") == ["You said: hi"] and bot.model.requests[-1].system


async def test_an_outage_costs_no_history(bot):
    await bot.start(model={"retries": 0})
    for _ in range(3):
        await bot.ask(PAGE)
    bot.model.reply(*[Answer(status=500)] * 2)
    bot.say("more")
    await bot.chat.wait_for(USER, "You said: more")
    bot.model.reply(Answer(status=500))
    assert await bot.ask("again") == ["You said: again"] and not await summary(bot)


@pytest.mark.parametrize("status", [400, 500])
@pytest.mark.parametrize("words", ["Only user and assistant roles are supported!", "No systemInstruction"])
async def test_a_template_with_no_system_role_still_gets_the_prompt(bot, status, words):
    bot.model.respond = lambda r: Answer(status=status, error=words) if r.system else "Hello."
    await bot.start(agent={"system_prompt": "Be a pirate."})
    assert await bot.ask("hi") == ["Hello."] and "Be a pirate." in bot.model.requests[-1].prompt


async def test_a_gateway_that_points_to_responses_and_has_none_loses_only_the_tools(bot):
    def respond(request):
        if request.protocol != "openai":
            return Answer(status=404)
        return Answer(status=400, error="To use tools, use /v1/responses") if request.tools else "Fine."

    bot.model.respond = respond
    await bot.start()
    assert await bot.ask("hi") == ["Fine."] and "refuses tools" in await alerts(bot)


async def test_a_null_event_is_passed_over(bot):
    events = ['{"choices": [{"delta": {"content": "Hi."}}]}', "null", "[DONE]"]
    bot.model.reply(Answer(raw="".join(f"data: {event}\n\n" for event in events).encode()))
    await bot.start()
    assert await bot.ask("hi") == ["Hi."]


async def test_a_history_refused_for_its_content_does_not_shrink_the_window_of_others(bot):
    await bot.start()
    for text in ("taboo", PAGE, PAGE, PAGE):
        await bot.ask(text)
    bot.model.respond = lambda r: Answer(status=400) if r.messages[0].content == "taboo" else act(r)
    assert await bot.ask("more") == ["Fine 😀"] and "shorter one" in await alerts(bot)
    assert not bot.host.models.named().facts.current()


async def test_tools_give_way_in_a_small_window(bot):
    def plugin(api):
        def wordy() -> str:
            return ""

        wordy.__doc__ = PAGE * 3
        api.tool(wordy)

    bot.model.imitate("llama.cpp")
    bot.model.context_window = 4096
    await bot.start(plugin, {"tools": Tools()})
    assert await bot.ask("hi") == ["You said: hi"] and "no room for these tools: wordy." in await alerts(bot)
    assert "echo" in bot.model.requests[-1].tools


async def offer(bot, *tools, messages=HELLO):
    await bot.host.models.named().provider.complete(ModelRequest("simulated", "", messages, tools), len)
    return bot.model.requests[-1].tools


async def test_openai_loses_only_the_bad_schema_and_the_excess(bot):
    bot.model.imitate("openai")
    await bot.start(model={"provider": "openai"})
    many = [tool(f"t{n}") for n in range(130)]
    sent = await offer(bot, *many, tool("bad", items={"type": "array"}))
    assert sent == [each.name for each in many[2:]] and bot.model.requests[-1].protocol == "openai-responses"
    assert "tool bad" in await alerts(bot) and "at most 128" in await alerts(bot)


@pytest.mark.parametrize(
    ("refuses", "kept"),
    [(lambda tools: {"b", "e"} & set(tools), "acd"), (lambda tools: len(tools) > 3, "cde"), (bool, "")],
)
async def test_tools_that_a_refusal_does_not_name_are_found_by_trial(bot, refuses, kept):
    bot.model.respond = lambda r: Answer(status=400, error="Invalid grammar") if refuses(r.tools) else "OK"
    await bot.start()
    assert await offer(bot, *map(tool, "abcde")) == list(kept)


async def test_a_schema_that_a_gateway_to_gemini_refuses_is_put_plainly_and_no_tool_is_lost(bot):
    bot.model.imitate("gemini-gateway")
    await bot.start()
    properties = {
        "type": {"type": ["string", "number", "null"], "description": "A cell"},
        "rows": {"anyOf": [{"type": "array"}, {"type": "null"}]},
        "mode": {"const": "fast"},
        "tree": {"$ref": "#/$defs/Node"},
    }
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}, "additionalProperties": False}
    schema = {"type": "object", "properties": properties, "required": ["mode"], "$defs": {"Node": node}}
    assert await offer(bot, tool("a"), ToolSchema("sheet", "", schema)) == ["a", "sheet"]
    sent = bot.model.requests[-1].raw["tools"][1]["function"]["parameters"]
    assert "next" in sent["properties"].pop("tree")["properties"] and sent["required"] == ["mode"]
    assert sent["properties"] == {
        "type": {"anyOf": [{"type": "string"}, {"type": "number"}], "description": "A cell"},
        "rows": {"type": "array", "items": {"type": "string"}},
        "mode": {"type": "string", "enum": ["fast"]},
    }
    assert await bot.ask("hi") == ["You said: hi"]
    assert len(bot.model.refusals) == 1 and not await alerts(bot)


async def test_a_loss_shows_lasts_through_a_restart_and_ends_with_its_cause(bot):
    bot.model.takes_tools = False
    await bot.start({"tools": Tools()})
    await bot.ask("one")
    await bot.restart()
    await bot.ask("two")
    assert len(bot.model.refusals) == 1 and "refuses tools" in await alerts(bot)
    assert "asked without the tools" in str(await bot.trace())
    bot.model.takes_tools = True
    await bot.host.reload(bot.config())
    await bot.ask("three")
    assert "echo" in bot.model.requests[-1].tools and not await alerts(bot)


async def test_a_lesson_is_unlearned_when_another_model_answers_to_the_name(bot):
    bot.model.respond = act
    await bot.start({"tools": Tools()})
    for profile in ("deepseek", "mistral", "deepseek"):
        bot.model.imitate(profile)
        assert await bot.ask("use echo") + await bot.ask("thanks") == ["Fine 😀"] * 2
        assert bot.model.requests[-1].tool_results and not await alerts(bot)


async def test_one_bad_image_costs_no_other(bot):
    bot.model.imitate("anthropic")
    await bot.start()
    good = Image("image/png", PNG)
    await offer(bot, messages=(ChatMessage("user", "look", (good, Image("image/jpeg", PNG + b"x"))),))
    assert bot.model.requests[-1].messages[0].images == (good,) and "an image" in await alerts(bot)


async def test_anthropic_gets_room_to_think_up_to_what_the_model_allows(bot):
    def respond(request):
        asked = request.raw["max_tokens"]
        refusal = f"max_tokens: {asked} > 16000, which is the maximum allowed for claude-x-20250101"
        return Answer(status=400, error=refusal) if asked > 16000 else "Fine."

    bot.model.imitate("anthropic")
    bot.model.respond = respond
    await bot.start()
    assert await bot.ask("one") + await bot.ask("two") == ["Fine."] * 2
    assert [request.raw["max_tokens"] for request in bot.model.requests] == [32000, 16000, 16000]


async def test_a_call_that_the_server_could_not_read_is_asked_again_with_all_tools(bot):
    await bot.start({"tools": Tools()})
    bot.model.reply(Answer(status=400, error="tool_use_failed"), Answer(tool_calls=[call("echo")]), "Done.")
    assert await bot.ask("go") == ["Done."] and all(request.tools for request in bot.model.requests)


async def test_an_estimate_includes_the_tools_and_is_marked(bot):
    await bot.start()
    bot.model.reply(Answer(raw=b'{"choices": [{"message": {"content": "Hi."}}]}'))
    await bot.ask("hi")
    assert "tokens, estimated" in str(await bot.trace())
    assert await bot.host.store.usage.tokens_today() >= bot.model.requests[0].tokens
    assert (await bot.ask("/usage"))[0].count("(estimated)") == 2
    await bot.ask("hi", 6)
    assert "estimated" not in (await bot.ask("/usage", 6))[0]


async def test_status_counts_the_tools_and_the_system_prompt(bot):
    await bot.start({"tools": Tools()}, agent={"system_prompt": PAGE})
    await bot.ask("hi")
    shown = re.search(r"Context: about ([\d,]+)", (await bot.ask("/status"))[0])[1]
    assert 0.95 < int(shown.replace(",", "")) / bot.model.requests[-1].tokens < 1.6


async def test_doctor_sends_the_real_tools(bot):
    bot.model.takes_tools = False
    await bot.start({"tools": Tools()})
    [finding] = [f for f in await check_all(bot.host, bot.host.config, []) if f.subject == "model"]
    assert finding.level == "warning" and "refuses tools" in finding.detail
    assert "echo" in bot.model.requests[0].tools and not await alerts(bot)
