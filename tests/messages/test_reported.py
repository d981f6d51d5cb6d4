"""Ways of writing that other bots have been reported to miss."""

import io

import pytest
from PIL import Image

from replylane.host.testing import USER, Rich, Upload, Video

on_both = pytest.mark.parametrize("bot_platforms", [("telegram",), ("discord",)], ids=["telegram", "discord"])


def photo(colour="red"):
    data = io.BytesIO()
    Image.new("RGB", (8, 8), colour).save(data, "PNG")
    return Upload("a.png", "image/png", data.getvalue())


def seen(bot):
    return "\n".join(each.content for each in bot.model.requests[-1].messages if each.role == "user")


async def test_a_pasted_list_and_then_a_question(bot):
    await bot.start()
    items = [{"label": "•", "blocks": [{"type": "paragraph", "text": each}]} for each in ("ACME", "INIT")]
    bot.say("", content=Rich([{"type": "list", "items": items}]))
    await bot.ask("Which one?")
    assert "• ACME\n• INIT" in seen(bot)


async def test_an_animated_sticker_in_reply(bot):
    await bot.start()
    await bot.ask("hi")
    sticker = {
        "file_id": "s",
        "file_unique_id": "s",
        "type": "regular",
        "width": 1,
        "height": 1,
        "emoji": "😭",
    }
    fields = {"sticker": sticker | {"is_animated": True, "is_video": False}}
    await bot.ask("", fields=fields, reply_to=bot.chat.messages(USER)[0].id)
    assert bot.model.requests[-1].prompt == "[In reply to you]\n> You said: hi\n\n[Sticker: 😭]"


@pytest.mark.parametrize("is_gif", [True, False])
async def test_a_gif_or_video_gives_its_still(bot, is_gif):
    await bot.start()
    await bot.ask("", content=Video(photo(), is_gif))
    assert len(bot.model.requests[-1].messages[-1].images) == 1
    assert "only a still" in seen(bot)


async def test_an_albums_captions_stay_with_their_pictures(bot):
    await bot.start()
    for caption, colour in (("before", "red"), ("", "green"), ("after", "blue")):
        bot.say(caption, uploads=(photo(colour),), fields={"media_group_id": "1"})
    await bot.idle()
    [request] = bot.model.requests
    assert request.prompt == "[Caption of attachment 1] before\n\n[Caption of attachment 3] after"


@on_both
async def test_a_mention_that_an_edit_adds_is_answered_once(bot):
    await bot.start(channel={"group_policy": "open"})
    group = bot.chat.group()
    tag = "@lane_bot" if bot.chat.channel == "telegram" else f"<@{bot.chat.bot_id}>"
    forgot = bot.say("what time is it?", chat=group, name="Ada")
    for text in ("what time is it?", "what time is it now?"):
        await bot.idle()
        bot.chat.edit(forgot, f"{tag} {text}")
    await bot.idle()
    assert bot.chat.shown(group) == ["You said: Ada: what time is it?"]
    assert seen(bot).count("what time") == 1


@pytest.mark.parametrize("bot_platforms", [("discord",)], ids=["discord"])
async def test_the_bots_role_inside_a_sentence(bot):
    await bot.start(channel={"group_policy": "open"})
    group = bot.chat.group()
    assert await bot.ask(f"hey <@&{bot.chat.bot_role(group)}> hi", chat=group, name="Ada") == [
        "You said: Ada: hey @Lane hi"
    ]
    assert "@Lane is you" in bot.model.requests[-1].stamps[0]
