import re

from replylane.hooks.models import ChatMessage
from replylane.host.console import formats, pages
from replylane.host.console.pages import ACTIONS
from replylane.host.features.schedules.manager import JobManager
from replylane.host.testing import Answer, call
from replylane.pairing import service as desk

PAIRING = {"dm_policy": "pairing"}


def skill(body):
    return {"SKILL.md": f"---\nname: notes\ndescription: Takes notes.\n---\n{body}\n".encode()}


async def test_every_page_of_a_new_bot_renders_and_bad_input_gets_a_clear_refusal(bot, web):
    await bot.start()
    for page in pages.PAGES.keys() - {"trace", "session", "proposal", "person", "forgotten", "text", "job"}:
        assert (await web.get(page)).status == 200, page
    for value in ("", "0", "-1", "1e9", "9" * 19, "9" * 5000, "²", "\0", "'\"<"):
        fields = dict.fromkeys(("id", "before", "days", "show", "find", "chat", "who", "hours"), value)
        for page in pages.PAGES:
            assert (await web.send("GET", page, params=fields)).status in (200, 400, 404), (page, value)
        for action in (
            ACTIONS.keys() - {"approve", "block", "unblock", "revoke"} if value.isdigit() else ACTIONS
        ):
            assert (await web.post(action, **fields)).status == 400, (action, value)
    assert "id must be a whole number" in (await web.get("traces?id=abc")).text
    form = {"Authorization": f"Bearer {web.token}", "Content-Type": "application/x-www-form-urlencoded"}
    assert (await web.send("POST", "approve", form, data=b"who=\xff")).status == 400
    assert (await web.send("POST", "approve", form, data=b"who=" + b"x" * 2**20)).status == 413


async def test_requests_are_approved_denied_blocked_and_revoked_with_an_audit_trail(bot, web):
    await bot.start(channel=PAIRING)
    for user, name in ((5, "Ada"), (6, "Bob"), (7, "Eve")):
        await bot.ask("hello", user, name=name)
    assert "Pairing requests 3" in (await web.get()).text
    stranger = (await web.get("traces?sender=5")).text
    assert "ignored not paired" in stranger and "delivered" not in stranger

    await web.post("approve", who="telegram:default:5")
    await web.post("deny", who="6")
    await web.post("block", who="7")
    await bot.chat.wait_for(5, "You are approved")
    assert await bot.ask("hi", name="Ada") == ["You said: hi"]
    text = (await web.get("pairing")).text
    assert (
        "Nobody is waiting" in text
        and re.search(r"Ada.* approved", text)
        and re.search(r"Eve.* blocked", text)
    )
    people = (await web.get("pairing?find=ADA")).text.partition("Audit log")[0]
    assert "Ada" in people and "Eve" not in people
    again = await web.post("approve", who="5")
    assert again.status == 400 and "already has access" in again.text

    await web.post("revoke", who="5")
    assert await bot.ask("hi") != ["You said: hi"]
    log = await bot.host.store.pairing.audit_log(10)
    assert [(e.action, e.by) for e in log] == [(a, "console") for a in ("revoke", "block", "deny", "approve")]


async def test_a_full_queue_is_pointed_out_and_an_invite_still_lets_someone_in(bot, web, monkeypatch):
    monkeypatch.setattr(desk, "MAX_PENDING", 1)
    await bot.start(channel=PAIRING)
    assert "is full" not in (await web.get("pairing")).text
    await bot.ask("hello", 6)
    for page in ("", "pairing"):
        assert "queue of telegram:default is full" in (await web.get(page)).text

    invite = await web.post("invite", account="telegram:default", hours="1")
    await bot.ask("/start " + re.search(r"t\.me/\w+\?start=(\w+)", invite.text)[1])
    assert await bot.ask("hi") == ["You said: hi"]


async def test_traces_are_found_by_chat_sender_and_id_and_page_back_without_gaps(bot, web, monkeypatch):
    monkeypatch.setattr(pages.traces, "ROWS", 2)
    await bot.start()
    for user in (5, 6, 5, 5):
        await bot.ask("private words", user)

    async def ids(path):
        return re.findall(r'href="trace\?id=(\d+)"', (await web.get(path)).html)

    newest = await ids("traces?sender=5")
    [oldest] = await ids((await web.get("traces?sender=5")).link("Older"))
    assert len(newest) == 2 and oldest < newest[1] < newest[0]
    assert len(await ids("traces?chat=6")) == 1
    assert await ids(f"traces?id={oldest}") == [oldest]
    timeline = (await web.get(f"trace?id={oldest}")).text
    assert re.search("access.*model.*send.*delivered", timeline) and "private words" not in timeline


async def test_a_held_reply_is_retried_from_its_trace_and_another_is_dropped(bot, web):
    await bot.start()
    for user in (5, 6):
        bot.chat.fail(user, "refused")
        await bot.ask(f"from {user}", user)
    listing = await web.get("held")
    assert "You said: from 5" in listing.text and "403" in listing.text
    later, earlier = await bot.operator.outbox(10)

    timeline = await web.get(f"trace?id={earlier.trace_id}")
    await web.post("retry", id=re.search(r'name="id" value="(\d+)"', timeline.html)[1])
    await web.post("drop", id=later.id)
    await bot.chat.wait_for(5, "from 5")
    assert "Nothing is held" in (await web.get("held")).text
    assert "You said: from 6" not in bot.chat.shown(6)
    assert (await web.post("retry", id=later.id)).status == 400


async def test_a_reply_that_owes_a_removed_stage_goes_only_when_the_operator_waives_it(bot, web):
    def guard(api):
        api.before_deliver(lambda payload, info: 1 / 0)

    await bot.start(guard)
    await bot.ask("hello")
    assert "without missing checks" not in (await web.get("held")).text
    await bot.restart(plugins={"entries": {"guard": {"enabled": False}}})
    [held] = [each for each in await bot.operator.outbox(10) if "hello" in each.text]
    assert "without missing checks" in (await web.get("held")).text
    await web.post("retry", id=held.id)
    bot.host.conversations.wake(held.conversation)
    await bot.idle()
    assert "without missing checks" in (await web.get("held")).text
    assert "You said: hello" not in bot.chat.shown(5)

    await web.post("retry", id=held.id, forgive_missing="yes")
    await bot.chat.wait_for(5, "You said: hello")


async def test_sessions_are_listed_read_in_pages_and_deleted(bot, web, monkeypatch):
    monkeypatch.setattr(pages.sessions, "ROWS", 2)
    await bot.start()
    for text, user in (("other", 6), ("other", 7), ("first", 5), ("second", 5)):
        await bot.ask(text, user)
    session, _, oldest = await bot.host.store.sessions.latest(3)
    listing = await web.get("sessions")
    assert session.key in listing.text and oldest.key not in listing.text
    assert re.findall(r'id="session-([^"]+)', (await web.get(listing.link("Older"))).html) == [oldest.id]
    latest = await web.get(f"session?id={session.id}")
    assert "You said: second" in latest.text and "You said: first" not in latest.text
    assert "You said: first" in (await web.get(latest.link("Earlier"))).text

    await web.post("delete-session", id=session.id)
    assert (await web.get(f"session?id={session.id}")).status == 404
    await bot.ask("third")
    assert [message.content for message in bot.model.requests[-1].messages] == ["third"]


async def test_a_secret_in_a_transcript_is_masked_even_where_the_text_is_cut(bot, web):
    secret = "a<secret>&of-the-host"
    await bot.start(http={"token": secret})
    await bot.ask("hello")
    [session] = await bot.host.store.sessions.latest(1)
    session.summary = secret
    await bot.host.store.sessions.save(session, [ChatMessage("user", "x" * 9985 + secret + "y" * 100)])
    text = (await web.get(f"session?id={session.id}")).text
    assert text.count("[secret]") == 2 and "<secret>" not in text and "more characters" in text


async def test_usage_adds_up_by_model_and_day(bot, web):
    await bot.start()
    await bot.ask("one")
    await bot.ask("two", 6)
    [row] = await bot.host.store.usage.daily(1)
    text = (await web.get("usage")).text
    for name in (row.model, row.day):
        assert f"{name} unknown {row.input:,} {row.output:,} {row.cache_read:,} 2" in text


async def test_plugins_show_their_running_order_and_counts(bot, web):
    def late(api):
        api.on("message_sending", lambda event: 1 / 0, priority=-5, fail_closed=False)
        api.before_deliver(lambda payload, info: payload)

    def early(api):
        api.on("message_sending", lambda event: None, priority=5, fail_closed=True)

        @api.tool
        def add(a: int, b: int) -> int:
            """Add two numbers."""
            return a + b

    await bot.start(late, early)
    bot.model.reply(Answer(tool_calls=[call("add", a=1, b=2)]), "3")
    await bot.ask("1+2?")
    text = (await web.get("plugins")).text
    assert re.search(r"1\. early .*?fails closed 2\. late ", text)
    assert re.search(r"message_sending handler 1 1 [\d.]+ ms [\d.]+ ms ZeroDivisionError", text)
    assert re.search(r"stage late\S+ 1 0 [\d.]+ ms", text) and "tool add 1 0" in text


async def test_a_job_is_added_run_and_removed(bot, web):
    await bot.start()
    wrong = await web.post("add-job", prompt="Hello", kind="cron", when="61 * * * *")
    assert wrong.status == 400 and "no cron expression" in wrong.text
    await web.post("add-job", prompt="Water\r\nthe plants", kind="every", when="7d")
    [job] = await JobManager(bot.host.store, bot.host.config).jobs()
    assert job.prompt == "Water\nthe plants"
    assert "next in 7 d" in (await web.get("schedules")).text

    await web.post("run-job", id=job.id)
    await bot.chat.wait_for(1, "the plants")
    await web.post("remove-job", id=job.id)
    assert "Nothing is scheduled" in (await web.get("schedules")).text


async def test_a_proposal_shows_its_diff_and_verdicts_and_is_applied_only_as_read(bot, web):
    def judge(api):
        api.on("skill_proposal_evaluate", lambda event: {"decision": "pass", "summary": "Harmless."})

    await bot.start(judge)
    workshop = bot.host.skills.workshop
    id = (await workshop.propose(skill("Be\u202e brief."))).proposal.id
    text = (await web.get(f"proposal?id={id}&revision=1")).text
    assert "202e" in text.lower() and "\u202e" not in text and "judge pass Harmless." in text

    await workshop.revise(id, skill("Be thorough."))
    outdated = await web.get(f"proposal?id={id}&revision=1")
    assert "has been revised" in outdated.text and "Apply" not in outdated.text
    assert (await web.post("apply", id=id, revision=1)).status == 400
    assert (await web.post("apply", id=id, revision=2)).status == 200

    second = (await workshop.propose(skill("Be rude."))).proposal.id
    assert "-Be thorough. +Be rude." in (await web.get(f"proposal?id={second}")).text
    await web.post("reject", id=second, reason="No.")
    text = (await web.get("skills")).text
    assert "No proposal is waiting" in text and "Takes notes." in text and "notes rejected" in text


def test_figures_are_rounded_without_exponents():
    assert [*map(formats.count, (9999, 12_345, 999_600, 2.5e9))] == ["9,999", "12.3k", "1M", "2.5B"]
    assert [*map(formats.took, (0.004, 999.7, 61_000, 600_000))] == ["0 ms", "1 s", "61 s", "10 min"]
