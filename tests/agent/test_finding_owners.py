"""A passing failure to find an owner's chat must not end an approval."""

import pytest

from replylane.hooks.channel import NotSent, Refused
from replylane.host.testing import OWNER, USER, Answer, call


def shop(api):
    @api.tool
    async def refund() -> str:
        """Refund the order."""
        return "Refunded."

    api.on(
        "before_tool_call", lambda event: {"require_approval": {"title": "Refund?", "description": "All."}}
    )


@pytest.mark.parametrize(("error", "told"), [(NotSent("502"), "Refunded."), (Refused("no"), "none could be")])
async def test_the_platform_fails_once(bot, monkeypatch, error, told):
    await bot.start(shop)
    channel = bot.host.accounts.get("telegram", "default").channel

    async def fails_once(id):
        monkeypatch.undo()
        raise error

    monkeypatch.setattr(channel, "direct_chat", fails_once)
    bot.model.reply(Answer(tool_calls=[call("refund")]))
    bot.model.respond = lambda request: request.tool_results[-1]
    bot.say("refund me")
    if isinstance(error, NotSent):
        await bot.press("Allow once", OWNER)
    await bot.chat.wait_for(USER, told)


async def test_a_lease_in_doubt_does_not_hide_an_owners_chat(bot, monkeypatch):
    await bot.start()
    [owner] = await bot.host.pairing.owners()
    monkeypatch.setattr(bot.host.cluster, "right_to_send", lambda: lambda: False)
    assert (await bot.host.routes.direct_chat(owner)).chat_id == str(OWNER)
