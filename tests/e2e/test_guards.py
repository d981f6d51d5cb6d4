"""Guards as people write them: they fail, hang, and look only at text."""

import asyncio

import pytest
from brisk import held

from replylane.dispatcher import stored_lane, withheld
from replylane.dispatcher.stored_lane import UNDELIVERED
from replylane.hooks import replace
from replylane.host.testing import OWNER, USER, Answer, call, until

SECRET = "sk-abcdefgh12345678"


class Moderation:
    """A guard whose service is down for texts that hold `fails_on`."""

    def __init__(self, **options):
        self.fails_on = ""
        self.hangs = False
        self.seen = []
        self.options = options

    async def check(self, text):
        self.seen.append(text)
        if self.fails_on is not None and self.fails_on in text:
            if self.hangs:
                await asyncio.Event().wait()
            raise ConnectionError
        return text.replace(SECRET, "[hidden]")

    def register(self, api):
        @api.on("message_sending", **self.options)
        async def moderate(event):
            return {"content": await self.check(event.content)}


@pytest.fixture
def guard():
    return Moderation()


@pytest.fixture
def soon(monkeypatch):
    monkeypatch.setattr(withheld, "SHORTEST_WAIT_SECONDS", 0.02)


@pytest.fixture
def never(monkeypatch):
    monkeypatch.setattr(withheld, "SHORTEST_WAIT_SECONDS", 300)


def uploads(bot):
    return [(each.upload.name, each.upload.data) for each in bot.chat.messages(OWNER) if each.upload]


async def at_rest(bot):
    await until(lambda: not bot.host.conversations.active)


@pytest.mark.parametrize(
    ("options", "plugins"),
    [
        ({"fail_closed": False}, {}),
        ({"previews": "ignore"}, {}),
        ({}, {"fail_closed": False}),
        ({}, {"entries": {"guard": {"hooks": {"fail_closed": False}}}}),
    ],
)
async def test_a_failing_hook_is_skipped_where_someone_has_opted_out(bot, options, plugins):
    await bot.start({"guard": Moderation(**options)}, plugins=plugins)
    assert await bot.ask("hi") == ["You said: hi"]


async def test_a_withheld_reply_arrives_checked_once_the_guard_is_back(bot, guard, soon):
    await bot.start({"guard": guard})
    assert await bot.ask(SECRET) == [UNDELIVERED]
    await until(lambda: guard.seen.count(f"You said: {SECRET}") >= 3)
    assert len(await held(bot)) == 1
    guard.fails_on = None
    await at_rest(bot)
    assert bot.chat.shown(USER) == [UNDELIVERED, "You said: [hidden]"] and not await bot.operator.outbox(9)


@pytest.mark.parametrize("event", ["reload", "restart"])
async def test_withheld_replies_are_tried_at_once_and_in_order(bot, guard, never, event):
    await bot.start({"guard": guard})
    for text in "abc":
        await bot.ask(text)
    guard.fails_on = None
    await (bot.restart() if event == "restart" else bot.host.reload(bot.config()))
    await bot.chat.wait_for(USER, "You said: c")
    assert bot.chat.shown(USER)[3:] == [f"You said: {text}" for text in "abc"]


async def test_the_lane_goes_on_while_a_retry_hangs_and_an_operator_can_step_in(bot, guard, soon):
    guard.fails_on = "bad"
    await bot.start({"guard": guard})
    await bot.ask("bad one")
    await bot.ask("bad two")
    guard.hangs = True
    await until(bot.host.hooks.budgets.running)
    assert await bot.ask("fine") == ["You said: fine"]
    two, one = await held(bot)
    guard.fails_on = None
    await bot.operator.drop(two.id)
    await bot.operator.retry(one.id)
    await at_rest(bot)
    assert bot.chat.shown(USER)[2:] == ["You said: fine", "You said: bad one"]


async def test_a_new_reply_that_passes_brings_the_withheld_ones_at_once(bot, guard, never):
    await bot.start({"guard": guard})
    await bot.ask("one")
    guard.fails_on = None
    bot.say("two")
    await bot.chat.wait_for(USER, "You said: one")
    assert bot.chat.shown(USER)[-2:] == ["You said: two", "You said: one"]


async def test_after_a_day_it_is_left_to_the_operator(bot, guard, soon, monkeypatch):
    monkeypatch.setattr(stored_lane, "RETRY_FOR_SECONDS", 0)
    await bot.start({"guard": guard})
    await bot.ask("hi")
    await at_rest(bot)
    guard.fails_on = None
    await bot.restart()
    assert await bot.host.store.inbox.busy_queues() == []
    await bot.operator.retry((await held(bot))[0].id)
    await bot.chat.wait_for(USER, "You said: hi")


async def test_a_retry_passes_the_stages_of_its_own_dispatcher(bot, guard, soon):
    def plugin(api):
        async def stage(payload, info):
            return replace(payload, text=await guard.check(payload.text))

        api.on("reply_dispatch", lambda event, ctx: ctx.dispatcher.append_before_deliver(stage))

    await bot.start(plugin)
    await bot.ask(SECRET)
    guard.fails_on = None
    await bot.chat.wait_for(USER, "You said: [hidden]")


@pytest.mark.parametrize("footer", ["", "\n\nSent by a bot"])
async def test_a_text_guard_covers_choices_and_file_names(bot, guard, footer, each_platform):
    def sign(api):
        api.on("message_sending", lambda event: {"content": event.content + footer}, priority=-1)

    guard.fails_on = None
    await bot.start({"guard": guard}, sign)
    names = [f"{SECRET}.txt", "notes.txt"]
    for name in names:
        (bot.host.config.workspace / name).write_text("text")
    files = [*names, f"https://example.org/a.png?key={SECRET.replace('-', '%2D')}"]
    asking = call("message", text="Which?", choices=[SECRET, "other"], files=files)
    bot.model.reply(Answer(tool_calls=[asking]), "Pick one.")
    shown = "\n".join(await bot.ask("keys?", OWNER))
    sent = repr(bot.chat.messages(OWNER))
    assert "abcdefgh" not in sent and "File left out: https://example.org/a.png?key=[hidden]" in shown
    assert [name for name, _ in uploads(bot)] == ["[hidden].txt", "notes.txt"]
    assert [button.label for each in bot.chat.messages(OWNER) for button in each.buttons] == [
        "[hidden]",
        "other",
    ]
    await bot.press("[hidden]", OWNER)
    await bot.chat.wait_for(OWNER, "You said: [hidden]")


@pytest.mark.parametrize(
    ("change", "names"),
    [
        (lambda text: {"content": text.upper()}, ["ONE.TXT", "TWO.TXT"]),
        (lambda text: {"content": "../Bericht"}, ["_Bericht.txt", "_Bericht.txt"]),
        (lambda text: {"cancel": text == "one.txt"}, [None, "two.txt"]),
    ],
    ids=["upper case", "one name for all", "cancelled"],
)
async def test_a_file_goes_under_the_guards_name_after_a_restart_too(bot, change, names, each_platform):
    await bot.start({"guard": lambda api: api.on("message_sending", lambda event: change(event.content))})
    for word in ("one", "two"):
        (bot.host.config.workspace / f"{word}.txt").write_text(word)
    bot.model.reply(Answer(tool_calls=[call("message", text="Here", files=["one.txt", "two.txt"])]), "Done.")
    bot.chat.fail(OWNER, "unavailable")
    await bot.ask("send them", OWNER)
    await bot.restart()
    expected = [pair for pair in zip(names, (b"one", b"two"), strict=True) if pair[0]]
    await until(lambda: len(uploads(bot)) == len(expected))
    assert uploads(bot) == expected
