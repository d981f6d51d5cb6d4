"""The host's own words, and buttons that are removed."""

import pytest
from brisk import held

from replylane.dispatcher.payloads import Notice
from replylane.hooks import Button, Presentation, ReplyPayload
from replylane.host.testing import OWNER, USER, Answer, until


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


async def test_apologies_and_pairing_go_on_while_a_guard_is_down_but_a_plugins_words_do_not(bot):
    def guard(api):
        api.on("message_sending", broken)

        @api.on("before_agent_run")
        async def gate(event):
            if "secret" in event.prompt:
                return {"outcome": "block", "reason": "no", "message": event.prompt}
            return {"outcome": "pass"}

    await bot.start(guard, channel={"dm_policy": "pairing"})
    bot.model.reply(Answer(status=400))
    assert "Your pairing code" in (await bot.ask("hello"))[0]
    assert "model" in (await bot.ask("hello", OWNER))[-1]
    assert "Nothing of yours is running." in await bot.ask("/stop", OWNER)
    assert "secret" not in str(await bot.ask("secret", OWNER))
    assert any("secret" in entry.text for entry in await held(bot))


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
