"""Spans, as a receiver on loopback decodes them from the official protobuf."""

import asyncio
import os
import sys

import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from replylane.hooks.models import ToolCall
from replylane.host.admin.telemetry import export
from replylane.host.config.telemetry import Telemetry
from replylane.host.testing import Answer, HostProcess, until
from replylane.host.testing.server import SimulatedServer

pytestmark = pytest.mark.sqlite_only

MARKER = "zanzibar"
TOKEN = "collector-token-0123456789"


class Collector(SimulatedServer):
    def __init__(self):
        self.bodies, self.headers, self.spans, self.resource = [], {}, [], {}
        self.hangs = False

    def routes(self):
        return [web.post("/v1/traces", self._take)]

    async def _take(self, request):
        self.bodies.append(body := await request.read())
        self.headers = request.headers
        if self.hangs:
            await asyncio.Event().wait()
        for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.resource = values(batch.resource)
            self.spans += [span for scope in batch.scope_spans for span in scope.spans]
        return web.Response(content_type="application/x-protobuf")

    def named(self, name):
        return [span for span in self.spans if span.name == name]


def values(owner):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in owner.attributes}


@pytest.fixture
async def collector(monkeypatch):
    async with Collector() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
        yield collector


def plugin(api):
    @api.tool
    async def look_up(word: str) -> str:
        """Looks a word up."""
        raise LookupError(word)

    @api.on("message_sending", previews="ignore")
    async def guard(event):
        return {"cancel": True, "cancel_reason": event.content} if "cancel" in event.content else None


async def test_a_message_is_one_tree_with_no_text(collector, bot):
    calls = [ToolCall("", "look_up", f'{{"word": "{MARKER}"}}'), ToolCall("", MARKER)]
    bot.model.reply(Answer(tool_calls=calls), f"{MARKER} is far", f"{MARKER}: cancel this")
    await bot.start(plugin, channel={"streaming": False})
    await bot.ask(f"where is {MARKER}?")
    await until(lambda: collector.named("message telegram"))  # with no stop to flush it

    [root] = collector.named("message telegram")
    steps = [span for span in collector.spans if span is not root]
    assert {(span.trace_id, span.parent_span_id) for span in steps} == {(root.trace_id, root.span_id)}
    assert all(root.start_time_unix_nano <= span.start_time_unix_nano for span in steps)
    assert all(
        span.start_time_unix_nano < span.end_time_unix_nano <= root.end_time_unix_nano for span in steps
    )
    assert [(span.name, span.status.code == Status.STATUS_CODE_ERROR) for span in steps] == [
        ("chat simulated", False),
        ("execute_tool look_up", True),
        ("execute_tool unknown", True),
        ("chat simulated", False),
        ("message_sending plugin", False),
        ("send", False),
    ]
    [stored] = await bot.host.store.traces.find(1)
    assert values(root)["replylane.trace.id"] == str(stored.id)
    assert values(root)["replylane.outcome"] == "delivered"
    assert [event.name for event in root.events] == ["access", "reply"]
    chat, tool = values(steps[0]), values(steps[1])
    assert steps[0].kind == Span.SPAN_KIND_CLIENT
    assert (chat["gen_ai.operation.name"], chat["gen_ai.provider.name"]) == ("chat", "openai")
    tokens = chat["gen_ai.usage.input_tokens"] + chat["gen_ai.usage.output_tokens"]
    assert stored.steps[1].outcome == f"answered ({tokens} tokens)"
    assert tool["gen_ai.conversation.id"] == chat["gen_ai.conversation.id"]
    assert (tool["gen_ai.tool.name"], tool["error.type"]) == ("look_up", "failed")
    assert collector.resource["service.name"] == "replylane"

    await bot.ask("again")
    assert any(MARKER in step.outcome for step in await bot.trace())  # the plugin's reason
    bot.model.respond = lambda request: Answer(status=400)
    await bot.ask(MARKER)
    await bot.stop()

    outcomes = [values(span)["replylane.outcome"] for span in collector.named("message telegram")]
    assert outcomes == ["delivered", "cancelled", "failed"]
    assert values(collector.named("chat simulated")[-1])["error.type"] == "rejected"
    assert MARKER.encode() not in b"".join(collector.bodies)


async def test_a_slow_message_stays_whole_and_keeps_its_trace_id_over_a_restart(collector, bot, monkeypatch):
    monkeypatch.setattr(export, "QUIET_SECONDS", 0)
    bot.model.reply(Answer("never", hold=asyncio.Event()))
    await bot.start(limits={"shutdown_seconds": 0.01})
    bot.say("slow")
    await bot.model.request(1)
    bot.say("quick", user=6)
    await until(lambda: collector.named("message telegram"))
    assert [values(span)["replylane.outcome"] for span in collector.named("message telegram")] == [
        "delivered"
    ]

    await bot.restart()
    await bot.chat.wait_for(5, "slow")
    await bot.stop()
    quick, before, after = collector.named("message telegram")
    assert quick.trace_id != before.trace_id == after.trace_id
    assert {span.parent_span_id for span in collector.spans} == {
        b"",
        *(s.span_id for s in (quick, before, after)),
    }


async def test_a_hung_collector_holds_up_neither_answers_nor_the_exit(collector, bot, monkeypatch):
    """In a process of its own, with the variables in `.env`."""
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_ENDPOINT")
    collector.hangs = True
    (bot.folder / ".env").write_text(
        f"OTEL_EXPORTER_OTLP_ENDPOINT={collector.url}/v1/traces\nOTEL_EXPORTER_OTLP_TIMEOUT=3600\n"
        f"OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer%20{TOKEN},Malformed: 9{TOKEN[::-1]}\n"
        "OTEL_SERVICE_NAME=helpdesk\n"
    )
    async with HostProcess(bot.folder, bot.tree()) as host:
        bot.chat.say(5, "one")
        await until(lambda: collector.bodies)
        bot.chat.say(5, "two")
        await bot.chat.wait_for(5, "You said: two")
        assert await host.kill(15) == 0

    assert collector.headers["Authorization"] == f"Bearer {TOKEN}" and b"helpdesk" in collector.bodies[0]
    assert "has not taken the last spans" in host.log
    assert "Header format invalid" in host.log and TOKEN[::-1] not in host.log


@pytest.mark.parametrize(
    ("variable", "value", "complaint"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "Use http/protobuf"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "localhost:4318", "must be a URL"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "-1", "max_queue_size"),
        ("OTEL_TRACES_SAMPLER", "always_off", ""),
        ("", "", "needs the `otel` extra"),
    ],
)
async def test_the_bot_runs_where_no_span_can_be_sent(
    collector, bot, monkeypatch, caplog, variable, value, complaint
):
    if variable:
        monkeypatch.setenv(variable, value)
    else:
        monkeypatch.delitem(sys.modules, export.__name__)
        monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    await bot.start()
    assert await bot.ask("hi") == ["You said: hi"]
    await bot.stop()
    assert complaint in caplog.text and not collector.bodies


def test_which_variables_turn_it_on_and_that_those_of_dotenv_do_not_stay():
    endpoint = {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "https://collector.example/in"}
    assert Telemetry.read(endpoint).is_on and Telemetry.read(endpoint).endpoint().endswith("/in")
    assert Telemetry.read({"OTEL_TRACES_EXPORTER": "otlp"}).is_on
    assert not Telemetry.read({"OTEL_SERVICE_NAME": "bot"}).is_on
    assert not Telemetry.read(endpoint | {"OTEL_SDK_DISABLED": "True"}).is_on
    assert not Telemetry.read(endpoint | {"OTEL_TRACES_EXPORTER": "none"}).is_on
    with export._in_environment(endpoint):
        assert endpoint.items() <= os.environ.items()
    assert not endpoint.keys() & os.environ.keys()
