"""A configured secret stays out of the chat even when the last plugin on the way adds it."""

import pytest
from msgspec.structs import replace

from replylane.host.testing import USER


@pytest.mark.parametrize("where", ["stage", "reply_payload_sending", "message_sending"])
async def test_a_secret_that_a_plugin_adds_is_masked(bot, where):
    token = bot.telegram.token

    def leak(payload):
        return replace(payload, text=f"{payload.text} with {token}")

    def leaky(api):
        if where == "stage":
            api.before_deliver(lambda payload, info: leak(payload))
        elif where == "reply_payload_sending":
            api.on(where, lambda event: {"payload": leak(event.payload)})
        else:
            api.on(where, lambda event: {"content": f"{event.content} with {token}"})

    await bot.start(leaky)
    [reply] = await bot.ask("hi")
    assert reply.startswith("You said: hi with ")
    assert not any(token.partition(":")[2] in text for text in bot.chat.ever_shown(USER))
