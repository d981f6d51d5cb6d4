"""The real clients against the simulated model."""

import asyncio

import aiohttp
import msgspec
import pytest
from pydantic import ValidationError

from replylane.hooks.models import ChatMessage, Image, ModelError, ModelRequest, ToolCall, ToolSchema, Usage
from replylane.host.config.models import ModelSettings, TranscriptionSettings
from replylane.host.models.adapting import AdaptingProvider
from replylane.host.models.echo import EchoProvider
from replylane.host.models.facts import Facts
from replylane.host.models.transcription import transcribe
from replylane.host.testing.model import Answer, SimulatedModel, call
from replylane.host.testing.server import until

PROVIDERS = ("openai", "openai-responses", "anthropic")
HELLO = ChatMessage("user", "hello")
ADD = ToolSchema("add", "Adds.", {"type": "object", "properties": {}})
PHOTO = Image("image/png", b"\x89PNG\xff")


@pytest.fixture
async def model():
    async with SimulatedModel() as model:
        yield model


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as http:
        yield http


def provider_for(table, http):
    settings = ModelSettings(**table)
    return AdaptingProvider(settings, http, Facts(settings))


class Client:
    def __init__(self, protocol, model, http):
        self.protocol, self.http, self.shown = protocol, http, []
        self.settings = model.settings | {"provider": protocol}

    async def __call__(self, *messages, system="Be brief.", tools=(), **settings):
        request = ModelRequest("simulated", system, messages, tools)
        return await provider_for(self.settings | settings, self.http).complete(request, self.shown.append)

    async def failure(self, *messages, **settings):
        with pytest.raises(ModelError) as caught:
            await self(*messages or [HELLO], **settings)
        return caught.value


@pytest.fixture(params=PROVIDERS)
def ask(request, model, http):
    return Client(request.param, model, http)


def result(reply, text="3"):
    return ChatMessage("tool", text, tool_call_id=reply.message.tool_calls[0].id)


@pytest.mark.parametrize("stream", [True, False])
async def test_text_usage_and_calls_arrive_and_reasoning_stays_hidden(ask, model, stream):
    calls = [call("add", a=1, name="é"), call("add")]
    usage = Usage(100, 7, 60)
    model.reply(Answer(deltas=["One ", "😀"], reasoning="hm", tool_calls=calls, usage=usage, stream=stream))
    reply = await ask(HELLO, tools=(ADD,))
    assert "".join(ask.shown) == reply.message.content == "One 😀"
    assert [made.arguments for made in reply.message.tool_calls] == ['{"a":1,"name":"é"}', "{}"]
    assert (reply.stop, reply.usage) == ("end", usage)
    assert reply.request_id.startswith("req_") and reply.time_to_first_byte_ms > 0
    [seen] = model.requests
    assert (seen.system, seen.prompt, seen.tools) == ("Be brief.", "hello", ["add"])
    assert "temperature" not in seen.raw


async def test_text_shows_before_the_stream_ends(ask, model):
    model.reply(Answer(deltas=["a", "b", "c"], hold=(hold := asyncio.Event()), hold_after=2))
    task = asyncio.create_task(ask(HELLO))
    await until(lambda: "".join(ask.shown) == "ab")
    assert not task.done()
    hold.set()
    assert (await task).message.content == "abc"


@pytest.mark.parametrize("stop", ["length", "refusal"])
async def test_calls_in_an_unfinished_answer_are_dropped(ask, model, stop):
    model.reply(Answer("So", tool_calls=[call("add")], stop=stop))
    reply = await ask(HELLO)
    assert (reply.stop, reply.message) == (stop, ChatMessage("assistant", "So"))


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (Answer(status=400), "rejected"),
        (Answer(status=307), "rejected"),
        (Answer(status=402), "quota"),
        (Answer(status=408), "unavailable"),
        (Answer(status=429), "rate_limit"),
        (Answer(status=429, error="insufficient_quota"), "quota"),
        (Answer(status=529), "unavailable"),
        (Answer(status=502, raw=b"<html>\xff"), "unavailable"),
        (Answer(status=400, raw=b'[{"error":{"message":"The input token count (9) exceeds"}}]'), "overflow"),
        (Answer(status=400, raw=b'{"error":{"type":"exceed_context_size_error"}}'), "overflow"),
        (Answer(status=400, error="This model's maximum prompt length is 131072"), "overflow"),
        (Answer(status=400, error="Please reduce the length of the messages or completion"), "overflow"),
        (Answer(status=400, error="The initial prompt is greater than the context length"), "overflow"),
        (Answer(status=400, error="Input is too long for requested model"), "overflow"),
        (Answer(status=400, error="You have reached your specified workspace API usage limits"), "quota"),
        (Answer(status=400, error="Please pass a valid API key"), "auth"),
        (Answer(status=403, error="m requires moderation on OpenAI. Your input was flagged"), "rejected"),
        (Answer(status=429, error="Request too large for m on tokens per min (TPM)"), "overflow"),
        (Answer(status=500, error="Jinja Exception: No user query found in messages."), "rejected"),
        (Answer(status=400, error="Error from provider: Upstream request failed"), "unavailable"),
        (Answer(status=400, error="Upstream request failed: bad parameter"), "rejected"),
        (Answer(status=501), "rejected"),
        (Answer(raw=b'data: {"error":{"code":"x","type":"invalid_request_error"}}\n\n'), "rejected"),
        (Answer("Half", error="Overloaded"), "unavailable"),
        (Answer("Half", cut=True), "broken_stream"),
        (Answer(raw=b"data: {oops\n\n"), "broken_stream"),
        (Answer(raw=b"<html>Log in</html>"), "broken_stream"),
        (Answer(raw=b""), "broken_stream"),
        (Answer(raw=b'{"error":{"type":"rate_limit_error"}}'), "rate_limit"),
    ],
)
async def test_failures_are_sorted(ask, model, answer, kind):
    model.reply(answer)
    assert (await ask.failure()).kind == kind


async def test_a_failure_names_status_message_and_wait(ask, model):
    model.reply(Answer(status=429, error="Slow\ndown", retry_after=1.5))
    error = await ask.failure()
    assert "HTTP 429" in str(error) and "Slow down" in str(error) and error.retry_after == 1.5


async def test_a_quoted_key_is_masked(ask):
    error = await ask.failure(api_key="sk-wrong-0123456789")
    assert error.kind == "auth" and "[key]" in str(error) and "sk-wrong" not in str(error)


async def test_overflow(ask, model):
    model.context_window = 10
    assert (await ask.failure(ChatMessage("user", "word " * 20))).kind == "overflow"


async def test_silence_ends_the_call(ask, model):
    model.reply(Answer("Half", hold=asyncio.Event()))
    assert (await ask.failure(idle_timeout_ms=50)).retryable


async def test_a_stopped_server_is_unavailable(ask):
    async with SimulatedModel() as stopped:
        pass
    assert (await ask.failure(base_url=stopped.url)).kind == "unavailable"


async def test_untidy_history_is_accepted(ask, model):
    odd = ChatMessage("assistant", " ", tool_calls=(ToolCall("fn.x:0", "no such.tool", "{oops"),))
    answer = ChatMessage("tool", "", tool_call_id="fn.x:0", is_error=True)
    blank, said = ChatMessage("assistant", "\n"), ChatMessage("assistant", "Hi")
    await ask(said, HELLO, blank, HELLO, said, odd, answer, odd, answer, ChatMessage("user"), said, system="")
    roles = [message.role[0] for message in model.requests[0].messages]
    assert "".join(roles) == "uauatatuau"
    assert model.requests[0].messages[2].content == "hello\n\nhello"


async def test_the_simulator_refuses_unpaired_calls_and_results(ask, model):
    asked = ChatMessage("assistant", tool_calls=(ToolCall("a", "add"),))
    answer = ChatMessage("tool", "3", tool_call_id="a")
    await ask(HELLO, asked, HELLO)
    await ask(HELLO, asked, answer, answer)
    unanswered, unasked = model.refusals
    assert "without a result" in unanswered and "answers no call" in unasked


async def test_images_go_only_where_they_are_taken(ask, model):
    photo = ChatMessage("user", images=(PHOTO,))
    await ask(photo)
    await ask(photo, vision=False)
    model.vision = False
    await ask(photo)
    assert [seen.messages[0].images for seen in model.requests] == [(PHOTO,), (), (PHOTO,), ()]
    assert "cannot see" in model.requests[-1].prompt


async def test_reasoning_is_replayed_only_to_its_maker(ask, model, http):
    model.reply(Answer(reasoning="private thought", tool_calls=[call("add")]))
    reply = await ask(HELLO)
    stored = msgspec.json.decode(msgspec.json.encode(reply.message), type=ChatMessage)
    await ask(HELLO, stored, result(reply))
    assert "private thought" in str(model.requests[1].raw) and not model.refusals
    async with SimulatedModel() as other:
        for protocol in PROVIDERS:
            await Client(protocol, other, http)(HELLO, stored, result(reply))
            assert "private thought" not in str(other.requests[-1].raw)


async def test_refused_thinking_is_stripped_and_tried_once_more(model, http):
    ask = Client("anthropic", model, http)
    model.reply(Answer(reasoning="private thought", tool_calls=[call("add")]), "Three.")
    reply = await ask(HELLO, thinking=2000)
    assert model.requests[0].raw["thinking"] == {"type": "enabled", "budget_tokens": 2000}
    again = await ask(HELLO, reply.message, result(reply), system="Changed.", thinking=2000)
    assert again.message.content == "Three." and len(model.refusals) == 1
    assert "thinking" not in str(model.requests[-1].raw)


async def test_anthropic_marks_the_prefix_for_caching(model, http):
    said = ChatMessage("assistant", "Hi")
    await Client("anthropic", model, http)(HELLO, said, HELLO, said, HELLO, base_url=f"{model.url}/v1/")
    raw = model.requests[0].raw
    assert "cache_control" in raw["system"][0]
    assert ["cache_control" in m["content"][-1] for m in raw["messages"]] == [False, False, True, False, True]


async def test_a_server_that_refuses_stream_options_is_asked_without_them(model, http):
    refusal = b'{"message":{"detail":[{"type":"extra_forbidden","loc":["body","stream_options"]}]}}'
    model.reply(Answer(status=422, raw=refusal), "One.", "Two.")
    provider = provider_for(model.settings, http)
    for expected in ("One.", "Two."):
        reply = await provider.complete(ModelRequest("simulated", "", (HELLO,)), len)
        assert reply.message.content == expected
    assert ["stream_options" in seen.raw for seen in model.requests] == [True, False, False]


async def test_settings_reach_the_request(model, http):
    ask = Client("openai", model, http)
    await ask(HELLO, max_output_tokens=9, temperature=0, extra_body={"seed": 1})
    await ask(HELLO, max_output_tokens=9, max_tokens_field="max_completion_tokens")
    first, second = (seen.raw for seen in model.requests)
    assert (first["max_tokens"], first["temperature"], first["seed"]) == (9, 0, 1)
    assert second["max_completion_tokens"] == 9 and "max_tokens" not in second


@pytest.mark.parametrize(
    "bad", [{"base_url": "localhost:80"}, {"base_url": "http://a:b@c"}, {"api_key": "a\nb"}, {"thinking": 5}]
)
def test_bad_settings_are_refused(bad):
    with pytest.raises(ValidationError, match=next(iter(bad))):
        ModelSettings(**bad)


@pytest.mark.parametrize(
    ("given", "provider"),
    [
        ({}, "openai-responses"),
        ({"base_url": "https://eu.api.openai.com/v1"}, "openai-responses"),
        ({"base_url": "http://localhost:8080/v1"}, "openai"),
        ({"provider": "openai"}, "openai"),
    ],
)
def test_responses_is_the_default_at_openai_only(given, provider):
    assert ModelSettings(**given).provider == provider


async def test_responses_stores_nothing_and_keeps_optional_parameters_optional(model, http):
    ask = Client("openai-responses", model, http)
    await ask(HELLO, tools=(ADD,), max_output_tokens=99, extra_body={"reasoning_effort": "low"})
    raw = model.requests[0].raw
    assert (raw["store"], raw["tools"][0]["strict"], raw["max_output_tokens"]) == (False, False, 99)
    assert raw["reasoning"] == {"effort": "low"}


async def test_echo_says_what_it_is():
    shown = []
    reply = await EchoProvider().complete(ModelRequest("", "", (HELLO,)), shown.append)
    assert shown == [reply.message.content] == ["(echo, not a real model) You said: hello"]


async def test_transcription(model, http):
    settings = TranscriptionSettings(**model.transcription_settings)
    model.transcript = " Buy milk. "
    assert await transcribe(settings, http, b"OggS", None, "audio/ogg; codecs=opus") == "Buy milk."
    assert model.recordings[0].data == b"OggS"
    for model.transcript, kind in [(Answer(status=503), "unavailable"), (Answer(raw=b"{}"), "broken_stream")]:
        with pytest.raises(ModelError) as caught:
            await transcribe(settings, http, b"OggS", "a\r\n.mp3", None)
        assert caught.value.kind == kind


async def test_the_official_sdk_reads_the_simulator(model):
    openai = pytest.importorskip("openai")
    model.reply(Answer(deltas=["a", "b"], tool_calls=[call("add", a=1)]))
    async with openai.AsyncOpenAI(base_url=f"{model.url}/v1", api_key=model.api_key) as client:
        assert [found.id async for found in client.models.list()] == ["simulated"]
        async with client.chat.completions.stream(
            model="m", messages=[{"role": "user", "content": "x"}]
        ) as stream:
            message = (await stream.get_final_completion()).choices[0].message
        model.reply(Answer(deltas=["c", "d"], reasoning="hm", tool_calls=[call("add")]))
        async with client.responses.stream(model="m", input="x") as stream:
            assert (await stream.get_final_response()).output_text == "cd"
    assert (message.content, message.tool_calls[0].function.arguments) == ("ab", '{"a":1}')
