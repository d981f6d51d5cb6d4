import pytest

from replylane.host.testing import ChannelContract

pytestmark = pytest.mark.sqlite_only


class TestMatrix(ChannelContract):
    async def say_as_bot(self, platform, chat, text):
        await platform.write("bot", {"msgtype": "m.text", "body": text}, chat=chat)
