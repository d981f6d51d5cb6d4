"""Reactions, both ways, on Telegram and Discord."""

import pytest

from replylane.channels import Refused
from replylane.hooks import Reaction

pytestmark = pytest.mark.usefixtures("each_platform")


def overhear(bot):
    """The reactions that the channel hands over."""
    heard = []
    [account] = bot.host.accounts
    note = account.inbox.on_received

    def on_received(messages):
        heard.extend(each for each in messages if each.reaction)
        note(messages)

    account.inbox.on_received = on_received
    return heard


async def test_the_bot_reacts_and_takes_it_back(bot):
    await bot.start()
    message_id = bot.say("hello")
    await bot.idle()
    [account] = bot.host.accounts
    to = await account.channel.direct_chat("5")
    for _ in range(2):
        await account.channel.react(to, str(message_id), "👍")
    assert bot.chat.reactions[message_id] == {"👍"}
    await account.channel.react(to, str(message_id), "👍", remove=True)
    assert not bot.chat.reactions[message_id]
    await account.channel.react(to, str(message_id), "❤️")
    assert [emoji[0] for emoji in bot.chat.reactions[message_id]] == ["❤"]
    with pytest.raises(Refused):
        await account.channel.react(to, str(message_id), "yes")


async def test_each_change_of_a_reaction_is_an_event_and_none_starts_a_turn(bot):
    await bot.start()
    await bot.ask("hello")
    heard = overhear(bot)
    [reply] = bot.chat.messages(5)
    for remove in (False, True, False):
        await bot.react(reply.id, "🔥", remove=remove)
    await bot.idle()
    added, removed = Reaction(added=("🔥",)), Reaction(removed=("🔥",))
    assert [each.reaction for each in heard] == [added, removed, added]
    assert {(each.message_id, each.sender.id) for each in heard} == {(str(reply.id), "5")}
    assert len({each.event_id for each in heard}) == 3
    assert len(bot.model.requests) == 1
    assert (await bot.trace())[-1].outcome == "a reaction"


async def test_a_reaction_in_a_group_needs_no_mention(bot):
    group = bot.chat.group()
    await bot.start(channel={"group_policy": "open"})
    message_id = bot.say("just talking", chat=group)
    await bot.react(message_id, "🔥", chat=group)
    await bot.idle()
    assert (await bot.trace())[-1].outcome == "a reaction"
    assert not bot.model.requests


async def test_a_strangers_reaction_asks_for_no_pairing(bot):
    await bot.start()
    await bot.ask("hello")
    await bot.restart(channel={"dm_policy": "pairing"})
    await bot.react(bot.chat.messages(5)[0].id, "👍")
    await bot.idle()
    assert not await bot.host.pairing.pending()
    assert (await bot.trace())[-1].outcome == "ignored: the sender is not paired"
