"""The console and the commands show no success that did not happen."""

import json
import re
import socket

import pytest

from replylane.channels.telegram import receiving
from replylane.dispatcher import send_health, withheld
from replylane.hooks.models import ChatMessage, ToolCall
from replylane.host.config.schema import HttpSettings
from replylane.host.console import pages
from replylane.host.features.schedules.manager import JobManager
from replylane.host.store.groups import Group, GroupTable
from replylane.host.store.permissions import Permission, PermissionTable
from replylane.host.testing import Answer, call, until

PAIRING = {"dm_policy": "pairing"}


async def outcome(web, sender=5):
    """As the list of traces has it."""
    listing = await web.get(f"traces?sender={sender}")
    row = re.search(r'href="trace\?id=\d+">(.*?)<small>', listing.html, re.DOTALL)[1]
    return re.search(r'class="pill (\w+)', row)[1], listing._replace(html=row).text


async def test_a_held_reply_is_not_shown_as_its_delivered_apology_and_its_trace_says_who_ended_it(
    bot, web, monkeypatch
):
    def guard(api):
        api.before_deliver(lambda payload, info: payload if is_mended else 1 / 0)

    is_mended = False
    monkeypatch.setattr(withheld, "SHORTEST_WAIT_SECONDS", 300)
    await bot.start(guard)
    for user in (5, 6):
        assert "could not be delivered" in (await bot.ask("hello", user))[0]
    tone, text = await outcome(web)
    assert tone == "bad" and re.match("held stage guard.* failed", text)

    second, first = await bot.operator.outbox(10)
    await web.post("drop", id=first.id)
    assert await outcome(web) == ("warn", "dropped by console")
    assert "Dropped: by console" in (await web.get(f"trace?id={first.trace_id}")).text
    [entry] = await bot.host.store.pairing.audit_log(10)
    assert (entry.action, entry.by) == ("drop", "console") and str(first.id) in entry.subject

    is_mended = True
    await web.post("retry", id=second.id)
    await bot.chat.wait_for(6, "You said: hello")
    await bot.idle()
    assert (await outcome(web, 6))[1].startswith("delivered")


@pytest.mark.sqlite_only
async def test_a_pairing_code_that_is_refused_is_not_called_sent(bot, web):
    await bot.start(channel=PAIRING)
    bot.chat.fail(5, "refused", "refused")
    await bot.ask("hello")
    await bot.ask("hello", 6)
    tone, text = await outcome(web)
    assert tone == "bad" and re.match("not delivered .*blocked by the user.*not paired", text)
    assert (await outcome(web, 6))[1].startswith("ignored not paired")
    assert len(re.findall("code was not delivered: [^·]*blocked by", (await web.get("pairing")).text)) == 1


@pytest.mark.sqlite_only
async def test_only_guessed_codes_are_throttled_and_someone_approved_by_id_is_told(bot, web):
    await bot.start(channel=PAIRING)
    codes = [re.search(r"code: (\w{8})", (await bot.ask("hello", user))[0])[1] for user in (5, 6, 7)]
    for _ in range(6):
        await web.post("approve", who="5o")
    assert (await web.post("approve", who=codes[0])).status == 200
    for _ in range(5):
        await web.post("approve", who="WRONGONE")
    assert "too many wrong codes" in (await web.post("approve", who=codes[1])).text
    for action, who in (("revoke", "5"), ("deny", "6"), ("block", "7"), ("approve", "6")):
        assert (await web.post(action, who=who)).status == 200, action
    await bot.chat.wait_for(6, "You are approved")
    assert "cannot tell them" in (await web.post("approve", who="88")).text


@pytest.mark.sqlite_only
async def test_unblocking_restores_a_standing_and_no_stale_button_lifts_a_block(bot, web):
    await bot.start(channel=PAIRING)
    await bot.ask("hello")
    for action in ("approve", "block", "block"):
        await web.post(action, who="5")
    assert "is blocked" in (await web.post("revoke", who="5")).text
    assert (await web.post("approve", who="telegram:default:5", as_request="yes")).status == 400
    assert "You said: hi" not in await bot.ask("hi")
    assert "approved again" in (await web.post("unblock", who="5")).text
    assert "You said: hi" in await bot.ask("hi")
    assert (await bot.host.store.pairing.audit_log(1))[0].action == "unblock"
    assert "is not blocked" in (await web.post("unblock", who="5")).text


@pytest.mark.sqlite_only
async def test_blocking_someone_drops_the_replies_that_wait_for_them(bot, web):
    def guard(api):
        api.before_deliver(lambda payload, info: 1 / 0 if "withheld" in payload.text and failing else payload)

    failing = True
    await bot.start(guard)
    await bot.ask("withheld", 6)
    bot.chat.fail(5, *["unavailable"] * 50)
    await bot.ask("one")
    await bot.ask("two")
    assert (await outcome(web))[0] != "good"
    for user in ("5", "6"):
        await web.post("block", who=user)
    failing = False
    bot.host.conversations.active["telegram:default:6"].retry_withheld()
    await until(
        lambda: not {"telegram:default:5", "telegram:default:6"} & bot.host.conversations.active.keys()
    )
    assert not await bot.operator.outbox(10)
    assert not any("You said" in text for user in (5, 6) for text in bot.chat.shown(user))
    for user in (5, 6):
        assert await outcome(web, user) == ("warn", "dropped the person it is for is blocked")


@pytest.mark.sqlite_only
async def test_a_telegram_that_hangs_is_trouble_long_before_a_call_times_out(bot, web, monkeypatch):
    monkeypatch.setattr(send_health, "OVERDUE_SECONDS", 0)
    await bot.start()
    bot.chat.fail(5, "hang")
    bot.say("hello")
    await until(lambda: bot.host.monitor.status().accounts[0].health == "trouble")
    assert "trouble a send has had no answer" in (await web.get()).text
    bot.say("hello", 6)
    await bot.chat.wait_for(6, "You said")
    await until(lambda: bot.host.monitor.status().accounts[0].health == "ok")

    monkeypatch.setattr(receiving, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(receiving, "OVERDUE_SECONDS", 0.05)
    bot.telegram.hang_polls()
    bot.say("hello", 6)
    await until(lambda: "a poll is overdue" in bot.host.monitor.status().accounts[0].detail)


@pytest.mark.sqlite_only
async def test_a_cookie_is_dead_after_signing_out_and_others_live_on(bot, web):
    await bot.start()
    mine, other = await web.sign_in(), await web.sign_in()
    assert (await web.post("sign-out", mine)).status == 303
    assert (await web.post("block", mine, who="5")).status == 401
    await bot.restart()
    assert [(await web.get("", each)).status for each in (mine, other)] == [401, 200]


@pytest.mark.sqlite_only
async def test_a_console_that_had_to_take_another_port_keeps_it(bot, monkeypatch):
    tree = bot.tree
    monkeypatch.setattr(bot, "tree", lambda *args, **more: tree(*args, **more) | {"http": {}})
    original = HttpSettings.__getattribute__
    with socket.create_server(("127.0.0.1", 0)) as taken:
        usual = taken.getsockname()[1]
        monkeypatch.setattr(
            HttpSettings,
            "__getattribute__",
            lambda self, name: usual if name == "port" else original(self, name),
        )
        await bot.start()
        port = bot.host.server.port
    await bot.restart()
    assert bot.host.server.port == port != usual


@pytest.mark.sqlite_only
async def test_a_transcript_names_its_tools_and_is_read_whole_from_its_start_and_exported(
    bot, web, monkeypatch
):
    monkeypatch.setattr(pages.sessions, "ROWS", 2)
    secret = 'a "secret" of the host'
    await bot.start(http={"token": secret})
    await bot.ask("first words")
    [session] = await bot.host.store.sessions.latest(1)
    entries = [
        ChatMessage("user", "look"),
        ChatMessage("assistant", "", tool_calls=(ToolCall("1", "weather", "{}"),)),
        ChatMessage("tool", "x" * 12_000 + f"the end {secret}", tool_call_id="1"),
        ChatMessage("assistant", "Sunny."),
    ]
    await bot.host.store.sessions.save(session, entries)
    page = await web.get(f"session?id={session.id}")
    assert "Result of weather" in page.text and "the end" not in page.text
    assert "the end [secret]" in (await web.get(page.link("Read it whole"))).text
    assert "first words" in (await web.get(page.link("Start"))).text
    lines = [json.loads(line) for line in (await web.get(page.link("Export"))).html.splitlines()]
    assert [line["seq"] for line in lines] == [*range(6)] and lines[4]["content"].endswith("the end [secret]")


@pytest.mark.sqlite_only
async def test_a_model_that_fails_is_shown_with_its_words_and_the_fix_but_no_secret_or_text(bot, web):
    secret = "a-secret-of-the-host"
    await bot.start(http={"token": secret})
    error = f"no such model: gpt-9 for {secret}, input 'my diagnosis is a private matter'"
    bot.model.reply(Answer(status=404, error=error))
    assert await bot.ask("my diagnosis is a private matter") == [
        "I am not set up right: my model was not found."
    ]
    assert "was not found at its server" in str(await bot.alerts())
    tone, text = await outcome(web)
    assert tone == "bad" and re.match(
        r"failed the model .*HTTP 404.*no such model: gpt-9 for \[secret\]", text
    )
    [trace] = await bot.host.store.traces.find(1, sender="5")
    assert "diagnosis" not in str(trace) and "private" not in str(trace)
    assert "Check the model's name and base_url" in (await web.get(f"trace?id={trace.id}")).text
    assert re.search("its latest call failed HTTP 404.*Check the model's name", (await web.get()).text)
    await bot.ask("again")
    assert not await bot.alerts()
    assert "latest call failed" not in (await web.get()).text


@pytest.mark.sqlite_only
async def test_each_failing_part_of_a_plugin_shows_its_counts_its_last_error_and_its_trace(bot, web):
    secret = "a-secret-of-the-host"

    def weather(api):
        @api.tool
        async def forecast(city: str) -> str:
            """Tomorrow's weather."""
            if city != "Oslo":
                raise KeyError(f"{city} with {secret}")
            return "rain"

        @api.service
        async def poll():
            raise ConnectionError("the feed is gone")

        @api.before_deliver
        async def sign(payload, info):
            return 1 / 0 if payload.text == "Rain." else payload

    await bot.start(weather, http={"token": secret})
    bot.model.reply(
        Answer(tool_calls=[call("forecast", city="Oslo"), call("forecast", city="Atlantis")]), "Rain."
    )
    await bot.ask("weather?")
    bot.host.monitor.reload_error = "weather.py: invalid syntax"
    page = await web.get("plugins")
    for expected in (
        r"reload was refused .* invalid syntax",
        r"weather failing",
        r"tool forecast 2 1 [\d.]+ ms [\d.]+ ms KeyError: 'Atlantis with \[secret\]'.*?in forecast",
        r"service poll \d+ [1-9]\d* – – ConnectionError: the feed is gone",
        r"stage weather.sign \d+ [1-9]\d* [\d.]+ ms [\d.]+ ms ZeroDivisionError",
    ):
        assert re.search(expected, page.text), expected
    assert (
        secret not in page.html and "forecast failed (KeyError)" in (await web.get(page.link("Trace"))).text
    )
    faults = bot.host.monitor.status().plugin_faults
    assert len(faults) == 3 and "Atlantis" not in str(faults)


@pytest.mark.sqlite_only
async def test_a_reminder_survives_a_trial_run_shows_an_answer_that_was_refused_and_is_paused(bot, web):
    await bot.start()
    jobs = JobManager(bot.host.store, bot.host.config)
    await web.post("add-job", prompt="Call Ada", kind="at", when="2031-03-04 09:00")
    [job] = await jobs.jobs()
    bot.chat.fail(1, "refused")
    assert "again at its time" in (await web.post("run-job", id=job.id)).text
    while (await jobs.jobs())[0].last_status != "not delivered":
        await bot.idle()
    text = (await web.get("schedules")).text
    assert "Tue 04 Mar 2031, 09:00" in text and re.search("not delivered .*blocked by the user", text)
    bot.chat.fail(1, "unavailable")
    await web.post("run-job", id=job.id)
    while (await jobs.jobs())[0].last_status != "delayed":
        await bot.idle()
    await bot.chat.wait_for(1, "Call Ada")
    await bot.idle()
    bot.host.tracer.flush()
    assert re.search(r"last run [^·]*: ok · Trace", (await web.get("schedules")).text)
    assert "It is paused" in (await web.post("pause-job", id=job.id)).text
    assert "2031" in (await web.post("resume-job", id=job.id)).text
    wrong = await web.post(
        "edit-job", id=job.id, prompt="Call", kind="every", when="1d", timezone="Mars/Base"
    )
    assert wrong.status == 400 and 'data-field="timezone"' in wrong.html


@pytest.mark.sqlite_only
async def test_a_waiting_group_is_admitted_and_a_standing_permission_is_taken_back(bot, web):
    await bot.start()
    chat = bot.chat.group()
    await GroupTable(bot.host.store.db).save(Group("telegram:default", str(chat), "Book club", "pending", 1))
    permission = Permission("telegram:1", "site", "example.org")
    await PermissionTable(bot.host.store.db).grant([permission])
    assert "1 group waiting" in (await web.get()).text
    text = (await web.get("pairing")).text
    assert "Book club pending" in text and "May open example.org" in text
    await web.post("allow-group", group=f"telegram:default:{chat}")
    await web.post("revoke-permission", permission=permission.id)
    text = (await web.get("pairing")).text
    assert "Book club allowed" in text and "example.org" not in text
