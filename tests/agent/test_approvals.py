"""A question to an owner outlives its host, and shows all that will run."""

import asyncio
import time

import pytest
from agent_kit import stored

from replylane.dispatcher import withheld
from replylane.dispatcher.pieces import NOT_WHOLE
from replylane.hooks.events import ApprovalRequest
from replylane.host import Host
from replylane.host.agent import approvals
from replylane.host.agent.history import NO_RESULT, NOT_STARTED
from replylane.host.agent.state import TurnState
from replylane.host.testing import OWNER, USER, Answer, Bot, HostProcess, call, until


class Shop:
    def __init__(self, **request):
        self.paid = []
        self.resolutions = []
        self.request = {"title": "Pay?", "description": "For good.", "on_resolution": self.resolve} | request
        self.decide = lambda: {"require_approval": self.request}
        self.hangs_in = None
        self.is_hanging = False

    async def resolve(self, resolution):
        self.resolutions.append(resolution)

    async def reach(self, place):
        if self.hangs_in == place:
            self.is_hanging = True
            await asyncio.Event().wait()

    def register(self, api):
        @api.tool
        async def pay(amount: int, note: str = "") -> str:
            """Pay."""
            self.paid.append(amount)
            await self.reach("tool")
            return "paid"

        @api.on("before_tool_call")
        async def gate(event):
            await self.reach("gate")
            return self.decide()


@pytest.fixture
def shop():
    return Shop()


def request_payment(bot, user=USER, **arguments):
    paying = Answer(tool_calls=[call("pay", **arguments, amount=9000)])
    bot.model.respond = lambda request: (
        f"Result: {request.tool_results[-1]}" if request.tool_results else paying
    )
    bot.chat.say(user, "pay")


async def ask(bot, user=USER, **arguments):
    request_payment(bot, user, **arguments)
    return await bot.chat.wait_for(OWNER, "Pay?")


async def result(bot, user=USER):
    return (await bot.chat.wait_for(user, "Result: ")).text.removeprefix("Result: ")


async def buttons_go(bot, *chats):
    await until(lambda: not any(each.buttons for chat in chats for each in bot.chat.messages(chat)))


def questions(bot):
    return sum("Pay?" in text for text in bot.chat.shown(OWNER))


async def test_an_approval_survives_restarts_which_do_not_wait_for_it(bot, shop, each_platform):
    await bot.start({"shop": shop}, channel={"owners": ["1", "2"]}, limits={"shutdown_seconds": 3600})
    await ask(bot)
    for _ in range(2):
        await bot.restart()
    await bot.press("Allow once", OWNER)
    assert await result(bot) == "paid" and shop.paid == [9000]
    await bot.chat.wait_for(2, "Pay?")
    await buttons_go(bot, OWNER, 2)
    await bot.idle()
    assert questions(bot) == 1 and shop.resolutions == ["allow-once"]
    assert bot.chat.shown(USER) == [approvals.ASKED, "Result: paid"]
    await bot.host.approvals.tidy(time.time())
    assert not await bot.host.store.db.fetch("SELECT 1 FROM approvals")


async def test_a_stop_while_the_turn_resumes_ends_the_question_and_keeps_the_history(bot, shop, monkeypatch):
    resume = TurnState.resume

    async def resume_once_stopped(turn):
        await until(lambda: turn.control.stopped)
        await resume(turn)

    await bot.start({"shop": shop})
    await ask(bot)
    monkeypatch.setattr(TurnState, "resume", resume_once_stopped)
    await bot.restart()
    bot.say("/stop")
    await buttons_go(bot, OWNER)
    await bot.idle()
    assert await stored(bot) == ["pay", "", NOT_STARTED] and not shop.paid


async def test_a_stop_from_the_downtime_does_the_same(bot, shop):
    await bot.start({"shop": shop})
    await ask(bot)
    await bot.stop()
    bot.chat.say(USER, "/stop")
    await bot.start({"shop": shop})
    await buttons_go(bot, OWNER)
    await bot.idle()
    assert await stored(bot) == ["pay", "", NOT_STARTED] and not shop.paid


SHOP = '''
import pathlib

def register(api):
    @api.tool
    async def pay(amount: int) -> str:
        """Pay."""
        with pathlib.Path(__file__).with_name("paid").open("a") as paid:
            paid.write(str(amount))
        return "paid"

    api.on("before_tool_call", lambda event: {"require_approval": {"title": "Pay?", "description": ""}})
'''


async def test_an_approval_survives_kill_9_and_takes_a_press_from_the_downtime(bot):
    (bot.folder / "shop.py").write_text(SHOP)
    async with HostProcess(bot.folder, bot.tree(plugins={"paths": ["shop.py"]})) as host:
        await ask(bot)
        await host.kill()
    bot.chat.press(OWNER, "Allow once")
    await bot.start()
    assert await result(bot) == "paid" and (bot.folder / "paid").read_text() == "9000"
    await bot.chat.wait_for(OWNER, "Approved.")


async def test_another_host_takes_the_question_over(tmp_path, postgres, shop):
    async with Bot(tmp_path, "telegram", store_url=postgres.new_store()) as bot:
        await bot.start({"shop": shop})
        await ask(bot)
        async with Host(bot.config(), plugins={"shop": shop}):
            await bot.stop()
            bot.chat.press(OWNER, "Allow once")
            assert await result(bot) == "paid" and shop.paid == [9000] and questions(bot) == 1
            await buttons_go(bot, OWNER)


async def test_the_time_runs_on_through_a_restart_and_the_buttons_then_go(bot):
    await bot.start({"shop": (shop := Shop(timeout_ms=1500))})
    await ask(bot)
    await bot.restart()
    assert "in time" in await result(bot) and not shop.paid
    await buttons_go(bot, OWNER)


async def test_a_question_still_binds_when_the_gate_no_longer_asks(bot, shop):
    await bot.start({"shop": shop})
    await ask(bot)
    shop.decide = lambda: None
    await bot.restart()
    await bot.press("Deny", OWNER)
    assert "denied" in await result(bot) and not shop.paid


async def test_an_answer_does_not_cover_arguments_that_the_gate_has_changed_since(bot, shop):
    await bot.start({"shop": shop})
    old = (await ask(bot)).text.split()[-2]
    shop.decide = lambda: {"require_approval": shop.request, "params": {"amount": 1}}
    await bot.restart()
    new = (await bot.chat.wait_for(OWNER, '"amount": 1')).text.split()[-2]
    assert [await bot.host.approvals.answer(id) for id in (old, new)] == [approvals.CLOSED, "Approved."]
    assert await result(bot) == "paid" and shop.paid == [1]


@pytest.mark.parametrize(("place", "told"), [("gate", "paid"), ("tool", NO_RESULT)])
async def test_a_call_that_a_restart_cuts_off_runs_only_if_it_had_not_started(bot, shop, place, told):
    shop.hangs_in = place
    await bot.start({"shop": shop})
    request_payment(bot)
    pressing = asyncio.create_task(bot.press("Allow once", OWNER))
    await until(lambda: shop.is_hanging)
    shop.hangs_in = None
    await bot.restart()
    await pressing
    assert await result(bot) == told and shop.paid == [9000] and questions(bot) == 1


@pytest.mark.parametrize("ending", ["stop", "turn_seconds"])
async def test_a_turn_that_ends_while_it_waits_closes_the_question_and_says_that_nothing_ran(
    bot, shop, ending, spend_turn_time
):
    await bot.start({"shop": shop}, limits={"turn_seconds": 0.1})
    await ask(bot)
    if ending == "stop":
        bot.say("/stop")
    else:
        spend_turn_time(60)
    await buttons_go(bot, OWNER)
    bot.model.respond = lambda request: "fine"
    await bot.ask("and?")
    assert [each.content for each in bot.model.requests[-1].messages if each.role == "tool"] == [NOT_STARTED]
    assert shop.resolutions == ["cancelled"] and not shop.paid


async def test_a_plugins_own_question_ends_with_its_host(bot):
    def plugin(api):
        @api.command("ask")
        async def command(call):
            return await api.ask_owner(call.conversation, ApprovalRequest("Pay?", "All"))

    await bot.start(plugin)
    bot.say("/ask", OWNER)
    id = (await bot.chat.wait_for(OWNER, "Pay?")).text.split()[-2]
    await bot.restart()
    await buttons_go(bot, OWNER)
    assert await bot.host.approvals.answer(id) == approvals.CLOSED


async def test_a_question_that_a_guard_changes_shows_the_other_arguments_and_cannot_be_granted(bot, shop):
    await bot.start({"shop": shop}, plugins={"entries": {"redact": {}}})
    asked = await ask(bot, note="-----BEGIN PRIVATE KEY-----")
    assert "9000" in asked.text and "[redacted]" in asked.text and asked.text.endswith(NOT_WHOLE)
    assert not asked.buttons and "/approve" not in asked.text
    assert "could not be shown" in await result(bot) and shop.resolutions == ["cancelled"]


async def test_a_footer_does_not_spoil_a_question_nor_make_markdown_of_it(bot, shop):
    def footer(api):
        api.before_deliver(lambda payload, info: f"{payload.text}\nSigned")

    await bot.start({"shop": shop}, footer)
    asked = await ask(bot, note="[a](https://example.org/b)")
    assert "[a](https://example.org/b)" in asked.text
    bot.say(f"/approve {asked.text.split()[-3]}", OWNER)
    assert (await result(bot)).startswith("paid")


async def test_a_long_argument_is_shown_whole_above_the_buttons(bot, shop, each_platform):
    await bot.start({"shop": shop})
    words = [f"word{number}" for number in range(1500)]
    await ask(bot, note=" ".join(words))
    await bot.chat.wait_for(OWNER, "/approve")
    *earlier, last = bot.chat.messages(OWNER)
    assert set(words) <= set(" ".join(bot.chat.shown(OWNER)).replace('"', " ").split())
    assert earlier and last.buttons and not any(each.buttons for each in earlier)


@pytest.mark.parametrize("is_stopped", [False, True])
async def test_a_withheld_question_is_asked_later_unless_it_has_closed(bot, shop, monkeypatch, is_stopped):
    monkeypatch.setattr(withheld, "SHORTEST_WAIT_SECONDS", 0.02)
    is_up = False

    def guard(api):
        api.on("message_sending", lambda event: {} if is_up else 1 / 0)

    await bot.start({"shop": shop}, guard)
    request_payment(bot, OWNER)
    await bot.chat.wait_for(OWNER, "could not be delivered")
    if is_stopped:
        await bot.ask("/stop", OWNER)
    is_up = True
    if not is_stopped:
        await bot.press("Allow once", OWNER)
    await until(lambda: not bot.host.conversations.active)
    assert questions(bot) == len(shop.paid) == (not is_stopped)


async def test_no_crash_counts_against_a_message_that_waits_for_an_owner(bot, shop):
    await bot.start({"shop": shop})
    await ask(bot)
    marks = "SELECT starts + strikes FROM inbox WHERE job IS NOT NULL"
    while (await bot.host.store.db.fetch(marks))[0][0]:
        await asyncio.sleep(0.01)
    await bot.press("Allow once", OWNER)

    assert await result(bot) == "paid"


async def test_a_message_that_was_held_meanwhile_asks_again_when_it_is_retried(bot, shop):
    await bot.start({"shop": shop})
    await ask(bot)
    await bot.stop()
    host = Host(bot.config())
    async with host.inspected():
        await host.store.db.write("UPDATE inbox SET phase = 'held' WHERE job IS NOT NULL")
    await bot.start()
    await buttons_go(bot, OWNER)
    [held] = await bot.operator.outbox(10)
    await bot.operator.retry(held.id)
    await bot.press("Allow once", OWNER)

    assert await result(bot) == "paid" and questions(bot) == 2
