"""The readers on bytes alone: framing, limits, and each server's habits."""

import json
import time
from email.utils import formatdate

import pytest
from fuzzing import fuzzed
from hypothesis import given
from hypothesis import strategies as st

from replylane.hooks.models import ModelError, ModelReply, ToolCall, Usage
from replylane.host.models.anthropic import AnthropicReader
from replylane.host.models.failures import response_error
from replylane.host.models.openai import OpenAIReader
from replylane.host.models.responses import ResponsesReader
from replylane.host.models.stream import MAX_EVENT_BYTES, MAX_REPLY_CHARACTERS
from replylane.host.testing.model import Answer, SeenRequest
from replylane.host.testing.model_responses import Responses
from replylane.host.testing.model_wire import Anthropic, OpenAI

PROTOCOLS = [(OpenAI, OpenAIReader), (Responses, ResponsesReader), (Anthropic, AnthropicReader)]
RAW = {"model": "m", "stream_options": {"include_usage": True}, "include": ["reasoning.encrypted_content"]}
REQUEST = SeenRequest("openai", "m", "", [], [], RAW)
FULL = Answer(deltas=["a", "é"], reasoning="hm", tool_calls=[ToolCall("c1", "add", '{"a":1}')])


def read(reader_type, *chunks):
    shown = []
    reader = reader_type(shown.append, "origin")
    for chunk in chunks:
        reader.feed(chunk)
    reply = reader.finish()
    assert "".join(shown) == reply.message.content
    return reply


def stream(wire, answer):
    head, deltas, tail = wire.events(REQUEST, answer)
    return b"".join([head, *deltas, tail])


def openai(*deltas, finish="stop"):
    choices = [*({"delta": delta} for delta in deltas), {"finish_reason": finish}]
    return read(OpenAIReader, *(b"data: %b\n\n" % json.dumps({"choices": [c]}).encode() for c in choices))


@fuzzed
@given(
    st.sampled_from(PROTOCOLS),
    st.lists(st.text(st.characters(codec="utf-8"), max_size=5), max_size=5),
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
    st.sampled_from([b"", b"\xef\xbb\xbf", b": waiting\n\n"]),
    st.lists(st.integers(0, 3000)) | st.just(list(range(3000))),
)
def test_any_split_gives_the_same_reply(protocol, deltas, ending, start, cuts):
    wire, reader = protocol
    clean = stream(wire, Answer(deltas=deltas, reasoning="hm", tool_calls=FULL.tool_calls))
    data = (start + clean.replace(b',"index"', b'\ndata: ,"index"')).replace(b"\n", ending)
    cuts = [0, *sorted(cuts), None]
    reply = read(reader, *(data[cuts[at] : cuts[at + 1]] for at in range(len(cuts) - 1)))
    assert reply == read(reader, clean)
    assert (reply.message.content, list(reply.message.tool_calls)) == ("".join(deltas), FULL.tool_calls)


JUNK = st.binary() | st.sampled_from(
    [b"null", b"[]", b"{}", b"-1", b'""', b"[[1]]", b'"\\ud800"', b"[" * 5000]
)


def outcome(reader, data):
    try:
        return read(reader, data)
    except ModelError as error:
        return error


@fuzzed
@given(st.sampled_from(PROTOCOLS), JUNK, st.integers(0, 2000), st.integers(0, 2000))
def test_garbage_gives_only_model_errors(protocol, junk, at, length):
    wire, reader = protocol
    data = stream(wire, FULL)
    for broken in (junk, b"data: " + junk + b"\n\n", data[:at] + junk + data[at + length :]):
        assert isinstance(outcome(reader, broken), ModelReply | ModelError)


def swaps(value, junk):
    """The value, with each of its parts in turn replaced."""
    yield junk
    if isinstance(value, dict):
        yield from (value | {key: new} for key in value for new in swaps(value[key], junk))
    elif isinstance(value, list) and value:
        yield from ([new, *value[1:]] for new in swaps(value[0], junk))


@pytest.mark.parametrize(("wire", "reader"), PROTOCOLS)
@pytest.mark.parametrize("junk", [None, [], {}, -1, "", [[1]], {"code": []}, True])
def test_a_wrong_type_anywhere_gives_only_model_errors(wire, reader, junk):
    lines = (stream(wire, FULL) + stream(wire, Answer(error="x"))).split(b"\n")
    for at, line in enumerate(lines):
        for event in swaps(json.loads(line[5:]), junk) if line.startswith(b"data: {") else ():
            changed = b"data: %b\n\n" % json.dumps(event).encode()
            for data in (changed, b"\n".join([*lines[:at], changed, *lines[at + 1 :]])):
                assert isinstance(outcome(reader, data), ModelReply | ModelError)


@pytest.mark.parametrize(("wire", "reader"), PROTOCOLS)
def test_a_stream_cut_anywhere_fails_or_is_whole(wire, reader):
    data = stream(wire, FULL)
    results = [outcome(reader, data[:at]) for at in range(len(data))]
    found = {r.kind if isinstance(r, ModelError) else repr(r.message) for r in results}
    assert found == {"broken_stream", repr(read(reader, data).message)}


@pytest.mark.parametrize(("wire", "reader"), PROTOCOLS)
def test_limits(wire, reader):
    quarter = "a" * (MAX_REPLY_CHARACTERS // 4)
    almost = [quarter] * 3 + [quarter[1000:]]  # a block's start counts too
    assert read(reader, stream(wire, Answer(deltas=almost))).message.content == "".join(almost)
    for answer in (Answer(deltas=[quarter] * 4 + ["a"]), Answer(reasoning=quarter * 5)):
        assert "longer than" in str(outcome(reader, stream(wire, answer)))
    for start in (b"data: ", b"{"):
        with pytest.raises(ModelError, match="larger than"):
            reader(print, "origin").feed(start + b"a" * MAX_EVENT_BYTES)


@pytest.mark.parametrize(("wire", "reader"), PROTOCOLS)
def test_a_character_split_over_two_deltas_is_joined(wire, reader):
    data = stream(wire, Answer(deltas=["Hi HIGH", "LOW \\ud83d", "!LOW"]))
    data = data.replace(b"HIGH", rb"\ud83d").replace(b"LOW", rb"\ude00")
    assert read(reader, data).message.content == "Hi 😀 \\ud83d!\ufffd"


def test_a_stream_that_only_marks_its_end_is_whole():
    for delta in ({"content": "Yes"}, piece("f", "{}")):
        event = b"data: %b\n\n" % json.dumps({"choices": [{"delta": delta}]}).encode()
        assert read(OpenAIReader, event, b"data: [DONE]\n\n").stop == "end"
        assert outcome(OpenAIReader, event).kind == "broken_stream"


def piece(name=None, arguments=None, **more):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **more}]}


@pytest.mark.parametrize(
    "deltas",
    [
        [piece("f", id="a", index=0), piece("f", id="b", index=1), piece(None, '{"n":', index=0),
         piece(None, '{"n":2}', index=1), piece(None, "1}", index=0)],
        [piece("f", '{"n":1}', id="a", index=0), piece("f", '{"n":2}', id="b", index=0)],
        [piece("f", '{"n":', id="a"), piece(None, "1}"), piece("f", '{"n":2}', id="b")],
        [piece("f", '{"n":1}', id=""), piece("f", '{"n":2}', id="")],
        [piece("f", '{"n":', id="a", index=0), piece("f", "1}", id="a", index=0),
         piece("f", {"n": 2}, id="a", index=1)],
    ],
    ids=["interleaved", "one index", "no index", "no ids", "one id"],
)  # fmt: skip
def test_tool_call_habits(deltas):
    first, second = openai(*deltas).message.tool_calls
    assert [(c.name, c.arguments) for c in (first, second)] == [("f", '{"n":1}'), ("f", '{"n":2}')]
    assert first.id and second.id and first.id != second.id


def test_what_a_server_wants_back_is_kept():
    text = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "x"}
    message = openai(
        {"reasoning": "a", "content": None, "reasoning_details": [text | {"text": "a"}]},
        {"reasoning_details": [text | {"text": "b", "signature": "s"}, sealed]},
        piece("f", "", id="a", extra_content={"google": {"thought_signature": "s"}}),
    ).message
    details = [text | {"text": "ab", "signature": "s"}, sealed]
    assert (message.content, message.provider_state) == ("", {"origin": {"reasoning_details": details}})
    state = {"origin": {"extra_content": {"google": {"thought_signature": "s"}}}}
    assert message.tool_calls == (ToolCall("a", "f", "{}", state),)


def test_content_in_parts_and_refusals():
    parts = [{"type": "thinking", "thinking": [{"text": "hm"}]}, {"type": "text", "text": "Yes"}]
    assert openai({"content": parts}).message.content == "Yes"
    reply = openai({"refusal": "No."})
    assert (reply.stop, reply.message.content) == ("refusal", "No.")


def test_reasoning_that_only_the_total_counts_is_output():
    usage = {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 100}
    body = {"choices": [{"message": {"content": "Yes"}}], "usage": usage}
    assert read(OpenAIReader, json.dumps(body).encode()).usage == Usage(20, 80)


def test_errors_inside_a_stream():
    assert outcome(OpenAIReader, b'data: [{"error":{"code":429,"message":"m"}}]\n\n').kind == "rate_limit"
    assert outcome(OpenAIReader, b'data: {"choices":[{"finish_reason":"error"}]}\n\n').kind == "unavailable"
    assert outcome(OpenAIReader, b"data: [DONE]\n\n").kind == "broken_stream"


def test_anthropic_counts_cached_input_and_keeps_silent_thinking():
    blocks = [
        {"type": "thinking", "thinking": "", "signature": "s"},
        {"type": "redacted_thinking", "data": "x"},
    ]
    body = Anthropic.whole(REQUEST, Answer(tool_calls=FULL.tool_calls, usage=Usage(100, 5, 60, 30)))
    reply = read(AnthropicReader, json.dumps(body | {"content": blocks + body["content"]}).encode())
    assert body["usage"]["input_tokens"] == 10 and reply.usage == Usage(100, 5, 60, 30)
    assert reply.message.provider_state == {"origin": blocks}


def test_retry_after():
    def wait(headers):
        return response_error(429, headers, b"").retry_after

    assert wait({"retry-after-ms": "250", "retry-after": "9"}) == 0.25
    assert 3000 < wait({"retry-after": formatdate(time.time() + 3600, usegmt=True)}) <= 3600
    assert [wait({"retry-after": bad}) for bad in ("soon", "nan", "inf", "-1")] == [None] * 4
