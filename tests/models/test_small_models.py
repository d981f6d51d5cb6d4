"""The slips of small and local models."""

import itertools

import pytest
from agent_kit import Tools, calls, stored

from replylane.dispatcher.reasoning import starts_in_reasoning
from replylane.dispatcher.visible import preview_text, visible_text
from replylane.hooks.models import ToolCall
from replylane.host.agent.written_calls import PreviewGate, written_calls
from replylane.host.config.models import ModelSettings
from replylane.host.testing import USER, Answer, call
from replylane.host.tools.arguments import as_meant
from replylane.host.tools.function import FunctionTool

CALL = '{"name": "echo", "arguments": {"text": "hi"}}'
RUNNABLE = [
    CALL,
    f"<tool_call>\n{CALL}\n</tool_call>",
    f"<think>Hm.</think>\n<tool_call>{CALL}",
    f"```json\n{CALL}\n```",
    f"[TOOL_CALLS][{CALL}]",
    f"functools[{CALL}]",
    f"<|action_start|><|plugin|>\n{CALL}<|action_end|>",
    f"<never_seen>{CALL}</never_seen>",
    f"```xml\n<tool_call>{CALL}</tool_call>\n```",
    '<|python_tag|>{"type": "function", "name": "echo", "parameters": {"text": "hi"}}',
    '{"function": {"name": "echo", "arguments": "{\\"text\\": \\"hi\\"}"}}',
]
BROKEN = [
    CALL[:-1],
    "<tool_call>\n<function=echo>\n<parameter=text>hi</parameter>\n</function>\n</tool_call>",
    '<|tool_call>call:echo{text:<|"|>hi<|"|>}<tool_call|>',
    '[TOOL_CALLS]echo[ARGS]{"text": "hi"}',
    '[echo(text="hi")]',
    'echo(text="hi")',
    'echo {"text": "hi"}',
    "<echo><text>hi</text></echo>",
    '<use name="echo">{"text": "hi"}</use>',
    '{"echo": {"text": "hi"}}',
    f'{{"tool_calls": [{{"function": {CALL}}}]}}',
    '{"type": "tool_use", "name": "echo", "input": {"text": "hi"}}',
    CALL.replace('"', "'"),
    CALL.replace("echo", "functions.echo"),
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>echo",
]


def echo(text: str = "") -> str:
    """Give the text back."""
    return text


OFFERED = {"echo": FunctionTool(echo)}


def previews(text, **options):
    passed = []
    gate = PreviewGate(passed.append, OFFERED, **{"starts_in_reasoning": False} | options)
    for character in text:
        gate(character)
    return {preview_text(so_far, filtered=False) for so_far in itertools.accumulate(passed)} - {""}


@pytest.mark.parametrize("text", RUNNABLE + BROKEN)
async def test_a_written_call_is_run_or_asked_again_and_never_shown(bot, text):
    await bot.start({"tools": (tools := Tools())})
    bot.model.reply(text, "Done.")
    await bot.ask("go")
    assert list(bot.chat.ever_shown(USER)) == ["Done."] and not previews(text)
    assert tools.ran == (["hi"] if text in RUNNABLE else [])


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "Ada", "age": 36}',
        '{"name": "echo", "kind": "a nymph"}',
        f"A call looks like this: {CALL}",
        f"Like so:\n```\n<tool_call>{CALL}</tool_call>\n```",
        "<tool_call> is a tag that some models write.",
        "[echo](https://example.com)",
        "echo (the tool) gives a text back (as it is)",
        "<echo>Hello</echo>",
        '{"echo": {"delay": 3}}',
        "```python\ndef echo(text: str):\n    print(text)\n```",
        '```sh\necho "text: $(date)"\n```',
        "Write `<tool_call>` before echo, and then `</tool_call>`",
        '{"name": "echo", "description": "", "parameters": {"type": "object", "properties": {}}}',
    ],
)
def test_text_about_calls_stays_text(text):
    assert written_calls(text, OFFERED) is None


@pytest.mark.parametrize("gap", [" ", "\n"])
def test_a_call_after_a_remark_is_kept_out_of_the_preview_too(gap):
    text = f"Let me see.{gap}<tool_call>{CALL}</tool_call>"
    assert written_calls(text, OFFERED) == () and max(previews(text), key=len).strip() == "Let me see."


async def test_an_empty_answer_is_asked_again_and_then_falls_back(bot):
    bot.model.respond = lambda request: "Here." if request.model == "B" else "<think>Hm.</think>"
    await bot.start(model={"fallbacks": ["b"]}, models={"b": bot.model.settings | {"name": "B"}})
    assert await bot.ask("hi") == ["Here."] and await stored(bot) == ["hi", "Here."]
    assert [request.model for request in bot.model.requests] == [*["simulated"] * 3, "B"]


@pytest.mark.parametrize(
    "step",
    [
        lambda n: calls("echo", text="same"),
        lambda n: Answer(tool_calls=[call("echo", text="same")] * 9),
        lambda n: Answer("Let me see.", tool_calls=[call("echo", text=str(n))]),
    ],
)
async def test_three_repeats_break_the_loop(bot, step):
    bot.model.respond = lambda request: step(len(request.messages))
    await bot.start({"tools": (tools := Tools())})
    assert "repeating" in (await bot.ask("go"))[-1] and len(tools.ran) == 3


@pytest.mark.parametrize(
    "step",
    [
        lambda n: calls("message", text="Hi!", choices=[str(n)]),
        lambda n: Answer("Hi!", tool_calls=[call("message", text="Hi!")]),
        lambda n: Answer(tool_calls=[call("message", text="Hi!")] * 2),
    ],
)
async def test_a_chat_hears_one_thing_three_times_at_most(bot, step):
    bot.model.respond = lambda request: step(len(request.messages))
    await bot.start()
    *said, notice = await bot.ask("go")
    assert "repeating" in notice and 2 <= len(said) <= 3


async def test_a_model_that_is_told_of_its_loop_may_still_answer(bot):
    bot.model.respond = lambda request: "So." if "three times" in request.prompt else calls("echo")
    await bot.start({"tools": Tools()})
    assert await bot.ask("go") == ["So."]


SCHEMA = {
    "$defs": {"Item": {"type": "object", "properties": {"count": {"type": "integer"}}}},
    "type": "object",
    "properties": {
        "items": {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/Item"}}, {"type": "null"}]},
        "text": {"type": "string"},
        "needed": {"type": "integer"},
    },
    "required": ["needed"],
}


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"items": '[{"count": "2"}, {"count": null}]', "text": None}, {"items": [{"count": 2}, {}]}),
        ({"items": None, "text": "[1]", "needed": None}, None),
        ({"items": "{}", "needed": "two"}, None),
        ({"items": '[{"count": "null"}]', "text": "null"}, {"items": [{}], "text": "null"}),
    ],
)
def test_arguments_are_mended_only_where_the_schema_shows_what_was_meant(given, meant):
    assert as_meant(given, SCHEMA) == (meant or given)


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ("null", ""),
        ('{"text": "a", "unknown": null}', "a"),
        ('"{\\"text\\": \\"a\\"}"', "a"),
        ('{"text": null}', ""),
    ],
)
async def test_such_arguments_reach_the_tool(bot, arguments, text):
    await bot.start({"tools": (tools := Tools())})
    bot.model.reply(Answer(tool_calls=[ToolCall("", "echo", arguments)]))
    await bot.ask("go")
    assert tools.ran == [text]


async def test_a_send_with_such_arguments_is_not_repeated_as_the_answer(bot):
    await bot.start()
    bot.model.reply(Answer(tool_calls=[ToolCall("", "message", '"{\\"text\\": \\"Hi.\\"}"')]), "Hi.")
    assert await bot.ask("go") == ["Hi."]


@pytest.mark.parametrize("end", ["</think>", "<channel|>"])
def test_previews_wait_for_the_end_of_reasoning_that_was_never_opened(end):
    text = f"They seem tired.\n{end}\nGo to bed."
    assert starts_in_reasoning(text) and visible_text(text).text == "Go to bed."
    assert {shown[0] for shown in previews(text, starts_in_reasoning=True)} == {"G"}
    assert not starts_in_reasoning(f"It ends with `{end}`.") and not starts_in_reasoning(f"<think>{text}")


async def test_the_host_remembers_such_a_model(bot):
    await bot.start()
    bot.model.reply("Hm.</think>Yes.")
    await bot.ask("one")
    await bot.restart()
    bot.model.reply(Answer(deltas=["They seem tired. " * 20, "So.\n", "</think>", "Go to bed."], gap=0.4))
    assert await bot.ask("two") == ["Go to bed."] and "tired" not in str(bot.chat.ever_shown(USER))


def test_a_local_server_gets_time_for_its_first_token():
    urls = ("http://localhost:11434/v1", "http://192.168.1.9/v1", "https://example.com/v1")
    assert [ModelSettings(base_url=url).idle_seconds for url in urls] == [480, 480, 120]
