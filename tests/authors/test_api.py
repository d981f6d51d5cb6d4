"""Each method of `PluginApi`, in a real host."""

import asyncio
import inspect
import logging
import threading

import pytest

from replylane.hooks import (
    ApprovalRequest,
    ChatMessage,
    Conversation,
    ModelReply,
    PairingError,
    Person,
    PluginApi,
    PluginState,
    Presentation,
    ReplyPayload,
    ToolContext,
    ToolError,
    replace,
)
from replylane.hooks.pairing import PairingApi
from replylane.hooks.registration import PluginError
from replylane.host.runtime import tasks
from replylane.host.testing import OWNER, USER, Answer, call, until

CHAT = Conversation("telegram", "default", str(USER))


@pytest.fixture(params=["async def", "def"])
def styled(request):
    """Gives a function as it is, to run on a thread, or as an `async def` that awaits its result."""

    def as_async(function):
        async def handler(*args, **kwargs):
            result = function(*args, **kwargs)
            return await result if inspect.isawaitable(result) else result

        handler.__signature__, handler.__name__ = inspect.signature(function), function.__name__
        return handler

    return as_async if request.param == "async def" else lambda function: function


class Probe:
    """A plugin that runs any piece of code inside a command's handler."""

    def __init__(self, bot, styled):
        self.bot, self.styled = bot, styled

    def register(self, api):
        self.api = api

        def work(call):
            self.call = call
            return self.code(api)

        async def run_async(call):
            self.outcome = await asyncio.gather(self.styled(work)(call), return_exceptions=True)

        def run_plain(call):
            try:
                self.outcome = [work(call)]
            except Exception as error:
                self.outcome = [error]

        api.command("probe")(run_plain if self.styled(work) is work else run_async)

    async def __call__(self, code):
        self.code, self.outcome = code, None
        await self.bot.ask("/probe")
        [result] = self.outcome
        if isinstance(result, Exception):
            raise result
        return result


@pytest.fixture
def probe(bot, styled):
    return Probe(bot, styled)


def methods(protocol):
    return {name: value for name, value in vars(protocol).items() if not name.startswith("_")}


async def test_the_implementation_matches_the_protocols(bot):
    def shape(function):
        return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]

    apis = []
    await bot.start({"probe": apis.append})
    for protocol, real in (
        (PluginApi, apis[0]),
        (PluginState, apis[0].state),
        (PairingApi, bot.host.pairing),
    ):
        for name, declared in methods(protocol).items():
            assert hasattr(real, name)
            if (
                inspect.isfunction(declared) and declared.__name__ == name
            ):  # pyright checks the overloaded ones
                assert shape(getattr(real, name)) == shape(declared)[1:], name
    assert vars(apis[0].pairing).keys() == methods(PairingApi).keys()


async def test_state_is_the_plugins_own_and_outlives_the_host(bot, probe):
    others = []
    await bot.start({"probe": probe, "other": others.append})
    for key in ("b:2", "b:1", "a", "gone"):
        await probe(lambda api, key=key: api.state.set(key, {"key": [key]}))
    await probe(lambda api: api.state.set("b:old", 1, seconds=-1))
    await probe(lambda api: api.state.delete("gone"))
    await bot.restart()
    assert await probe(lambda api: api.state.get("a")) == {"key": ["a"]}
    assert await probe(lambda api: api.state.get("gone")) is None
    assert list(await probe(lambda api: api.state.items("b:"))) == ["b:1", "b:2"]
    assert await others[-1].state.items() == {}


@pytest.mark.parametrize(
    ("code", "error", "said"),
    [
        (lambda api: api.state.set("big", "x" * 2**20), ValueError, "1 MiB"),
        (lambda api: api.state.set("odd", object()), TypeError, "object"),
        (lambda api: api.state.get(5), ValueError, "state key"),
        (lambda api: api.send(replace(CHAT, channel="irc"), "hi"), LookupError, "no account irc:default"),
        (lambda api: api.send(CHAT, "hi", hidden="CODE"), TypeError, "list of strings"),
        (lambda api: api.inject("key", "hi", placement="middle"), ValueError, "prepend_context"),
        (lambda api: api.button("Go", "go", "x" * 60), ValueError, "64 bytes"),
        (lambda api: api.pairing.approve("ABCDEFGH", by="test"), PairingError, "."),
        (lambda api: api.create_session("child", parent_session_key="none"), LookupError, "no session none"),
        (lambda api: api.on("message_sent", print), PluginError, "only inside `register`"),
    ],
)
async def test_misuse_raises_in_the_handler(bot, probe, code, error, said):
    await bot.start({"probe": probe})
    with pytest.raises(error, match=said):
        await probe(code)


async def test_send_takes_the_lane_and_hides_values_from_hooks(bot, probe):
    seen = []
    await bot.start({"probe": probe, "spy": lambda api: api.on("message_sending", seen.append)})
    assert await probe(lambda api: api.send(CHAT, "Code ABCD2345", hidden=["ABCD2345"])) is True
    assert await probe(lambda api: api.send(CHAT, "  ")) is False
    assert bot.chat.shown(USER) == ["Code ABCD2345"]
    assert len(seen) == 1 and "ABCD2345" not in seen[0].content


@pytest.mark.parametrize("hook", ["message_sending", "message_sent"])
async def test_a_send_from_a_send_hook_neither_deadlocks_nor_recurses(bot, styled, hook):
    def echo(api):
        def again(event):
            api.send(CHAT, "copy")

        api.on(hook, styled(again))

    await bot.start(echo)
    await bot.ask("hi")
    await bot.chat.wait_for(USER, "copy")
    await bot.idle()
    assert bot.chat.shown(USER) == ["You said: hi", "copy"]


async def test_pairing_decisions_owners_and_direct_chats(bot, probe):
    await bot.start({"probe": probe}, channel={"dm_policy": "pairing", "allow_from": [str(USER)]})
    for stranger in (6, 7, 8):
        await bot.ask("let me in", stranger)
    codes = {each.person.sender_id: each.code for each in await probe(lambda api: api.pairing.pending())}
    await probe(lambda api: api.pairing.approve(codes["6"], by="probe"))
    await probe(lambda api: api.pairing.deny(codes["7"], by="probe"))
    await probe(lambda api: api.pairing.block(codes["8"], by="probe"))
    assert await bot.ask("hi", 6) == ["You said: hi"]
    await probe(lambda api: api.pairing.revoke("6", by="probe"))
    members = await probe(lambda api: api.pairing.members())
    assert [(each.person.sender_id, each.standing) for each in members] == [("8", "blocked")]

    invite = await probe(lambda api: api.pairing.invite("telegram", "default", by="probe"))
    assert probe.api.invite_link("telegram", "default", invite.code).endswith(f"?start={invite.code}")
    [owner] = await probe(lambda api: api.pairing.owners())
    assert owner == Person("telegram", "default", str(OWNER))
    assert await probe(lambda api: api.direct_chat(owner)) == replace(CHAT, chat_id=str(OWNER))


async def test_a_binding_brings_its_plugin_the_messages(bot, probe, styled):
    def claimer(api):
        probe.register(api)
        api.on(
            "inbound_claim",
            styled(lambda event, ctx: {"handled": True, "reply": {"text": ctx.plugin_binding.data["n"]}}),
        )

    rivals = []
    await bot.start(claimer, {"rival": rivals.append})
    assert await probe(lambda api: api.bind(CHAT, {"n": "mine"})) is True
    assert (await probe(lambda api: api.binding(CHAT))).plugin_id == "claimer"
    assert await rivals[0].bind(CHAT) is False and await rivals[0].binding(CHAT) is None
    await rivals[0].unbind(CHAT)
    assert await bot.ask("hi") == ["mine"]
    await probe(lambda api: api.unbind(CHAT))
    assert await bot.ask("hi") == ["You said: hi"]


async def test_of_two_plugins_that_bind_at_once_one_wins(bot):
    apis = []
    await bot.start({"one": apis.append, "two": apis.append})
    assert sorted(await asyncio.gather(*(api.bind(CHAT) for api in apis))) == [False, True]


async def test_an_injection_joins_the_next_turn_only(bot, probe):
    await bot.start({"probe": probe})
    await probe(lambda api: api.inject(probe.call.session_key, "Before."))
    await probe(lambda api: api.inject(probe.call.session_key, "After.", placement="append_context"))
    await probe(lambda api: api.inject(probe.call.session_key, "Stale.", seconds=-1))
    await bot.ask("one")
    await bot.ask("two")
    assert [request.prompt.split() for request in bot.model.requests] == [
        ["Before.", "one", "After."],
        ["two"],
    ]


async def test_ask_owner_waits_for_an_owners_press(bot, probe):
    await bot.start({"probe": probe})
    owners_chat = replace(CHAT, chat_id=str(OWNER))
    asking = asyncio.create_task(
        probe(lambda api: api.ask_owner(owners_chat, ApprovalRequest("Go?", "Now.")))
    )
    await bot.press("Deny", OWNER)
    assert await asking == "deny"


async def test_create_session_ends_the_parent(bot, probe):
    ended = []
    await bot.start({"probe": probe, "spy": lambda api: api.on("session_end", ended.append)})
    await bot.ask("one")
    child = await probe(
        lambda api: api.create_session(probe.call.session_key, parent_session_key=probe.call.session_key)
    )
    await bot.ask("two")
    assert [event.next_session_id for event in ended] == [child]
    assert [message.content for message in bot.model.requests[-1].messages] == ["two"]


async def test_commands_and_buttons(bot, styled, each_platform, caplog):
    def shop(api):
        def order(call):
            api.log.warning("ordered")
            return ReplyPayload("Sure?", presentation=Presentation(((api.button("Yes", "yes", call.args),),)))

        api.command("order", "Order something")(styled(order))
        api.command("close", owners_only=True)(styled(lambda call: "Closed."))
        api.on_button("yes")(styled(lambda call: f"{api.id}: {call.args} for {call.message.sender.id}"))

    await bot.start(shop)
    assert await bot.ask("/close") == ["Only an owner can do that."]
    assert await bot.ask("/close", OWNER) == ["Closed."]
    assert await bot.ask("/order tea: green") == ["Sure?"]
    await until(lambda: bot.chat.commands.get("order") == "Order something")
    await bot.restart()
    await bot.press("Yes")
    await bot.chat.wait_for(USER, "shop: tea: green for 5")
    assert ("replylane.plugins.shop", logging.WARNING, "ordered") in caplog.record_tuples


async def test_tools(bot, styled):
    def whoami(ctx: ToolContext, polite: bool = False):
        if not polite:
            raise ToolError("Say please.")
        return ctx.requester.sender_id

    def tools(api):
        api.tool(styled(whoami))
        api.tool(name="wipe", audience="owners")(styled(lambda: "wiped"))

    await bot.start(tools)
    bot.model.reply(Answer(tool_calls=[call("whoami"), call("whoami", polite=True)]), "Done.")
    await bot.ask("who?")
    refusal, answer = bot.model.requests[-1].tool_results
    assert "Say please." in refusal and answer == "5"
    await bot.ask("hi", OWNER)
    assert ["wipe" in request.tools for request in bot.model.requests] == [False, False, True]


async def test_stages_run_in_order_before_the_send_hooks(bot, styled):
    def stages(api):
        api.on("message_sending", styled(lambda event: {"content": event.content + " hook"}))
        api.before_deliver(styled(lambda payload, info: f"{payload.text} {info.kind}"))
        api.before_deliver(timeout_ms=9000)(
            styled(lambda payload, info: None if "drop" in payload.text else payload)
        )

    await bot.start(stages)
    assert await bot.ask("hi") == ["You said: hi final hook"]
    assert await bot.ask("drop") == []


async def test_a_model_provider_serves_its_models(bot):
    class Shouter:
        async def complete(self, request, on_text):
            on_text(text := f"{request.model}: {request.messages[-1].content.upper()}")
            return ModelReply(ChatMessage("assistant", text))

    model = {"provider": "shout", "name": "loud", "base_url": None, "api_key": None}
    await bot.start({"shout": lambda api: api.model_provider("shout", Shouter())}, model=model)
    assert await bot.ask("hi") == ["loud: HI"]


async def test_a_service_uses_the_api_at_once_and_ends_at_reload_and_shutdown(bot, each_platform):
    ends = []

    def greeter(api):
        @api.service
        async def greet():
            await api.state.set("starts", starts := (await api.state.get("starts") or 0) + 1)
            [owner] = await api.pairing.owners()
            chat = await api.direct_chat(owner)
            assert await api.bind(chat)
            await api.send(chat, f"start {starts}")
            try:
                await asyncio.Event().wait()
            finally:
                ends.append(starts)

    await bot.start(greeter)
    await bot.chat.wait_for(OWNER, "start 1")
    await bot.host.reload(bot.config())
    await bot.chat.wait_for(OWNER, "start 2")
    assert ends == [1]
    await bot.stop()
    assert ends == [1, 2]


async def test_a_service_that_fails_is_named_and_harms_nothing(bot, caplog):
    async def broken():
        raise RuntimeError

    await bot.start({"mine": lambda api: api.service(broken)})
    assert await bot.ask("hi") == ["You said: hi"]
    assert "plugin mine: service broken failed" in caplog.text


async def test_calls_work_in_tasks_other_loops_and_unknown_threads(bot):
    apis = []
    await bot.start({"mine": apis.append})
    state = apis[0].state

    async def on_another_loop():
        await state.set("loop", 1)

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(state.set("task", 1))
    await asyncio.to_thread(asyncio.run, on_another_loop())
    (thread := threading.Thread(target=state.set, args=("thread", 1))).start()
    await until(lambda: not thread.is_alive())
    assert list(await state.items()) == ["loop", "task", "thread"]


async def test_shutdown_ends_a_call_that_nobody_awaits(bot):
    apis = []
    await bot.start({"mine": apis.append})
    asking = apis[0].ask_owner(CHAT, ApprovalRequest("Go?", "Now."))
    await bot.chat.wait_for(USER, "Go?")
    await bot.stop()
    with pytest.raises(asyncio.CancelledError):
        async with asyncio.timeout(10):
            await asking


async def test_the_kit_ends_a_15_second_budget_at_once(bot, styled):
    never = threading.Event()

    async def hang(event):
        await asyncio.Event().wait()

    handler = hang if inspect.iscoroutinefunction(styled(len)) else lambda event: never.wait()
    await bot.start({"slow": lambda api: api.on("message_sending", handler, fail_closed=False)})
    bot.say("hi")
    assert await bot.expire_budgets("slow") == [15_000]
    await bot.chat.wait_for(USER, "You said: hi", timeout=10)
    never.set()


async def test_a_mistyped_result_key_is_named_and_a_guard_withholds(bot, caplog):
    def guard(api):
        api.on(
            "message_sending",
            lambda event: None if event.metadata["is_error"] else {"contnet": ""},
            fail_closed=True,
        )

    await bot.start(guard)
    assert "You said: hi" not in await bot.ask("hi")
    assert "plugin guard: message_sending" in caplog.text and "contnet" in caplog.text


async def test_a_relative_path_starts_at_the_config_folder(bot):
    paths = []
    await bot.start({"mine": lambda api: paths.append(api.path("notes"))})
    assert paths == [bot.folder / "notes"]


async def test_a_service_that_fails_starts_again_and_one_that_ends_does_not(bot, monkeypatch):
    monkeypatch.setattr(tasks, "RESTART_SECONDS", 0.001)
    starts = []

    def plugin(api):
        @api.service
        async def shaky():
            starts.append(None)
            if len(starts) < 3:
                raise ConnectionError

    await bot.start(plugin)
    await until(lambda: len(starts) == 3)
    await bot.ask("hello")

    assert len(starts) == 3
