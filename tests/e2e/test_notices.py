"""The host's own words, and buttons that are removed."""

import pytest
from brisk import held

from replylane.dispatcher.payloads import Notice
from replylane.hooks import Button, Presentation, ReplyPayload
from replylane.host.testing import USER, until


async def chat_of(bot):
    return await next(iter(bot.host.routes)).channel.direct_chat(str(USER))


def broken(*arguments):
    raise ConnectionError


@pytest.mark.parametrize("where", ["stage", "reply_payload_sending", "message_sending"])
async def test_a_notice_goes_past_a_failing_guard_unchanged_unless_another_cancels_it(bot, where):
    def guards(api):
        api.before_deliver(lambda payload, info: f"{payload.text} and unchecked words")
        api.before_deliver(broken) if where == "stage" else api.on(where, broken, fail_closed=True)
        api.on("message_sending", lambda event: {"cancel": "muted" in event.content}, priority=-1)

    await bot.start(guards)
    for text in ("muted", "fixed"):
        await bot.host.conversations.post(await chat_of(bot), Notice(text))
    await bot.idle()
    assert bot.chat.shown(USER) == ["fixed"] and not await held(bot)


async def test_buttons_are_removed_by_tag_after_a_restart(bot, each_platform):
    await bot.start()
    to = await chat_of(bot)
    for tag in ("one", "one2"):
        payload = ReplyPayload(f"**{tag}**", presentation=Presentation(((Button("Go", "go"),),)))
        await bot.host.conversations.post(to, payload, tag=tag)
    await bot.idle()
    await bot.restart()
    await bot.host.conversations.remove_buttons(to, "one")
    await until(lambda: not bot.chat.messages(USER)[0].buttons)
    first, second = bot.chat.messages(USER)
    assert first.text == second.text.replace("2", "") and second.buttons
