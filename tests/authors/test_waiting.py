"""`ask`, `press` and `idle` wait for the right messages, whatever else reaches the host meanwhile."""

import asyncio
import itertools

import pytest

from replylane.channels import BaseChannel
from replylane.hooks import InboundMessage, Presentation, ReplyPayload, Sender
from replylane.host.testing import USER, Bot, CustomPlatform, Upload, until

pytestmark = pytest.mark.sqlite_only

GAP_SECONDS = 0.2
"""A kit that waits for the right message passes with any gap. Any other has returned within this one."""


@pytest.fixture
def slow(monkeypatch):
    """Await it with a platform, which from then on delivers one event at a time, with a gap before each."""

    async def slow_down(platform):
        if platform.channel == "discord":
            loop = asyncio.get_running_loop()
            dispatch = platform.gateway.dispatch
            due = [0]

            def dispatch_late(*event):
                due.append(max(due[-1], loop.time()) + GAP_SECONDS)
                loop.call_at(due[-1], dispatch, *event)

            monkeypatch.setattr(platform.gateway, "dispatch", dispatch_late)
        else:
            get_updates = platform.updates.get_updates

            async def get_one_late(request):
                updates = await get_updates(request)
                await asyncio.sleep(GAP_SECONDS)
                return updates[:1]

            monkeypatch.setattr(platform.updates, "get_updates", get_one_late)
            platform.updates.wake()  # ends the poll that began before
            await until(lambda: platform.updates.poll_is_waiting)

    return slow_down


@pytest.mark.parametrize("bot_platforms", [("telegram", "discord"), ("discord", "telegram")], ids=str)
async def test_a_message_on_another_platform_does_not_end_the_wait(bot, slow):
    await bot.start()
    [other] = [platform for platform in bot.platforms.values() if platform is not bot.chat]
    await slow(bot.chat)
    other.say(8, "elsewhere")
    assert await bot.ask("here") == ["You said: here"]


@pytest.mark.parametrize("before", ["message", "edit", "repeat", "own message"])
async def test_what_came_before_does_not_end_the_wait(bot, slow, each_platform, before):
    await bot.start()
    first = bot.say("first", 8)
    await bot.idle()
    chat = bot.chat
    await slow(chat)
    match before, each_platform:
        case "message", _:
            chat.say(8, "here")
        case "edit", _:
            chat.edit(first, "changed")
        case "repeat", "telegram":
            chat.redeliver(first)
        case "repeat", "discord":
            chat.dispatch("MESSAGE_CREATE", chat.channel_state(8).messages[first])
        case _:
            chat.say(
                chat.bot_id if each_platform == "discord" else chat.bot["id"], "echo", chat=8, is_bot=True
            )
    assert await bot.ask("here") == ["You said: here"]


async def test_idle_waits_for_what_was_said_directly(bot, slow, each_platform):
    await bot.start()
    await slow(bot.chat)
    bot.chat.say(USER, "direct")
    await bot.idle()
    assert bot.chat.shown(USER) == ["You said: direct"]


async def test_every_part_of_an_album_is_waited_for(bot, slow):
    await bot.start()
    await slow(bot.chat)
    bot.say("two", uploads=(Upload("a.txt", "text/plain", b"a"), Upload("b.txt", "text/plain", b"b")))
    await bot.received()
    assert [account.received for account in bot.host.accounts] == [2]


async def test_a_press_is_waited_for(bot, slow, each_platform):
    def buttons(api):
        @api.command("offer")
        async def offer(call):
            return ReplyPayload("Well?", presentation=Presentation(buttons=((api.button("Yes", "yes"),),)))

        @api.on_button("yes")
        async def yes(call):
            return "Pressed."

    await bot.start(buttons)
    await bot.ask("/offer")
    await slow(bot.chat)
    bot.chat.say(8, "meanwhile")
    await bot.press("Yes")
    await bot.idle()
    assert bot.chat.shown(USER) == ["Well?", "Pressed."]


async def test_a_message_that_the_adapter_ignores_gets_no_answer(bot, each_platform):
    await bot.start()
    assert await bot.ask("", fields={"type": 6} if each_platform == "discord" else None) == []
    assert await bot.ask("next") == ["You said: next"]


async def test_messages_around_a_restart_are_waited_for(bot, each_platform):
    await bot.start(channel={"streaming": False})
    bot.say("before", 8)
    await bot.restart()
    await bot.idle()
    assert bot.chat.shown(8) == ["You said: before"]
    await bot.stop()
    bot.say("while stopped", 8)
    bot.say("in a new chat", 9)  # which Discord never delivers
    await bot.restart()
    await bot.idle()
    assert bot.chat.shown(8) == ["You said: before", "You said: while stopped"]


class Pipe(CustomPlatform):
    """A slow service. Its channel ignores `noise`, and may hand over the last message once more."""

    channel = "pipe"
    settings = {}

    def __init__(self, *, gives_ids):
        super().__init__()
        self.events = asyncio.Queue()
        self.ids = itertools.count(1)
        self.gives_ids = gives_ids
        service = self

        class PipeChannel(BaseChannel):
            name = "pipe"

            async def receive(self, inbox, shard):
                inbox.report(healthy=True)
                while True:
                    id, user, text = await service.events.get()
                    await asyncio.sleep(GAP_SECONDS)
                    if text != "noise":
                        await inbox.accept(
                            InboundMessage(self.conversation(user), Sender(user), id, id, text)
                        )

            async def send(self, to, chunk, key):
                return str(service.posted(int(to.chat_id), chunk.text))

        self.plugins = {"pipe": lambda api: api.channel(PipeChannel)}

    def say(self, user, text, **details):
        id = next(self.ids)
        self.last = (str(id), str(user), text)
        self.events.put_nowait(self.last)
        return id if self.gives_ids else 0


@pytest.mark.parametrize("gives_ids", [True, False])
async def test_a_custom_platform_waits_for_its_own_message(tmp_path, gives_ids):
    pipe = Pipe(gives_ids=gives_ids)
    async with Bot(tmp_path, pipe) as bot:
        await bot.start(channel={"streaming": False, "queue_mode": "followup"})
        pipe.say(USER, "noise")
        pipe.say(USER, "same")
        assert await bot.ask("same") == ["You said: same"] * 2
        pipe.events.put_nowait(pipe.last)
        assert await bot.ask("same") == ["You said: same"]
