import asyncio
import logging
import traceback

import pytest
from aiohttp import web
from msgspec.structs import replace
from telegram_harness import channel_for, opened

from replylane.channels.telegram import api
from replylane.channels.telegram.errors import Uncertain
from replylane.hooks.channel import (
    REPEAT_MARK,
    ChatMoved,
    Chunk,
    MessageGone,
    NotSent,
    Refused,
    Span,
    Unreachable,
    right_to_send,
)
from replylane.hooks.messages import Attachment, Button, ReplyPayload
from replylane.host.testing.platform import Fault, Upload
from replylane.host.testing.server import SimulatedServer
from replylane.host.testing.telegram import SimulatedTelegram

PNG = b"\x89PNG picture"
TEXT_AND_MEDIA = pytest.mark.parametrize(
    "chunk", [Chunk("hello"), Chunk("hello", media="https://example.org/a.png")], ids=["text", "media"]
)


@pytest.fixture
async def telegram():
    async with SimulatedTelegram() as telegram:
        yield telegram


@pytest.fixture
async def channel(telegram):
    async with opened(telegram) as channel:
        yield channel


@pytest.fixture
def send(channel):
    return lambda chunk, chat=5, thread=None: channel.send(channel.conversation(chat, thread), chunk, "key")


class Proxy(SimulatedServer):
    """Answers every request in one way."""

    def __init__(self, answer):
        self.answer = answer
        self.requests = 0

    def routes(self):
        async def serve(request):
            self.requests += 1
            return await self.answer(request)

        return [web.route("*", "/{path:.*}", serve)]


async def test_spans_become_utf16_entities(telegram, send):
    spans = (Span("bold", 2, 5), Span("link", 3, 5, "https://example.org"), Span("pre", 6, 7, "py"))
    await send(Chunk("😀 a😀b c", (*spans, Span("strike", 0, 1), Span("quote", 0, 7))))
    assert telegram.messages(5)[0].raw["entities"] == [
        {"type": "bold", "offset": 3, "length": 4},
        {"type": "text_link", "offset": 4, "length": 3, "url": "https://example.org"},
        {"type": "pre", "offset": 8, "length": 1, "language": "py"},
        {"type": "strikethrough", "offset": 0, "length": 2},
        {"type": "blockquote", "offset": 0, "length": 9},
    ]


@pytest.mark.parametrize("media", [None, "https://example.org/a.png"])
async def test_a_long_reply_fits_with_every_style_even_when_repeated(telegram, channel, send, media):
    markdown = " ".join(f"**w{n}** 😀" for n in range(300)) + "\n\n" + "😀 " * 3000
    for chunk in channel.render(ReplyPayload(markdown, media)):
        await send(replace(chunk, text=chunk.text + REPEAT_MARK))
    bold = []
    for message in telegram.messages(5):
        units = message.text.encode("utf-16-le")
        for entity in message.raw.get("entities") or message.raw.get("caption_entities", []):
            bold.append(units[2 * entity["offset"] :][: 2 * entity["length"]].decode("utf-16-le"))
    assert bold == [f"w{n}" for n in range(300)]
    assert "".join(telegram.shown(5)).count("😀") == 3300


async def test_refused_entities_go_plain_with_their_links(telegram, send):
    spans = (Span("link", 0, 3, "http://intranet"), Span("link", 4, 7, "https://example.org"))
    await send(Chunk("one two", spans))
    await send(Chunk("x" * 4096, spans))
    assert telegram.shown(5) == ["one (http://intranet) two (https://example.org)", "x" * 4096]


async def test_a_plain_resend_still_pings_nobody(telegram, send):
    await send(Chunk("one @someone", (Span("link", 0, 3, "http://intranet"), Span("code", 4, 12))))
    [message] = telegram.messages(5)
    assert message.text == "one (http://intranet) @someone"
    assert message.raw["entities"] == [{"type": "code", "offset": 22, "length": 8}]


async def test_a_reply_survives_the_loss_of_its_quote(telegram, send):
    kept, deleted = telegram.say(5, "kept"), telegram.say(5, "deleted")
    telegram.delete(deleted)
    for quoted in (kept, deleted, "no number"):
        await send(Chunk("answer", reply_to_id=str(quoted)))
    assert [message.reply_to for message in telegram.messages(5)] == [kept, None, None]


@TEXT_AND_MEDIA
async def test_topics(telegram, send, chunk):
    group = telegram.group()
    topic = telegram.thread(group)
    await send(chunk, group, topic)
    await send(chunk, group, 1)
    assert [message.thread for message in telegram.messages(group)] == [topic, None]
    with pytest.raises(Unreachable, match="thread not found"):
        await send(chunk, group, 999)


@TEXT_AND_MEDIA
@pytest.mark.parametrize(
    ("fault", "error", "posted"),
    [
        ("rate_limit", NotSent, 0),
        ("unavailable", NotSent, 0),
        ("refused", Unreachable, 0),
        ("cut_before", Uncertain, 0),
        ("cut_after", Uncertain, 1),
    ],
)
async def test_each_fault_is_sorted_after_one_request(telegram, send, caplog, chunk, fault, error, posted):
    caplog.set_level(logging.DEBUG)
    telegram.calls.clear()
    telegram.fail(5, Fault(fault, retry_after=150))
    with pytest.raises(error) as raised:
        await send(Chunk("private words", (Span("bold", 0, 2),), chunk.media))
    assert (telegram.calls.total(), len(telegram.shown(5))) == (1, posted)
    assert getattr(raised.value, "retry_after", None) == (150 if fault == "rate_limit" else None)
    assert telegram.token not in "".join(traceback.format_exception(raised.value)) + caplog.text
    assert "private words" not in caplog.text


async def test_a_send_without_an_answer_is_uncertain(telegram, send, monkeypatch):
    monkeypatch.setattr(api, "CALL_SECONDS", 0.2)
    telegram.fail(5, "hang")
    with pytest.raises(Uncertain):
        await send(Chunk("a"))


@TEXT_AND_MEDIA
@pytest.mark.filterwarnings("error::telegram.warnings.PTBUserWarning")
async def test_a_send_counts_even_if_the_library_cannot_parse_its_echo(telegram, chunk):
    async def answer(request):
        return web.json_response(
            {"ok": True, "result": {"message_id": 7, "reply_to_message": {"sticker": {}}}}
        )

    async with Proxy(answer) as proxy:
        channel = channel_for(telegram, api_root=proxy.url)
        assert await channel.send(channel.conversation(5), chunk, "key") == "7"
        await channel.close()


@TEXT_AND_MEDIA
async def test_a_host_that_lost_the_right_to_send_posts_nothing(telegram, send, chunk):
    previous = right_to_send.set(lambda: False)
    with pytest.raises((NotSent, Uncertain)):
        await send(chunk)
    right_to_send.reset(previous)
    await send(Chunk("later"))
    assert telegram.shown(5) == ["later"]


async def test_what_cannot_be_written_as_a_request_is_refused(send):
    with pytest.raises(Refused, match="Unicode"):
        await send(Chunk("cut \ud83d"))
    with pytest.raises(Refused, match="not a Telegram id"):
        await send(Chunk("a"), thread="news")


@TEXT_AND_MEDIA
async def test_other_refusals(telegram, send, chunk):
    old = telegram.group()
    new = telegram.migrate(old, announce=False)
    with pytest.raises(ChatMoved) as moved:
        await send(chunk, old)
    assert moved.value.chat_id == str(new)
    with pytest.raises(Unreachable, match="chat not found"):
        await send(chunk, -1)
    with pytest.raises(Refused, match="BUTTON_DATA_INVALID") as refused:
        await send(Chunk("a", media=chunk.media, buttons=((Button("b", "é" * 33),),)))
    assert not isinstance(refused.value, Unreachable)
    telegram.token = "1:revoked"
    with pytest.raises(NotSent, match="token"):
        await send(chunk)


@TEXT_AND_MEDIA
async def test_no_connection_means_not_sent(chunk):
    async with SimulatedTelegram() as telegram:
        plain, tls = (
            channel_for(telegram),
            channel_for(telegram, api_root=telegram.url.replace("http", "https")),
        )
        await plain.send(plain.conversation(5), chunk, "key")
        with pytest.raises(NotSent, match="unreachable"):
            await tls.send(tls.conversation(5), chunk, "key")
    await asyncio.sleep(0.05)  # the kept connection learns that the server has gone
    with pytest.raises(NotSent) as raised:
        await plain.send(plain.conversation(5), chunk, "key")
    assert telegram.token not in "".join(traceback.format_exception(raised.value))
    await plain.close()
    await tls.close()


async def test_an_idle_connection_is_not_trusted(telegram, monkeypatch):
    """A NAT or proxy may have dropped it without a word, and a send into it would be uncertain."""
    monkeypatch.setattr(api, "KEEP_ALIVE_SECONDS", 0.02)
    seen = set()

    async def answer(request):
        if request.transport in seen:
            request.transport.abort()
        seen.add(request.transport)
        return web.json_response({"ok": True, "result": {"message_id": len(seen)}})

    async with Proxy(answer) as proxy:
        channel = channel_for(telegram, api_root=proxy.url)
        for expected in "12":
            assert await channel.send(channel.conversation(5), Chunk("a"), "key") == expected
            await asyncio.sleep(0.05)
        await channel.close()


@TEXT_AND_MEDIA
@pytest.mark.parametrize(
    ("status", "error"), [(200, Uncertain), (307, NotSent), (403, NotSent), (503, NotSent)]
)
async def test_a_page_from_a_proxy_is_neither_followed_nor_quoted(telegram, caplog, chunk, status, error):
    async def answer(request):
        return web.Response(status=status, text=f"<p>{request.path}</p>", headers={"Location": request.path})

    async with Proxy(answer) as proxy:
        channel = channel_for(telegram, api_root=proxy.url)
        with pytest.raises(error) as raised:
            await channel.send(channel.conversation(5), chunk, "key")
        await channel.close()
    assert proxy.requests == 1
    assert telegram.token not in "".join(traceback.format_exception(raised.value)) + caplog.text


@pytest.mark.parametrize(
    ("name", "data", "methods"),
    [
        ("chart.png", PNG, ["sendPhoto"]),
        ("broken.png", b"no image", ["sendPhoto", "sendDocument"]),
        ("huge.png", PNG * 2**20, ["sendDocument"]),
        ("отчёт 1.txt", b"words", ["sendDocument"]),
        ('a "b"\n.txt', b"words", ["sendDocument"]),
    ],
    ids=["photo", "broken", "huge", "cyrillic", "quotes"],
)
async def test_local_files(telegram, send, tmp_path, name, data, methods):
    (tmp_path / name).write_bytes(data)
    telegram.calls.clear()
    buttons = ((Button("Open", url="https://example.org"), Button("More", "more")),)
    await send(Chunk("a caption", (Span("bold", 0, 1),), str(tmp_path / name), buttons))
    [message] = telegram.messages(5)
    assert list(telegram.calls) == methods
    assert (message.text, message.upload.data == data) == ("a caption", True)
    assert message.upload.name == name.replace("\n", "_")
    assert message.buttons == list(buttons[0])
    assert message.raw["caption_entities"] == [{"type": "bold", "offset": 0, "length": 1}]


async def test_a_missing_or_oversized_file_is_refused(send, tmp_path):
    with pytest.raises(Refused, match="cannot be read"):
        await send(Chunk(media=str(tmp_path / "big.bin")))
    with (tmp_path / "big.bin").open("wb") as file:
        file.truncate(50 * 2**20 + 1)
    with pytest.raises(Refused, match="50 MB"):
        await send(Chunk(media=str(tmp_path / "big.bin")))


async def test_media_by_url(telegram, send):
    urls = [f"https://example.org/{name}" for name in ("a.png?v=1", "render", "a.pdf", "gone.png")]
    telegram.unfetchable.add(urls[-1])
    for url in urls:
        await send(Chunk("look", media=url))
    assert [(m.raw.get("photo"), m.raw.get("document"), m.text) for m in telegram.messages(5)] == [
        (urls[0], None, "look"),
        (urls[1], None, "look"),
        (None, urls[2], "look"),
        (None, None, f"look\n{urls[3]}"),
    ]


@pytest.mark.parametrize("media", [None, "https://example.org/a.png"])
async def test_edit_and_delete(telegram, channel, send, media):
    to = channel.conversation(5)
    message_id = await send(Chunk("old", media=media, buttons=((Button("Stop", "stop"),),)))
    for _ in range(2):
        await channel.edit(to, message_id, Chunk("new"))
    assert [(message.text, message.buttons) for message in telegram.messages(5)] == [("new", [])]
    for _ in range(2):
        await channel.delete(to, message_id)
    assert telegram.shown(5) == []
    with pytest.raises(MessageGone):
        await channel.edit(to, message_id, Chunk("newer"))


async def test_drafts_and_typing(telegram, channel):
    to = channel.conversation(5)
    assert not channel.can_draft(to)
    channel.settings = channel.settings.model_copy(update={"drafts": True})
    assert channel.can_draft(to) and not channel.can_draft(channel.conversation(telegram.group()))
    await channel.typing(to)
    await channel.draft(to, 0, Chunk("so far"))
    assert (telegram.typing[5], telegram.drafts[5], telegram.shown(5)) == (1, "so far", [])
    await channel.draft(to, 0, Chunk())
    assert telegram.drafts[5] == ""


async def test_a_download_over_the_limit_is_refused_unread(telegram, channel):
    def attach(size):
        telegram.say(5, "", uploads=(Upload("a.txt", "text/plain", b"x" * size),))
        return telegram.updates.pending[-1]["message"]["document"]["file_id"]

    small, huge = attach(100), attach(20 * 2**20 + 1)
    for ref, size, limit in ((small, 100, 99), (small, None, 99), (huge, None, 2**30)):
        with pytest.raises(Refused, match="larger than"):
            await channel.download(Attachment("document", ref, size=size), limit)
    with pytest.raises(Refused, match="not available"):
        await channel.download(Attachment("document", "unknown"), 100)
    assert (telegram.downloads, telegram.calls["getFile"]) == (0, 3)
    assert await channel.download(Attachment("document", small), 100) == b"x" * 100


@pytest.mark.parametrize(("endless", "error"), [(True, Refused), (False, Uncertain)])
async def test_a_download_that_misbehaves_ends_without_the_token(telegram, endless, error):
    async def answer(request):
        if request.method == "POST":
            file = {"file_id": "a", "file_unique_id": "a", "file_path": "files/a"}
            return web.json_response({"ok": True, "result": file})
        response = web.StreamResponse()
        if not endless:
            request.transport.write(b"not HTTP\r\n\r\n")  # aiohttp's error for this quotes the URL
            return response
        await response.prepare(request)
        while True:
            await response.write(b"x" * 4096)
            await asyncio.sleep(0)

    async with Proxy(answer) as proxy:
        channel = channel_for(telegram, api_root=proxy.url)
        with pytest.raises(error) as raised:
            await channel.download(Attachment("document", "a"), 10_000)
        await channel.close()
    assert telegram.token not in "".join(traceback.format_exception(raised.value))


async def test_the_menu_takes_the_commands_that_telegram_allows(telegram, channel):
    await channel.set_commands({"new": "Start over", "my-skill": "No", "Big": "No", "a": "", "b": "x" * 300})
    assert telegram.commands == {"new": "Start over", "a": "a", "b": "x" * 256}


async def test_invite_links(channel):
    assert channel.invite_link("AB-12") == "https://t.me/lane_bot?start=AB-12"
    assert channel.invite_link("a b") is None


async def test_a_flood_is_told_how_long_to_wait(telegram, send):
    telegram.enforce_rate_limits = True
    with pytest.raises(NotSent) as raised:
        for _ in range(100):
            await send(Chunk("again"))
    assert raised.value.retry_after >= 1
    assert telegram.rate_limited == 1
