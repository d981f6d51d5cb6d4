import subprocess
import sys

import pytest
from pydantic import ValidationError
from telegram_harness import MemoryInbox, channel_for, opened, receiving

from replylane.channels.telegram.settings import TelegramSettings
from replylane.hooks.channel import ChannelFailed
from replylane.host.testing.server import until
from replylane.host.testing.telegram import SimulatedTelegram


@pytest.fixture
async def telegram():
    async with SimulatedTelegram() as telegram:
        yield telegram


async def problems(telegram, hears_all=False, **settings):
    findings = await channel_for(telegram, **settings).check(hears_all_in_groups=hears_all)
    assert all(finding.fix for finding in findings if finding.level != "ok")
    return [f"{finding.level}: {finding.detail}" for finding in findings if finding.level != "ok"]


async def test_a_healthy_bot_is_named_and_only_read(telegram):
    [finding] = await channel_for(telegram, token=f" {telegram.token}\r\n").check(hears_all_in_groups=True)
    assert (finding.level, finding.detail) == ("ok", "signed in as @lane_bot")
    assert set(telegram.calls) == {"getMe", "getWebhookInfo"}


@pytest.mark.parametrize("token", ["1:wrong", "paste your token here", "a?b#c", "ключ"])
async def test_a_wrong_token_of_any_shape_is_named(telegram, token):
    assert await problems(telegram, token=token) == ["error: Telegram rejected the bot token (401)"]
    with pytest.raises(ChannelFailed, match="@BotFather"):
        async with opened(telegram, token=token):
            pass


async def test_privacy_mode_matters_only_to_a_bot_that_should_hear_everything(telegram):
    telegram.privacy_mode = True
    assert await problems(telegram) == []
    assert (await problems(telegram, hears_all=True))[0].startswith("warning: privacy mode is on")

    group, inbox = telegram.group(), MemoryInbox()
    telegram.say(5, "chatter", chat=group)
    telegram.say(5, "/help", chat=group, mention=True)
    async with opened(telegram) as channel, receiving(channel, inbox):
        assert [message.text for message in await inbox.got(1)] == ["/help"]


async def test_webhook_conflicts_and_errors(telegram):
    telegram.updates.set_webhook({"url": "https://bot.example/their-secret"})
    assert await problems(telegram) == ["error: the bot has a webhook at bot.example, so it cannot poll"]
    assert "another webhook" in (await problems(telegram, webhook_url="https://mine.example"))[0]
    assert await problems(telegram, webhook_url="https://bot.example") == []
    telegram.say(5, "undeliverable")
    await until(lambda: "last_error_message" in telegram.updates.webhook_info())
    assert "Connection timed out" in (await problems(telegram, webhook_url="https://bot.example"))[0]


async def test_a_wrong_api_root_is_not_taken_for_a_wrong_token(telegram):
    [finding] = await channel_for(telegram, api_root=f"{telegram.url}/a/b").check(hears_all_in_groups=False)
    assert finding.level == "error" and "api_root" in finding.fix


def test_the_webhook_secret_follows_the_token_unless_it_is_set():
    def secret(**settings):
        return TelegramSettings(**settings).webhook_secret.get_secret_value()

    assert secret(token="1:a") == secret(token="1:a\n") != secret(token="1:b")
    assert secret(token="1:a", webhookSecret="mine") == "mine"


@pytest.mark.parametrize(
    "bad",
    [{"api_root": "api.telegram.org"}, {"webhook_url": "https://a.example?b"}, {"webhook_secret": "a b"}],
)
def test_a_bad_setting_is_one_error_that_names_its_key(bad):
    with pytest.raises(ValidationError) as raised:
        TelegramSettings(token="1:a", **bad)
    assert [error["loc"] for error in raised.value.errors()] == [tuple(bad)]


def test_a_missing_token_is_one_error():
    with pytest.raises(ValidationError) as raised:
        TelegramSettings()
    assert [error["loc"] for error in raised.value.errors()] == [("token",)]


def test_the_adapter_loads_no_application_framework_and_builds_no_httpx_client():
    program = (
        "import sys, httpx; httpx.AsyncClient = None\n"
        "from replylane.channels.telegram import TelegramChannel, TelegramSettings\n"
        "TelegramChannel('default', TelegramSettings(token='1:a'))\n"
        "assert 'telegram' in sys.modules and 'telegram.ext' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
