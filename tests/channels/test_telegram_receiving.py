import logging

import aiohttp
import pytest
from telegram_harness import MemoryInbox, opened, receiving

from replylane.channels.telegram import receiving as receiving_module
from replylane.hooks.channel import ChannelFailed, Chunk, NotSent
from replylane.hooks.messages import Button, Quote
from replylane.host.testing.platform import Upload
from replylane.host.testing.server import until
from replylane.host.testing.telegram import SimulatedTelegram

PHOTO = Upload("cat.jpg", "image/jpeg", b"\xff\xd8\xff a cat")
ENVELOPE = {
    "message_id": 1,
    "date": 1_700_000_000,
    "chat": {"id": 5, "type": "private"},
    "from": {"id": 5, "is_bot": False, "first_name": "Ada"},
}


@pytest.fixture
async def telegram():
    async with SimulatedTelegram() as telegram:
        yield telegram


@pytest.fixture
async def inbox():
    async with MemoryInbox() as inbox:
        yield inbox


@pytest.fixture
async def channel(telegram, inbox):
    async with opened(telegram, inbox) as channel:
        yield channel


@pytest.fixture
async def polling(telegram, channel, inbox):
    async with receiving(channel, inbox) as task:
        await until(lambda: telegram.connected)
        yield task


async def test_a_backlog_arrives_in_order_and_is_then_acknowledged(telegram, channel, inbox):
    for number in range(250):
        telegram.say(5, f"n{number}", name="Ada")
    async with receiving(channel, inbox):
        await until(lambda: not telegram.updates.pending)
    assert [message.text for message in inbox.messages] == [f"n{number}" for number in range(250)]
    first = inbox.messages[0]
    assert (first.conversation.key, first.sender.id, first.sender.name) == ("telegram:default:5", "5", "Ada")
    assert not first.is_group
    assert inbox.reports[-1] == (True, "polling")


async def test_nothing_is_acknowledged_until_the_inbox_has_it(telegram, channel, inbox):
    inbox.full = True
    telegram.say(5, "keep me")
    with pytest.raises(OSError, match="disk"):
        await channel.receive(inbox, 0)
    assert inbox.reports == [(False, "the disk is full")]
    inbox.full = False
    async with receiving(channel, inbox):
        assert (await inbox.got(1))[0].text == "keep me"


async def test_an_event_keeps_its_id_when_repeated_and_shares_it_with_nothing(telegram, inbox, polling):
    said = telegram.say(5, "one")
    telegram.redeliver(said)
    telegram.edit(said, "two")
    telegram.redeliver(said)
    telegram.edit(said, "three")
    original, again, edit, edit_again, second_edit = await inbox.got(5)
    assert (original.event_id, edit.event_id) == (again.event_id, edit_again.event_id)
    assert (edit.is_edit, edit.text, edit.message_id) == (True, "two", str(said))

    others = MemoryInbox()
    async with SimulatedTelegram(bot_id=8) as other, opened(other) as channel, receiving(channel, others):
        assert other.say(5, "one") == said
        [from_another_bot] = await others.got(1)
    assert len({m.event_id for m in (original, edit, second_edit, from_another_bot)}) == 4


async def test_update_ids_may_restart_lower(telegram, inbox, polling):
    telegram.say(5, "before")
    await telegram.restart_update_ids()
    assert telegram.updates.last_offset == 0  # the old one would discard whatever came between two polls
    telegram.say(5, "after")
    await until(lambda: not telegram.updates.pending)
    assert [message.text for message in inbox.messages] == ["before", "after"]
    assert telegram.updates.last_offset == 2


async def test_a_filter_left_by_another_program_is_replaced(telegram, channel, inbox):
    telegram.updates.allowed = ["poll"]
    async with receiving(channel, inbox):
        await until(lambda: telegram.connected)
        telegram.say(5, "heard")
        assert (await inbox.got(1))[0].text == "heard"


async def test_a_poll_that_hangs_is_given_up(telegram, channel, inbox, monkeypatch):
    telegram.hang_polls()
    telegram.say(5, "waiting")
    with monkeypatch.context() as patch, pytest.raises(Exception, match="no answer from Telegram"):
        patch.setattr(receiving_module, "POLL_DEADLINE", 0.2)
        await channel.receive(inbox, 0)
    telegram.updates.hang_polls = 0
    async with receiving(channel, inbox):
        assert (await inbox.got(1))[0].text == "waiting"


@pytest.mark.parametrize(
    "broken",
    [
        "private words",
        {"text": "private words"},
        {"message_id": "private words", "chat": {"id": 5, "type": "private"}},
        {"message_id": 1, "chat": None, "text": "private words"},
        ENVELOPE | {"text": ["private words"]},
        ENVELOPE | {"text": "hi", "message_id": "private words"},
        ENVELOPE | {"text": "hi", "sender_chat": {"title": "private words"}},
        ENVELOPE | {"document": {"file_id": "a", "file_unique_id": "a", "file_name": ["private words"]}},
    ],
)
async def test_a_malformed_update_is_skipped_alone(telegram, inbox, polling, caplog, broken):
    telegram.say(5, "first")
    telegram.push({"message": broken})
    telegram.say(5, "second")
    telegram.push({"message": broken})
    await until(lambda: not telegram.updates.pending)
    assert [message.text for message in inbox.messages] == ["first", "second"]
    assert caplog.text.count("malformed") == 2
    assert "private words" not in caplog.text


async def test_an_edit_has_the_event_id_that_earlier_versions_stored(telegram, inbox, polling):
    telegram.push({"edited_message": ENVELOPE | {"text": "a", "edit_date": 1_700_000_009}})
    [edit] = await inbox.got(1)
    assert (edit.event_id, edit.timestamp) == ("7000000001:5:1:edit:1700000009:e8b7be43", 1_700_000_009)


async def test_fields_newer_than_the_library_are_read(telegram, inbox, polling, caplog):
    telegram.say(5, "hello", fields={"invented_later": {"a": 1}})
    telegram.say(5, "", fields={"rich_message": {"blocks": []}})
    text, rich = await inbox.got(2)
    assert (text.text, rich.attachments[0].name, caplog.text) == ("hello", "rich message", "")


async def test_a_part_that_the_library_cannot_parse_is_read_all_the_same(telegram, inbox, polling, caplog):
    sticker = telegram.say(5, "", fields={"sticker": {"emoji": "private words"}})
    telegram.say(5, "what is this?", reply_to=sticker)
    telegram.say(5, "/new", fields={"forward_origin": {"type": "user"}})
    telegram.say(5, "", fields={"voice": {"file_id": "v"}})
    first, reply, forward, voice = await inbox.got(4)
    assert (first.text, voice.attachments[0].ref) == ("[Sticker: private words]", "v")
    assert (reply.text, reply.quote.message_id) == ("what is this?", str(sticker))
    assert forward.text == "[Forwarded]\n> /new"
    assert "sticker" in caplog.text and "private words" not in caplog.text


async def test_a_press_counts_when_its_message_is_too_old_to_show(telegram, inbox, polling):
    carrier = {"message_id": 9, "date": 0, "chat": ENVELOPE["chat"]}
    press = {"id": "1", "from": ENVELOPE["from"], "chat_instance": "5", "data": "ok", "message": carrier}
    telegram.push({"callback_query": press})
    [message] = await inbox.got(1)
    assert (message.button, message.message_id) == ("ok", "9")


async def test_half_a_surrogate_pair_costs_one_character(telegram, inbox, polling):
    telegram.say(5, "cut \ud83d here")
    telegram.say(5, "whole 😀")
    assert [message.text for message in await inbox.got(2)] == ["cut ? here", "whole 😀"]


async def test_a_rival_poller_is_named(telegram, inbox, polling):
    async with opened(telegram) as rival, receiving(rival, MemoryInbox()):
        await until(lambda: inbox.reports and "another program polls" in inbox.reports[-1][1])
    assert inbox.reports[-1][0] is False and not polling.done()


async def test_a_webhook_in_the_way_is_named_and_left_alone(telegram, channel, inbox):
    telegram.updates.set_webhook({"url": "https://other.example/hook"})
    telegram.say(5, "backlog")
    with pytest.raises(NotSent, match=r"has a webhook.*deleteWebhook"):
        await channel.receive(inbox, 0)
    assert telegram.updates.webhook_url == "https://other.example/hook"
    assert len(telegram.updates.pending) == 1


async def test_a_bad_token_stops_the_channel_and_names_the_fix(telegram, channel, inbox):
    telegram.token = "1:revoked"
    with pytest.raises(ChannelFailed, match="@BotFather"):
        await channel.receive(inbox, 0)
    with pytest.raises(ChannelFailed, match="@BotFather"):
        await channel.open(inbox)


@pytest.mark.parametrize(
    ("written", "text", "mentioned"),
    [
        ("@lane_bot hello", "hello", True),
        ("@Lane_Bot, hello", "hello", True),
        ("😀 ask @lane_bot about 😀 @lane_bot!", "😀 ask @lane_bot about 😀 @lane_bot!", True),
        ("@lane_bot", "@lane_bot", True),
        ("@lane_bot /new", "/new", True),
        ("/new@lane_bot now", "/new now", True),
        ("/new @lane_bot", "/new", True),
        ("@lane_bot's turn", "@lane_bot's turn", True),
        ("/new", "/new", False),
        ("@lane_bot2 hello", "@lane_bot2 hello", False),
        ("@my_lane_bot hello", "@my_lane_bot hello", False),
        ("write to me@lane_bot.org", "write to me@lane_bot.org", False),
        ("https://example.org/@lane_bot", "https://example.org/@lane_bot", False),
    ],
)
@pytest.mark.parametrize("uploads", [(), (PHOTO,)], ids=["text", "caption"])
async def test_mentions(telegram, inbox, polling, uploads, written, text, mentioned):
    telegram.say(5, written, chat=telegram.group(), uploads=uploads)
    [message] = await inbox.got(1)
    assert (message.text, message.was_mentioned, message.chat_type) == (text, mentioned, "group")


async def test_what_is_not_said_to_the_bot_is_dropped(telegram, channel, inbox, polling):
    group = telegram.group()
    ours = int(await channel.send(channel.conversation(group), Chunk("hi"), "k"))
    telegram.say(5, "/stop@other_bot", chat=group, reply_to=ours)
    telegram.say(5, "", chat=group, fields={"new_chat_title": "News"})
    telegram.say(5, "last", chat=group)
    assert [message.text for message in await inbox.got(1)] == ["last"]


async def test_topics_and_replies(telegram, channel, inbox, polling):
    group = telegram.group()
    topic = telegram.thread(group)
    ours = await channel.send(channel.conversation(group, topic), Chunk("an answer"), "k")
    telegram.say(5, "in the topic", chat=group, thread=topic)
    telegram.say(5, "to the bot", chat=group, thread=topic, reply_to=int(ours))
    general = telegram.say(5, "in General", chat=group, name="Ada")
    telegram.say(6, "a chain", chat=group, reply_to=general)
    telegram.say(
        6, "a part", chat=group, reply_to=general, fields={"quote": {"text": "General", "position": 3}}
    )
    assert [(m.conversation.thread_id, m.was_mentioned, m.quote) for m in await inbox.got(5)] == [
        (str(topic), False, None),
        (str(topic), True, Quote(ours, "an answer", "Lane", from_self=True)),
        (None, False, None),
        (None, False, Quote(str(general), "in General", "Ada")),
        (None, False, Quote(str(general), "General", "Ada")),
    ]


async def test_an_anonymous_admin_is_the_chat_and_not_the_placeholder(telegram, inbox, polling):
    group = telegram.group()
    as_chat = {"sender_chat": {"id": group, "type": "supergroup", "title": "Club"}}
    telegram.say(1087968824, "hello", chat=group, is_bot=True, fields=as_chat)
    [message] = await inbox.got(1)
    assert (message.sender.id, message.sender.name, message.sender.is_bot) == (str(group), "Club", False)


async def test_an_album_keeps_its_items_and_caption(telegram, channel, inbox, polling):
    telegram.say(5, "look", uploads=(PHOTO, PHOTO))
    first, second = await inbox.got(2)
    assert first.album_id == second.album_id is not None
    assert (first.text, second.text) == ("look", "")
    assert await channel.download(second.attachments[0], 1000) == PHOTO.data


async def test_kinds_of_attachment(telegram, inbox, polling):
    for mime_type in ("text/plain", "image/webp", "audio/ogg", "audio/mpeg", "video/mp4"):
        telegram.say(5, "", uploads=(Upload("file", mime_type, b"data"),))
    telegram.say(5, "", fields={"story": {"id": 1}})
    telegram.say(5, "", fields={"location": {"latitude": 1}})
    telegram.say(5, "", fields={"animation": {"file_id": "a"}, "document": {"file_id": "a"}})
    sizes = [
        {"file_id": str(width), "file_unique_id": "u", "width": width, "height": 1, "file_size": width << 20}
        for width in (1, 9, 30)
    ]
    telegram.say(5, "", fields={"photo": sizes})
    attachments = [message.attachments[0] for message in await inbox.got(9)]
    assert [a.kind for a in attachments] == ["document", "image", "audio", "audio", *["other"] * 4, "image"]
    assert attachments[-1].ref == "9"


async def test_a_migration_keeps_its_place_in_the_batch(telegram, inbox, polling):
    old = telegram.group()
    telegram.say(5, "before", chat=old)
    new = telegram.migrate(old)
    telegram.say(5, "after", chat=new)
    await inbox.got(2)
    moved = (str(old), str(new))
    assert [getattr(event, "text", event) for event in inbox.events] == ["before", moved, moved, "after"]


async def test_a_press_is_a_message_and_is_answered(telegram, channel, inbox, polling):
    group = telegram.group()
    to = channel.conversation(group, telegram.thread(group))
    carrier = await channel.send(to, Chunk("Sure?", buttons=((Button("Yes", "ok:1"),),)), "k")
    telegram.press(6, "Yes", chat=group)
    telegram.press(6, "Yes", chat=group)
    press, second = await inbox.got(2)
    assert (press.button, press.sender.id, press.message_id, press.conversation) == ("ok:1", "6", carrier, to)
    assert press.was_mentioned and press.event_id != second.event_id
    await until(lambda: not telegram.unanswered_presses)


async def test_a_webhook_acknowledges_only_what_is_stored(telegram, inbox, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr(receiving_module, "WEBHOOK_CHECK_SECONDS", 0.02)
    inbox.full = True
    telegram.say(5, "hello")
    async with (
        opened(telegram, inbox, webhook_url=f"{inbox.url}/prefix/") as channel,
        receiving(channel, inbox),
    ):
        await until(lambda: any("503" in detail for healthy, detail in inbox.reports if not healthy))
        inbox.full = False
        telegram.push({"message": "malformed"})
        telegram.say(5, "cut \ud83d")
        await until(lambda: not telegram.updates.pending and inbox.reports[-1] == (True, "webhook"))
        assert [message.text for message in inbox.messages] == ["hello", "cut ?"]

        telegram.updates.set_webhook({"url": "https://other.example/their-secret"})
        await until(lambda: inbox.reports[-1][1].endswith("moved the bot's webhook to other.example"))
    assert channel.settings.webhook_secret.get_secret_value() not in caplog.text


async def test_a_webhook_is_served_by_any_host_but_only_with_the_secret(telegram, inbox):
    telegram.say(5, "hello")
    update = telegram.updates.pending[0]
    async with opened(telegram) as elsewhere, opened(telegram, inbox, webhook_url=inbox.url):
        secret = elsewhere.settings.webhook_secret.get_secret_value()
        statuses = []
        async with aiohttp.ClientSession() as http:
            for offered in (None, "wrong", "é", secret):
                headers = {"x-telegram-bot-api-secret-token": offered} if offered else {}
                async with http.post(
                    f"{inbox.url}/prefix/telegram", json=update, headers=headers
                ) as response:
                    statuses.append(response.status)
    assert statuses == [403, 403, 403, 200]
    assert len(inbox.messages) == 1


async def test_a_webhook_address_that_telegram_refuses_is_explained(telegram, inbox):
    async with opened(telegram, inbox, webhook_url="https://bot.example:9000") as channel:
        with pytest.raises(NotSent, match="webhook_url must be public HTTPS"):
            await channel.receive(inbox, 0)
