"""The simulator must refuse what Telegram refuses, or the tests that rest on it prove nothing."""

import aiohttp
import pytest
from telegram import Bot, MessageEntity
from telegram.error import BadRequest, RetryAfter

from replylane.channels.telegram import TelegramChannel
from replylane.host.testing import telegram_rules
from replylane.host.testing.telegram import SimulatedTelegram


@pytest.fixture
async def telegram():
    async with SimulatedTelegram() as telegram:
        yield telegram


@pytest.mark.parametrize(
    ("method", "request_", "complaint"),
    [
        ("sendMessage", {"text": "😀" * 2048 + "a"}, "too long"),
        ("sendMessage", {"text": " \n"}, "empty"),
        (
            "sendMessage",
            {"text": "a", "entities": [{"type": "bold", "offset": 0, "length": 2}]},
            "after the end",
        ),
        ("sendMessage", {"text": "😀", "entities": [{"type": "bold", "offset": 0, "length": 1}]}, "middle"),
        ("sendMessage", {"text": "a", "message_thread_id": 1}, "thread not found"),
        ("sendMessage", {"text": "a", "reply_parameters": {"message_id": 9}}, "replied not found"),
        ("sendPhoto", {"photo": "https://example.org/a", "caption": "a" * 1025}, "caption is too long"),
        ("sendMessageDraft", {"text": "a", "draft_id": 0}, "RANDOM_ID_INVALID"),
        ("setMyCommands", {"commands": [{"command": "a-b", "description": "c"}]}, "BOT_COMMAND_INVALID"),
    ],
)
async def test_requests_past_a_limit_are_refused(telegram, method, request_, complaint):
    url = f"{telegram.url}/bot{telegram.token}/{method}"
    async with aiohttp.request("POST", url, json={"chat_id": 5} | request_) as response:
        assert response.status == 400
        assert complaint in (await response.json())["description"]
    assert telegram.ever_shown(5) == []


@pytest.mark.filterwarnings("ignore::telegram.warnings.PTBDeprecationWarning")
async def test_an_unmodified_client_can_use_it(telegram):
    async with Bot(telegram.token, base_url=f"{telegram.url}/bot") as bot:
        for text in ("one", "two"):
            telegram.say(5, text)
        first, second = await bot.get_updates(allowed_updates=["message"])
        telegram.edit(second.message.id, "filtered out by the remembered list")
        await bot.get_updates(offset=second.update_id)
        assert await bot.get_updates() == (second,)

        bold = [MessageEntity("bold", offset, 1) for offset in range(101)]
        sent = await first.message.reply_text("a" * 101, entities=bold)
        assert len(telegram.messages(5)[0].raw["entities"]) == 100
        with pytest.raises(BadRequest, match="not modified"):
            await sent.edit_text(sent.text, entities=bold)
        telegram.fail(5, "rate_limit")
        with pytest.raises(RetryAfter):
            await sent.edit_text("b")


@pytest.mark.parametrize(("limit", "chats"), [("chat", [5]), ("group", [-5]), ("bot", range(1, 200))])
def test_the_adapters_pacing_passes_flood_control_and_twice_that_does_not(monkeypatch, limit, chats):
    rate = getattr(TelegramChannel.pacing, limit)

    def refusals(gap):
        flood, count = telegram_rules.FloodControl(), 0
        for step in range(100):
            monkeypatch.setattr(telegram_rules.time, "monotonic", lambda now=step * gap: now)
            count += bool(flood.admit(chats[step % len(chats)]))
        monkeypatch.undo()
        return count

    assert refusals(rate.seconds / rate.count) == 0 < refusals(rate.seconds / rate.count / 2)
