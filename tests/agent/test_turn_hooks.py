import pytest
from agent_kit import Heard, Tools, calls, gone_from_disk, key_of, on, on_disk, result, seen, stored, use

from replylane.hooks import ChatMessage, Usage, replace
from replylane.host.testing import OWNER, Answer, call, until

IN_ORDER = """session_start before_agent_reply before_model_resolve before_agent_start agent_turn_prepare
before_prompt_build context.collect context.project before_agent_run
before_context_send transform_llm_input llm_input model_call_started model_call_ended transform_llm_output
before_tool_call after_tool_call
before_context_send transform_llm_input model_call_started model_call_ended transform_llm_output
before_agent_finalize""".split()  # noqa: SIM905
OBSERVERS = {"session_start", "llm_input", "model_call_started", "model_call_ended", "after_tool_call"}
AT_THE_END = ["agent_end", "llm_output", "tool_result_persist", "before_message_write", "storage.afterAppend"]


async def test_the_hooks_of_a_turn_come_in_order_with_the_same_ids(bot):
    heard = Heard(*{*IN_ORDER, *AT_THE_END})
    await bot.start({"heard": heard, "tools": Tools()})
    await use(bot, "echo", text="x")

    # Observers are not waited for, so they keep their order among themselves only.
    for is_observer in (True, False):
        expected = [name for name in IN_ORDER if (name in OBSERVERS) == is_observer]
        assert [name for name in heard.names if name in expected] == expected
    assert [name for name in heard.names if name in AT_THE_END[:2]] == ["agent_end", "llm_output"]
    assert [name for name in heard.names if name in AT_THE_END[2:]] == [
        *["before_message_write"] * 2,
        "tool_result_persist",
        *["before_message_write"] * 2,
        *["storage.afterAppend"] * 4,
    ]
    session = await bot.host.store.sessions.current(key_of())
    [ids] = {(ctx.session_key, ctx.session_id, ctx.run_id, ctx.turn.turn_id) for _, _, ctx in heard}
    assert ids == (key_of(), session.id, ids[2], ids[2])
    assert {event.run_id for event in heard.events() if hasattr(event, "run_id")} == {ids[2]}
    await bot.ask("again")
    assert heard[-1][2].run_id != ids[2] and heard[-1][2].turn.user_sequence == 2


async def test_before_agent_reply_answers_or_stays_silent_without_the_model(bot):
    def claim(event):
        return {"handled": True, "reply": {"text": "pong"} if event.cleaned_body == "ping" else None}

    await bot.start(on("before_agent_reply", claim))
    assert await bot.ask("ping") == ["pong"]
    assert await bot.ask("hush") == []
    assert not bot.model.requests


@pytest.mark.parametrize("hook", ["before_model_resolve", "before_agent_start"])
async def test_a_hook_chooses_the_model_for_one_turn(bot, hook):
    choices = {"a": {"model_override": "unlisted"}, "b": {"provider_override": "anthropic"}}
    other = bot.model.anthropic_settings | {"name": "other"}
    await bot.start(on(hook, lambda event: choices.get(event.prompt)), models={"other": other})
    for text in "abc":
        await bot.ask(text)
    used = [(request.protocol, request.model) for request in bot.model.requests]
    assert used == [("openai", "unlisted"), ("anthropic", "other"), ("openai", "simulated")]


@pytest.mark.parametrize("hook", ["before_agent_reply", "before_model_resolve"])
async def test_history_and_injections_load_after_the_first_hooks(bot, hook):
    def early(api):
        @api.on(hook)
        async def inject(event, ctx):
            await api.inject(ctx.session_key, "early")

    await bot.start(early, session={"reset": {"mode": "idle", "idle_minutes": 60}})
    bot.model.reply("first")
    await bot.ask("one")
    await bot.ask("two")
    assert seen(bot) == ["one", "first", "early\n\ntwo"]

    session = await bot.host.store.sessions.current(key_of())
    session.last_input -= 7200
    await bot.host.store.sessions.save(session)
    await bot.ask("three")
    assert seen(bot) == ["early\n\nthree"]


async def test_context_pieces_join_in_order_and_last_one_turn(bot):
    def shaper(api):
        @api.command("note")
        async def note(command):
            await api.inject(command.session_key, "injected")

        def around(word):
            return {"prepend_context": word, "append_context": f"{word} after"}

        api.on("agent_turn_prepare", lambda event: around(f"prepared {len(event.queued_injections)}"))
        api.on(
            "before_prompt_build",
            lambda e: around("built") | {"system_prompt": "S", "append_system_context": "T"},
        )
        api.on("before_agent_start", lambda event: {"prepend_system_context": "R"})
        api.on("context.collect", lambda event: {"text": "minor"})
        api.on("context.collect", lambda event: {"text": f"major {event.clean_user_message}", "priority": 5})

    await bot.start(shaper, agent={"tools": []})
    await bot.ask("/note")
    await bot.restart()
    bot.model.reply(Answer(status=400), "fine", "fine")
    await bot.ask("/new")
    await bot.ask("lost")
    await bot.ask("/new")
    await bot.ask("hi")
    assert bot.model.requests[-1].system == "R\n\nS\n\nT"
    assert seen(bot)[0].split("\n\n") == [
        *["injected", "prepared 1", "built", "major hi", "minor"],
        "hi",
        *["prepared 1 after", "built after"],
    ]
    await bot.ask("next")
    assert seen(bot)[:2] == ["hi", "fine"] and seen(bot)[2].startswith("prepared 0")


async def test_tools_allow_narrows_and_the_second_phase_sees_what_is_left(bot):
    def narrow(api):
        api.on("before_prompt_build", lambda event: {"tools_allow": ["ECHO", "read"]})

        @api.on("before_prompt_build", requires_tool_authority=True)
        def report(event, ctx):
            allowed = [name for name in ("echo", "wait", "read") if ctx.tool_authority.allows(name)]
            return {"append_context": " ".join(allowed), "system_prompt": "ignored"}

    await bot.start(narrow, {"tools": (tools := Tools())})
    assert "no tool 'wait'" in await use(bot, "wait")
    request = bot.model.requests[0]
    assert (request.tools, request.prompt, tools.ran) == (["echo"], "go\n\necho", [])
    assert request.system != "ignored"


def _gate(event):
    if "crash" in event.prompt:
        raise RuntimeError
    blocked = {"outcome": "block", "reason": "inner-reason", "message": "Not that."}
    return blocked if "forbidden" in event.prompt else {"outcome": "pass"}


async def test_before_agent_run_blocks_a_prompt_and_so_does_its_failure(bot):
    await bot.start(on("before_agent_run", _gate))
    assert await bot.ask("forbidden") == ["Not that. (blocked by before_agent_run)"]
    [notice] = await bot.ask("crash")
    assert not bot.model.requests
    await bot.ask("hello")
    assert await stored(bot) == [
        "Not that. (blocked by before_agent_run)",
        notice,
        "hello",
        "You said: hello",
    ]


@pytest.mark.sqlite_only
async def test_a_blocked_prompt_is_in_no_file_once_the_turn_ends(bot):
    await bot.start(on("before_agent_run", _gate))
    await bot.ask("harmless words")
    for padding in (0, 1500):
        await bot.ask("forbidden words " + "é" * padding)
        assert await gone_from_disk(bot, "forbidden words")
    assert await on_disk(bot, "harmless words") and not await on_disk(bot, "inner-reason")


async def test_the_observers_are_told_of_each_attempt_and_each_call(bot):
    heard = Heard("llm_input", "llm_output", "model_call_started", "model_call_ended", "agent_end")
    await bot.start({"heard": heard, "tools": Tools()})
    await bot.ask("first")
    heard.clear()
    bot.model.reply(
        Answer(status=429, retry_after=0.01),
        Answer("Looking.", tool_calls=[call("echo", text="x")], usage=Usage(10, 1)),
        Answer("Found.", usage=Usage(20, 2, cache_read=5)),
    )
    await bot.ask("second")

    [asked], [answered], [end] = map(heard.events, ("llm_input", "llm_output", "agent_end"))
    assert (asked.prompt, asked.system_prompt) == ("second", bot.model.requests[-1].system)
    assert [message.content for message in asked.history_messages] == ["first", "You said: first"]
    assert [tool.name for tool in asked.tools] == bot.model.requests[-1].tools
    assert (answered.assistant_texts, answered.usage) == (("Looking.", "Found."), Usage(30, 3, 5))
    started, ended = heard.events("model_call_started"), heard.events("model_call_ended")
    assert [e.call_id for e in started] == [e.call_id for e in ended] and len({e.call_id for e in ended}) == 3
    assert [(e.outcome, e.failure_kind) for e in ended] == [
        ("error", "rate_limit"),
        *[("completed", None)] * 2,
    ]
    assert ended[-1].upstream_request_id_hash and "req_" not in repr(ended) and "Found" not in repr(ended)
    assert end.success and end.messages[-1].content == "Found."

    bot.model.reply(Answer(status=400))
    await bot.ask("third")
    end = heard.events("agent_end")[-1]
    assert (end.success, end.error) == (False, "the model failed: rejected")


@pytest.mark.parametrize("hook", ["before_context_send", "transform_llm_input"])
async def test_a_hook_rewrites_what_the_model_reads_but_not_the_store(bot, hook):
    def shout(event):
        return {"messages": [replace(m, content=m.content.upper()) for m in event.messages]}

    await bot.start(on(hook, shout))
    assert await bot.ask("quiet") == ["You said: QUIET"]
    assert (await stored(bot))[0] == "quiet"


async def test_transform_llm_output_changes_the_chat_and_the_store_with_no_preview(bot):
    await bot.start(on("transform_llm_output", lambda event: {"assistant_texts": ["tidy"]}))
    bot.model.reply(Answer(deltas=["A rude first sentence. ", "And more. "] * 3, gap=0.1))
    await bot.ask("hi")
    assert bot.chat.ever_shown(5) == ["tidy"] and await stored(bot) == ["hi", "tidy"]


async def test_before_agent_finalize_has_a_draft_revised(bot):
    retry = {"instruction": "Be brief."}
    await bot.start(
        on("before_agent_finalize", lambda e: {"action": "revise", "reason": "Long.", "retry": retry})
    )
    bot.model.reply("draft", "better")
    assert await bot.ask("hi") == ["better"]
    assert seen(bot) == ["hi", "draft", "Long.\n\nBe brief."] and await stored(bot) == ["hi", "better"]


async def test_revisions_stop_at_three_and_never_follow_a_side_effect(bot):
    revise = {"action": "revise", "retry": {"instruction": "Again.", "max_attempts": 9}}
    await bot.start(on("before_agent_finalize", lambda event: revise), {"tools": Tools()})
    bot.model.reply("0", "1", "2", "3", calls("echo"), "acted")
    assert await bot.ask("hi") == ["3"]
    assert await bot.ask("act") == ["acted"]


async def test_before_tool_call_rewrites_blocks_and_fails_closed(bot):
    def guard(api):
        api.on(
            "before_tool_call", lambda event: {"params": {"text": event.params["text"].lower()}}, priority=1
        )
        api.on("before_tool_call", lambda e: {"block": e.params["text"] == "bad", "block_reason": "Too bad."})
        api.on("before_tool_call", lambda event: {"block": True}, matcher=["wait"])

    await bot.start(guard, {"tools": (tools := Tools())})
    assert await use(bot, "echo", text="GOOD") == "good"
    assert await use(bot, "echo", text="BAD") == "This call was blocked. Too bad."
    assert "plugin guard failed" in await use(bot, "echo")
    assert "blocked" in await use(bot, "wait", text="x")
    assert tools.ran == ["good"]


async def test_after_tool_call_is_told_of_results_errors_and_cancellations(bot):
    heard, tools = Heard("after_tool_call"), Tools()
    await bot.start({"heard": heard, "tools": tools})
    await use(bot, "echo", text="x")
    await use(bot, "echo", wrong=1)
    bot.model.reply(calls("wait"))
    bot.say("wait")
    await until(lambda: "wait" in tools.ran)
    await bot.ask("/stop")
    good, bad, cut = heard.events()
    assert (good.tool_name, good.params, good.result, good.error) == ("echo", {"text": "x"}, "x", None)
    assert bad.result is None and "Wrong arguments" in bad.error and "cut off" in cut.error
    assert heard[0][2].requester.sender_id == "5" and heard[-1][2].abort_signal.is_set()


async def test_resolve_exec_env_adds_variables_but_not_dangerous_ones(bot, monkeypatch):
    monkeypatch.setenv("HOST_KEY", "kept from commands")
    added = {"GREETING": "hello", "LD_BIND_NOW": "1", "https_proxy": "x"}
    await bot.start(
        on("resolve_exec_env", lambda event: added), tools={"exec": {"enabled": True, "sandbox": False}}
    )
    bot.model.reply(calls("exec", command="echo [$GREETING$LD_BIND_NOW$https_proxy$HOST_KEY]"), "done")
    bot.say("run", OWNER)
    await bot.press("Allow once", OWNER)
    await bot.idle()
    assert result(bot) == "Exit code 0.\n[hello]"


def _keepers(api):
    @api.tool
    def vault() -> str:
        """Open the vault."""
        return "vault-contents " * 900

    @api.on("tool_result_persist")
    def hide(event):
        if event.tool_name == "vault":
            return {"message": ChatMessage("tool", "[hidden]")}

    @api.on("before_message_write", fail_closed=True)
    def censor(event):
        if "breaks-it" in event.message.content:
            raise RuntimeError
        text = event.message.content.replace("card-1234", "[card]")
        return {"block": "off-record" in text, "message": replace(event.message, content=text)}


async def _talk_in_secrets(bot):
    await bot.start(_keepers, {"tools": Tools()})
    # Some providers give every step's call the same id.
    vault, echo = (
        Answer(tool_calls=[replace(c, id="same")]) for c in (call("vault"), call("echo", text="kept"))
    )
    bot.model.reply(vault, echo, "Charged card-1234.", "noted", "noted too")
    assert await bot.ask("use card-1234") == ["Charged card-1234."]
    assert "vault-contents" in bot.model.requests[-1].tool_results[0]
    await bot.ask("off-record remark")
    await bot.ask("breaks-it remark")


async def test_the_transcript_hooks_decide_what_later_turns_read(bot):
    await _talk_in_secrets(bot)
    assert await stored(bot) == [
        "use [card]",
        "",
        "[hidden]",
        "",
        "kept",
        "Charged [card].",
        "noted",
        "noted too",
    ]
    await bot.ask("more")
    assert bot.model.requests[-1].tool_results == ["[hidden]", "kept"] and not bot.model.refusals


@pytest.mark.sqlite_only
async def test_what_the_transcript_hooks_take_out_is_in_no_file(bot):
    await _talk_in_secrets(bot)
    for text in ("vault-contents", "card-1234", "off-record", "breaks-it"):
        assert await gone_from_disk(bot, text), text
    assert await on_disk(bot, "noted too")


async def test_storage_after_append_gives_cursors_that_a_context_hook_can_read_from(bot):
    async def collect(event):
        return {"text": repr([(cursor, m.content) for cursor, m in await event.storage.read(after=1)])}

    heard = Heard("storage.afterAppend")
    await bot.start({"heard": heard}, on("context.collect", collect))
    bot.model.reply("b", "d")
    await bot.ask("a")
    await bot.ask("c")
    assert [(e.cursor, e.entry.content) for e in heard.events()] == [(1, "a"), (2, "b"), (3, "c"), (4, "d")]
    assert seen(bot)[-1] == "[(2, 'b')]\n\nc"
