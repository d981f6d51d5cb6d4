"""The built-in channels pass the suite that any channel runs."""

import pytest

from replylane.channels.discord import gateway
from replylane.host.testing import ChannelContract
from replylane.host.testing.discord import SimulatedDiscord
from replylane.host.testing.telegram import SimulatedTelegram


class TestTelegram(ChannelContract):
    @pytest.fixture
    def platform(self):
        return SimulatedTelegram()

    def repeat(self, platform, message_id):
        platform.redeliver(message_id)

    def say_as_bot(self, platform, chat, text):
        platform.say(platform.bot["id"], text, chat=chat, is_bot=True)


class TestDiscord(ChannelContract):
    @pytest.fixture
    def platform(self, monkeypatch):
        monkeypatch.setattr(gateway, "IDENTIFY_GAP", 0)
        return SimulatedDiscord()

    def repeat(self, platform, message_id):
        platform.dispatch("MESSAGE_CREATE", platform.channel_state(5).messages[message_id])

    def say_as_bot(self, platform, chat, text):
        platform.say(platform.bot_id, text, chat=chat)
