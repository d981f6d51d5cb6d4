import asyncio
import io
import sys
import time
import wave

import av
import pytest
from agent_kit import calls, on, result, use

from replylane.hooks.models import Usage
from replylane.host.config.media import SpeechSettings
from replylane.host.config.models import ModelSettings
from replylane.host.features.media.spool import Spool
from replylane.host.models.price_list import listed_cost
from replylane.host.store.personal import PersonalState
from replylane.host.testing import OWNER, USER, Answer, HostProcess, SimulatedMedia, Upload, until

pytestmark = pytest.mark.sqlite_only
VOICE = {"uploads": (Upload("voice.ogg", "audio/ogg", b"OggS"),)}


@pytest.fixture
async def media():
    async with SimulatedMedia() as server:
        yield server


def voiced(bot, media, **speech):
    return {"transcription": bot.model.transcription_settings, "speech": media.speech_settings | speech}


def files(bot, user=USER):
    return [message for message in bot.chat.messages(user) if message.upload]


def played(data):
    """The codec and the seconds, as a real decoder finds them."""
    with av.open(io.BytesIO(data)) as file:
        seconds = sum(frame.samples / frame.sample_rate for frame in file.decode(audio=0))
        return file.format.name, file.streams[0].codec_context.name, round(seconds, 1)


async def test_a_voice_note_gets_one_back_made_of_what_the_guards_left(bot, media, each_platform):
    def guard(event):
        return (
            {"cancel": True} if "veto" in event.content else {"content": event.content.replace("4711", "x")}
        )

    await bot.start(on("message_sending", guard, previews="filter"), **voiced(bot, media))
    pieces = [
        "**The PIN** is 4711. 🎉\n\n",
        "```sh\nrm a\n```\nSee [this](https://a.example/b) https://c.example.",
    ]
    bot.model.reply(Answer(deltas=pieces, gap=0.01))
    text, caption = await bot.ask("", **VOICE)
    assert "rm a" in text and caption == "" and "read aloud" in bot.model.requests[-1].prompt
    assert media.spoken == ["The PIN is x.\nSee this ."]
    (note,) = files(bot)
    assert played(note.upload.data) == ("ogg", "opus", 2)
    if each_platform == "telegram":
        assert "voice" in note.raw
    else:
        assert (note.raw["flags"], note.raw["attachments"][0]["duration_secs"]) == (8192, 2)

    bot.model.reply("veto", "👍", "typed")
    assert await bot.ask("", **VOICE) == []
    assert await bot.ask("", **VOICE) == ["👍"]
    assert await bot.ask("and in writing?") == ["typed"] and len(media.spoken) == 1


async def test_each_person_chooses_and_can_ask(bot, media):
    await bot.start(**voiced(bot, media))
    assert "with each answer" in (await bot.ask("/voice on"))[0]
    bot.model.reply("One", "Two", "Three", calls("speak"), "Four")
    await bot.ask("hello")
    await bot.ask("hello", OWNER)
    await bot.ask("/voice off")
    await bot.ask("", **VOICE)
    await bot.ask("say it aloud")
    assert media.spoken == ["One", "Four"] and len(files(bot)) == 2
    assert "only when you ask" in (await bot.ask("/voice loud"))[0]
    assert await PersonalState(bot.host.store.db).forget([f"telegram:{USER}"]) == 1
    assert "answer a voice note" in (await bot.ask("/voice"))[0]


async def test_a_chat_model_reads_aloud_and_is_not_heard_if_it_says_something_else(bot, media):
    await bot.start(**voiced(bot, media, name="gpt-audio-1.5"))
    bot.model.respond = lambda request: "Shall I order the pizza?"
    await bot.ask("", **VOICE)
    (note,) = files(bot)
    assert media.spoken == ["Shall I order the pizza?"] and played(note.upload.data) == ("ogg", "opus", 2)
    media.transcript = "Yes, that sounds good!"
    assert "text alone" in (await bot.ask("", **VOICE))[-1] and files(bot) == [note]

    at_openai = SpeechSettings()
    cost = listed_cost(ModelSettings(name=at_openai.name), Usage(0, 1000), audio_output=1000)
    assert at_openai.name == "gpt-audio-1.5" and cost > listed_cost(
        ModelSettings(name=at_openai.name), Usage(0, 1000)
    )


async def test_a_failure_leaves_the_text_and_says_so(bot, media, monkeypatch):
    await bot.start(**voiced(bot, media, max_characters=20))
    bot.model.respond = lambda request: "Hello"
    media.failure = (500, "cannot say Hello")
    text, notice = await bot.ask("", **VOICE)
    assert text == "Hello" and "text alone" in notice
    assert [step.outcome for step in await bot.trace(USER) if step.step == "speech"] == [
        "failed: unavailable (HTTP 500)"
    ]
    assert "Speech fails" in "".join(await bot.alerts())

    media.failure, sound, media.sound = None, media.sound, b'{"audio": "not sound"}'
    assert await bot.ask("", **VOICE) == [text, notice]
    media.sound = sound
    bot.model.reply("Far too many words to be spoken")
    assert "too long" in (await bot.ask("", **VOICE))[1] and not files(bot)

    with wave.open(wav := io.BytesIO(), "wb") as file:  # as from a server that ignores the format
        file.setparams((2, 2, 22_050, 0, "NONE", ""))
        file.writeframes(bytes(22_050 * 4))
    media.sound = wav.getvalue()
    await bot.ask("", **VOICE)
    assert played(files(bot)[0].upload.data) == ("ogg", "opus", 1) and "voice" in files(bot)[0].raw
    assert not await bot.alerts()
    monkeypatch.setitem(sys.modules, "av", None)
    assert await bot.ask("", **VOICE) == [text, notice]
    assert any(".[voice]" in step.outcome for step in await bot.trace(USER))


async def test_a_kill_during_speech_repeats_no_text_and_made_speech_is_not_bought_again(bot, media):
    media.hold = asyncio.Event()
    bot.model.reply("Good morning")
    async with HostProcess(bot.folder, bot.tree({"streaming": False}, **voiced(bot, media))):
        bot.chat.say(USER, "", **VOICE)
        await until(lambda: media.spoken)
    media.hold.set()
    bot.chat.fail(USER, *["unavailable"] * 100)
    await bot.start()
    await until(lambda: bot.telegram.calls["sendVoice"])
    await bot.stop()
    bot.chat._faults.clear()
    await bot.start()
    await until(lambda: files(bot))
    assert bot.chat.shown(USER)[0] == "Good morning" and len(bot.chat.shown(USER)) == 2
    assert len(bot.model.requests) == 1 and media.spoken == ["Good morning"] * 2


async def test_speech_and_pictures_count_and_stop_at_a_cap(bot, media):
    await bot.start(
        **voiced(bot, media, price=100_000),
        images=media.image_settings | {"price": 0.25},
        limits={"daily_cost_per_sender": 1},
    )
    bot.model.reply("Hello")
    await bot.ask("", **VOICE)
    await use(bot, "draw", prompt="a cat")
    usage = {row.model: row for row in await bot.host.store.usage.daily(1, f"telegram:{USER}")}
    assert (usage["tts-1"].cost, usage["gpt-image-simulated"].cost) == (0.5, 0.25)
    assert usage["gpt-image-simulated"].output == 272

    twice = Answer(
        tool_calls=[*calls("draw", prompt="a dog").tool_calls, *calls("draw", prompt="a cow").tool_calls]
    )
    bot.model.reply(twice)
    assert "allowance is used up" in (await bot.ask("two more"))[-1]
    assert media.drawn == ["a cat", "a dog"]

    await bot.restart(limits={"daily_cost_per_sender": None, "daily_tokens_per_sender": 1})
    assert "allowance is used up, so" in (await bot.ask("", 6, **VOICE))[1]
    await bot.ask("", OWNER, **VOICE)
    assert len(files(bot, OWNER)) == 1 and len(media.spoken) == 2


async def test_a_picture_reaches_the_chat_and_then_leaves_the_disk(bot, media, each_platform):
    await bot.start(on("reply_payload_sending", lambda event: None), images=media.image_settings)
    await use(bot, "draw", prompt="a cat")
    (picture,) = files(bot)
    assert picture.upload.data == media.picture and (each_platform == "discord" or "photo" in picture.raw)
    assert "speak" not in bot.model.requests[-1].tools and not list(bot.host.config.workspace.iterdir())

    media.failure = (400, "Your request was rejected by the safety system.")
    assert "safety system" in await use(bot, "draw", prompt="a crime")
    media.failure, data, media.picture = None, media.picture, b"<html>"
    await use(bot, "draw", prompt="a dog")
    assert "holds no picture" in result(bot) and len(files(bot)) == 1

    media.picture = data
    bot.chat.fail(USER, *["unavailable"] * 100)
    await use(bot, "draw", prompt="a cow")
    folder = bot.host.config.state_dir / "outgoing"
    assert len(list(folder.iterdir())) == 2
    await Spool(folder, bot.host.store.db).tidy(time.time() + 3600)
    assert len(list(folder.iterdir())) == 1  # the one that still waits


async def test_an_answer_given_through_the_message_tool_is_spoken_but_the_hosts_remarks_are_not(bot, media):
    await bot.start(**voiced(bot, media))
    bot.model.reply(Answer("Let me see.", tool_calls=calls("message", text="Here").tool_calls), "NO_REPLY")
    shown = await bot.ask("", uploads=(*VOICE["uploads"], Upload("a.pdf", "application/pdf", b"%PDF-")))
    assert "could not read" in shown[0] and media.spoken == ["Here"] and len(files(bot)) == 1


async def test_a_job_draws_and_speaks_with_nobody_there(bot, media):
    await bot.start(**voiced(bot, media), images=media.image_settings)
    run = iter([calls("draw", prompt="the weather"), calls("speak"), "Sunny all day"])
    asking = iter([calls("cron", action="add", prompt="the brief", at="in 1 second"), "Set"])
    bot.model.respond = lambda request: next(run if "the brief" in request.prompt else asking)
    await bot.ask("every morning", OWNER)
    await until(lambda: len(files(bot, OWNER)) == 2)
    assert (media.drawn, media.spoken) == (["the weather"], ["Sunny all day"])
