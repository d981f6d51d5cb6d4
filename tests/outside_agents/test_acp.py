import json
import re
import sys
import tomllib
from pathlib import Path

import psutil
import pytest

from replylane.host.bundled.acp import process, relay
from replylane.host.config import ConfigError
from replylane.host.testing import OWNER, USER, HostProcess, Upload, until

AGENT = str(Path(__file__).with_name("example_agent.py"))


def plugins(*args, agent=None, **keys):
    coder = {"command": sys.executable, "args": [AGENT, *args], "cwd": "."} | (agent or {})
    return {"entries": {"acp": {"config": {"agents": {"coder": coder}, **keys}}}}


async def bound(bot, *args, **keys):
    await bot.start(plugins=plugins(*args, **keys))
    assert "now go to coder" in (await bot.ask("/acp coder", OWNER))[0].replace("`", "")


def calls(bot, kind=None):
    file = bot.folder / "calls.log"
    found = [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []
    return [call for call in found if kind in (None, call[1])]


def kinds(bot):
    return [call[1] for call in calls(bot)]


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_a_bound_chat_streams_the_agents_answer_through_the_send_hooks(bot, each_platform):
    def shout(api):
        api.on(
            "message_sending",
            lambda event: {"content": event.content.replace("half", "HALF")},
            previews="filter",
        )

    await bot.start(shout, plugins=plugins())
    await bot.ask("/acp coder", OWNER)
    bot.say("work", OWNER)
    await until(lambda: any("first HALF" in text for text in bot.chat.ever_shown(OWNER)))
    (bot.folder / "go").touch()
    await bot.idle()
    assert bot.chat.shown(OWNER)[1:] == [
        "Let me look.",
        "The first HALF of a longer answer is here.\n\nAnd the rest.",
    ]
    assert not bot.model.requests
    assert await bot.ask("Hi") == ["You said: Hi"]
    assert await bot.ask("/acp off", OWNER) == ["I will answer here again."]
    assert is_gone(calls(bot)[0][0])
    assert await bot.ask("Hi", OWNER) == ["You said: Hi"]


async def test_only_owners_bind_and_only_their_own_text_reaches_the_agent(bot):
    group = bot.chat.group()
    await bot.start(plugins=plugins(), channel={"group_policy": "open"})
    assert await bot.ask("/acp coder", USER) == ["Only an owner can do that."]
    assert "direct chat only" in (await bot.ask("/acp coder", OWNER, chat=group, mention=True))[0]
    assert "(coder)" in (await bot.ask("/acp typo", OWNER))[0]
    await bot.restart(tools={"private_in_groups": True})
    await bot.ask("/acp coder", OWNER, chat=group, mention=True)
    assert "only owners' messages" in (await bot.ask("Hi", USER, chat=group, mention=True))[0]
    photo = Upload("a.png", "image/png", b"x")
    assert "only text" in (await bot.ask("See", OWNER, chat=group, mention=True, uploads=(photo,)))[0]
    assert not calls(bot) and not bot.model.requests


async def test_a_permission_request_becomes_buttons_and_anything_but_yes_is_a_single_no(bot, monkeypatch):
    await bound(bot)
    for label, option in {"Allow once": "allow_once", "Deny": "reject_once"}.items():
        before = len(bot.chat.shown(OWNER))
        bot.say("ask", OWNER)
        said, question = await until(lambda: (new := bot.chat.messages(OWNER)[before:])[1:] and new)  # noqa: B023
        assert said.text == "I need to clean up."
        assert "coder asks: Run a command" in question.text and '"make *clean*"' in question.text
        assert [button.label for button in question.buttons] == ["Allow once", "Deny"]
        await bot.press(label, OWNER)
        await bot.idle()
        assert f"Got {option}" in bot.chat.shown(OWNER)
    monkeypatch.setattr("replylane.host.agent.approvals.MAX_APPROVAL_MS", 10)
    assert (await bot.ask("ask", OWNER))[-1] == "Got reject_once"


async def test_stop_cancels_the_prompt_and_its_question_and_the_session_goes_on(bot):
    await bound(bot)
    bot.say("wait", OWNER)
    await until(lambda: calls(bot, "prompt"))
    assert await bot.ask("/stop", OWNER) == ["Stopped."]
    bot.say("ask", OWNER)
    await bot.chat.wait_for(OWNER, "coder asks")
    await bot.ask("/stop", OWNER)
    assert await bot.ask("Again", OWNER) == ["Agent heard: Again"]
    assert [call[2] for call in calls(bot, "answer")] == ["cancelled"]
    assert kinds(bot).count("cancel") == 2 and len({call[0] for call in calls(bot)}) == 1
    assert "Too late." not in bot.chat.ever_shown(OWNER)


async def test_an_agent_that_ignores_stop_is_replaced(bot, monkeypatch):
    monkeypatch.setattr(process, "CANCEL_SECONDS", 0.05)
    monkeypatch.setattr(process, "EXIT_SECONDS", 0.05)
    await bound(bot)
    bot.say("hang", OWNER)
    await until(lambda: calls(bot, "prompt"))
    await bot.ask("/stop", OWNER)
    assert await bot.ask("Again", OWNER) == ["Agent heard: Again"]
    assert is_gone(calls(bot)[0][0])


async def test_a_dead_agent_gives_a_notice_leaves_no_child_and_is_restarted_in_its_session(bot, monkeypatch):
    monkeypatch.setattr(process, "EXIT_SECONDS", 0.05)
    await bound(bot)
    assert await bot.ask("die", OWNER) == [
        "Last words.",
        "coder stopped unexpectedly (exit code 3). Your next message starts it again.",
    ]
    await until(lambda: is_gone(calls(bot, "child")[0][2]))
    assert await bot.ask("Again", OWNER) == ["Agent heard: Again"]
    assert kinds(bot) == ["new", "prompt", "child", "load", "prompt"]


@pytest.mark.parametrize(("prompt", "cause"), [("hang", "sent nothing for 0.2 s"), ("ramble", "longer than")])
async def test_a_hung_or_rambling_agent_is_ended_with_a_notice(bot, monkeypatch, prompt, cause):
    monkeypatch.setattr(process, "EXIT_SECONDS", 0.05)
    monkeypatch.setattr(process, "MAX_LINE_BYTES", 2**14)
    await bound(bot, silence_seconds=0.2 if prompt == "hang" else 60)
    [answer] = await bot.ask(prompt, OWNER)
    assert cause in answer
    await until(lambda: is_gone(calls(bot)[0][0]))


async def test_each_way_that_an_answer_falls_short_is_named(bot, monkeypatch):
    monkeypatch.setattr(relay, "MAX_CHARACTERS", 1000)
    await bound(bot)
    assert await bot.ask("fail", OWNER) == ["coder reported an error: Quota exceeded"]
    assert await bot.ask("tire", OWNER) == ["So far.", "coder reached its limit of tokens"]
    assert await bot.ask("nothing", OWNER) == ["coder finished without a reply"]
    text, ending = await bot.ask("flood", OWNER)
    assert text.split() == ["word"] * 200 and "more than 1,000 characters" in ending
    assert await bot.ask("Again", OWNER) == ["Agent heard: Again"]
    assert kinds(bot).count("new") == 1


@pytest.mark.parametrize(
    ("agent", "cause", "logged"),
    [
        ({"command": "./no-such-program"}, "could not be started (No such file", "check its command and cwd"),
        ({"args": ["-c", "import sys; sys.exit('Bad flag')"]}, "exit code 1", "Bad flag"),
        ({"args": [AGENT, "--logged-out"]}, "refused to start (Authentication required)", "example login"),
    ],
)
async def test_an_agent_that_cannot_start_is_explained(bot, caplog, agent, cause, logged):
    await bound(bot, agent=agent)
    assert cause in (await bot.ask("Hi", OWNER))[0]
    assert logged in caplog.text and not bot.model.requests


async def test_the_agent_gets_its_own_variables_and_none_of_the_hosts(bot, monkeypatch):
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", "123:a-token-of-the-hosts")
    await bound(bot, agent={"env": {"AGENT_KEY": "a-key-of-the-agents-own"}})
    [answer] = await bot.ask("env", OWNER)
    assert answer.startswith("My key is") and "a-key-of" not in answer
    env = calls(bot, "env")[0][2]
    assert env["AGENT_KEY"] == "a-key-of-the-agents-own" and "a-token-of" not in str(env)


async def test_an_idle_agent_is_ended_and_one_that_cannot_remember_says_so(bot):
    await bound(bot, "--forgetful", idle_seconds=0.05)
    await bot.ask("One", OWNER)
    await until(lambda: is_gone(calls(bot)[0][0]))
    assert await bot.ask("Two", OWNER) == [
        "coder was restarted, and has forgotten this chat so far.",
        "Agent heard: Two",
    ]


async def test_new_starts_a_fresh_session_with_the_same_agent(bot):
    await bound(bot)
    await bot.ask("One", OWNER)
    await bot.ask("/new", OWNER)
    assert await bot.ask("Two", OWNER) == ["Agent heard: Two"]
    assert kinds(bot) == ["new", "prompt", "new", "prompt"]


async def test_the_number_of_processes_is_bounded(bot):
    await bot.start(plugins=plugins(max_running=1), channel={"owners": ["1", "2"]})
    for owner in (1, 2):
        await bot.ask("/acp coder", owner)
    bot.say("wait", 1)
    await until(lambda: calls(bot, "prompt"))
    bot.say("Hi", 2)
    await bot.chat.wait_for(2, "Please try again later")
    await bot.ask("/stop", 1)
    assert await bot.ask("Hi", 2) == ["Agent heard: Hi"]
    assert is_gone(calls(bot)[0][0])


async def test_a_reload_lets_an_answer_finish_and_then_ends_its_process(bot):
    await bound(bot)
    bot.say("work", OWNER)
    await bot.chat.wait_for(OWNER, "Let me look.")
    await bot.host.reload(bot.config(plugins={"entries": {"acp": {"config": {"agents": {"coder": None}}}}}))
    (bot.folder / "go").touch()
    await bot.idle()
    assert bot.chat.shown(OWNER)[-1].endswith("And the rest.")
    await until(lambda: is_gone(calls(bot)[0][0]))
    assert "no longer configured" in (await bot.ask("Hi", OWNER))[0]


async def test_a_shutdown_ends_the_agent_and_only_the_waiting_message_is_passed_on_afterwards(bot):
    await bound(bot)
    bot.say("hang", OWNER)
    await until(lambda: calls(bot, "prompt"))
    bot.say("Later", OWNER)
    await bot.received()
    await bot.restart()
    await until(lambda: is_gone(calls(bot)[0][0]))
    await bot.chat.wait_for(OWNER, "Agent heard: Later")
    assert "I did not ask it again" in bot.chat.shown(OWNER)[1]
    assert [call[2] for call in calls(bot, "prompt")] == ["hang", "Later"]


@pytest.mark.sqlite_only
async def test_after_a_kill_the_binding_holds_and_the_prompt_is_not_run_twice(bot):
    async with HostProcess(bot.folder, bot.tree(plugins=plugins())) as host:
        bot.chat.say(OWNER, "/acp coder")
        await bot.chat.wait_for(OWNER, "now go to", timeout=30)
        bot.chat.say(OWNER, "wait")
        await until(lambda: calls(bot, "prompt"))
        await host.kill()
    await until(lambda: is_gone(calls(bot)[0][0]))
    await bot.start()
    await bot.chat.wait_for(OWNER, "I did not ask it again")
    assert await bot.ask("Again", OWNER) == ["Agent heard: Again"]
    assert kinds(bot) == ["new", "prompt", "load", "prompt"]


async def test_a_missing_extra_or_a_wrong_key_stops_the_start_with_the_fix(bot, monkeypatch):
    monkeypatch.setitem(sys.modules, "acp", None)
    with pytest.raises(ConfigError, match=r"pip install '\.\[acp\]'"):
        await bot.start(plugins=plugins())
    with pytest.raises(ConfigError, match=r"agents\.coder\.comand"):
        await bot.start(plugins=plugins(agent={"comand": "x"}))


async def test_the_config_in_the_manual_loads(bot):
    page = (Path(__file__).parents[2] / "docs" / "outside-agents.md").read_text()
    await bot.start(**tomllib.loads(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1]))
    assert "now go to coder" in (await bot.ask("/acp coder", OWNER))[0]
