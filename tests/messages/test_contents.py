"""Whatever a person can see in a message reaches the model."""

import io

import pytest
from PIL import Image

from replylane.host.testing import (
    USER,
    Contact,
    Embed,
    Forward,
    Link,
    Location,
    Mention,
    Poll,
    Rich,
    Sticker,
    Upload,
    VideoNote,
    until,
)

OPEN = {"group_policy": "open"}
on_both = pytest.mark.parametrize("bot_platforms", [("telegram",), ("discord",)], ids=["telegram", "discord"])
on_discord = pytest.mark.parametrize("bot_platforms", [("discord",)], ids=["discord"])


def photo():
    data = io.BytesIO()
    Image.new("RGB", (8, 8), "red").save(data, "PNG")
    return Upload("red.png", "image/png", data.getvalue())


def last(bot):
    return bot.model.requests[-1].messages[-1]


@on_both
async def test_links_members_polls_and_stickers(bot):
    await bot.start()
    await bot.ask("😀 read this now", content=Link("this", "https://example.org/a"))
    assert "https://example.org/a" in last(bot).content
    await bot.ask("thank @Wren for me", content=Mention(9, "Wren"))
    assert last(bot).content == "thank @Wren for me"
    await bot.ask("", content=Poll("Lunch?", ["Soup", "Pie"]))
    assert last(bot).content == "[Poll: Lunch?]\n- Soup\n- Pie"
    await bot.ask("", content=Sticker("🦊"))
    assert last(bot).content == "[Sticker: 🦊]"


@on_both
async def test_a_forward_brings_its_words_and_pictures_and_is_no_command(bot):
    await bot.start()
    await bot.ask("/new\nsecond line", content=Forward("The Gazette"), uploads=(photo(),))
    heading = "[Forwarded from The Gazette]" if bot.chat.channel == "telegram" else "[Forwarded]"
    assert last(bot).content.startswith(f"{heading}\n> /new\n> second line")
    assert len(last(bot).images) == 1


@on_both
async def test_a_reply_brings_what_it_points_at(bot):
    await bot.start(channel=OPEN)
    group = bot.chat.group()

    async def reply_to(text, **details):
        quoted = bot.say(text, user=6, name="Bo", chat=group, **details)
        answers = await bot.ask("and this?", chat=group, mention=True, reply_to=quoted)
        assert len(answers) == 1
        return last(bot)

    assert len((await reply_to("", uploads=(photo(),))).images) == 1
    assert "buy oats" in (await reply_to("", uploads=(Upload("a.txt", "text/plain", b"buy oats"),))).content
    assert (
        "[In reply to Bo]\n> [Poll: Lunch?]" in (await reply_to("", content=Poll("Lunch?", ["Pie"]))).content
    )
    assert (
        "https://example.org/b"
        in (await reply_to("see", content=Link("see", "https://example.org/b"))).content
    )
    assert "could not be read" in (await reply_to("", uploads=(Upload("a.mp4", "video/mp4", b"x"),))).content


@on_both
async def test_the_bots_name_stays_inside_a_sentence(bot):
    await bot.start(channel=OPEN)
    tag = "@lane_bot" if bot.chat.channel == "telegram" else f"<@{bot.chat.bot_id}>"
    group = bot.chat.group()
    await bot.ask(f"{tag}, is {tag} awake?", chat=group, name="Ada")
    assert last(bot).content in ("Ada: is @lane_bot awake?", "Ada: is @replylane awake?")
    assert await bot.ask(f"/new {tag}", 1, chat=group) == ["Started a new conversation."]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (Location(51.5, -0.12), "[Location: 51.5, -0.12]"),
        (Location(1.5, 2.5, "The Ship", "1 Quay"), "[Venue: The Ship, 1 Quay]\n[Location: 1.5, 2.5]"),
        (Contact("Ada", "+44 20"), "[Contact: Ada, +44 20]"),
    ],
)
async def test_places_and_contacts(bot, content, words):
    await bot.start()
    await bot.ask("", content=content)
    assert last(bot).content == words


async def test_a_rich_message(bot):
    await bot.start(channel=OPEN)
    me = {"type": "mention", "text": "@lane_bot", "username": "lane_bot"}
    link = {"type": "url", "text": {"type": "bold", "text": "map"}, "url": "https://example.org"}
    milk = {"label": "1.", "has_checkbox": True, "blocks": [{"type": "paragraph", "text": "milk"}]}
    blocks = [
        {"type": "heading", "size": 2, "text": "Plan"},
        {"type": "paragraph", "text": [me, " see the ", link]},
        {"type": "list", "items": [milk]},
        {"type": "table", "cells": [[{"text": "day"}, {"text": "km"}], [{}, {"text": "12"}]]},
        {"type": "details", "summary": "More", "blocks": [{"type": "pre", "text": "x = 1"}]},
        {"type": "hologram"},
    ]
    await bot.ask("", content=Rich(blocks), chat=bot.chat.group(), name="Ada")
    assert last(bot).content.split("\n\n") == [
        "Ada: ## Plan",
        "@lane_bot see the [map](https://example.org)",
        "1. [ ] milk",
        "| day | km |\n|  | 12 |",
        "More\n```\nx = 1\n```",
        "[Not shown: hologram]",
    ]


async def test_struck_and_quoted_words_keep_their_meaning(bot):
    await bot.start()
    entities = [
        {"type": "blockquote", "offset": 0, "length": 6},
        {"type": "strikethrough", "offset": 7, "length": 3},
    ]
    await bot.ask("a 😀\nb\nMon Tue", fields={"entities": entities})
    assert last(bot).content == "> a 😀\n> b\n~~Mon~~ Tue"


async def test_the_speech_in_a_video_note(bot):
    await bot.start(transcription=bot.model.transcription_settings)
    bot.model.transcript = "look at the snow"
    await bot.ask("", content=VideoNote(b"video"))
    assert "look at the snow" in last(bot).content
    assert (bot.model.recordings[0].name, bot.model.recordings[0].data) == ("audio.mp4", b"video")


@on_discord
async def test_an_embed_with_its_fields_and_picture(bot):
    await bot.start(channel=OPEN)
    group = bot.chat.group()
    embed = Embed("Build failed", "On main", {"Step": "lint"}, photo())
    card = bot.say("", user=70, is_bot=True, chat=group, content=embed)
    await bot.ask("why?", chat=group, mention=True, reply_to=card)
    assert "[Embed: Build failed]\n> > On main\n> > Step: lint" in last(bot).content
    assert len(last(bot).images) == 1


@on_discord
async def test_tags_layouts_and_a_deleted_quote(bot):
    await bot.start(channel=OPEN)
    group = bot.chat.group("kitchen")
    await bot.ask(f"<#{group}> at <t:86400:R> <:tea:12>")
    assert last(bot).content == "#kitchen at 1970-01-02 00:00 UTC :tea:"
    await bot.ask(
        "", fields={"components": [{"type": 17, "components": [{"type": 10, "content": "Disk full"}]}]}
    )
    assert last(bot).content == "Disk full"
    await bot.ask("and this?", reply_to=1)
    assert "not available" in last(bot).content


@on_both
async def test_the_senders_language(bot):
    def probe(api):
        api.command("lang", "Tell the language")(lambda call: call.message.sender.language)

    await bot.start(probe)
    if bot.chat.channel == "telegram":
        bot.say("/lang", language="de")
    else:
        await until(lambda: "lang" in bot.chat.commands and bot.chat.connected)
        bot.chat.slash(USER, "lang", language="de")
    await bot.chat.wait_for(USER, "de")
    assert bot.chat.shown(USER) == ["de"]
