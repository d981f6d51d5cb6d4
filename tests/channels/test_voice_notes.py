from agent_kit import calls

from replylane.host.testing import OWNER


def page(samples, packet):
    return b"OggS\0\0" + samples.to_bytes(8, "little") + bytes(12) + bytes([1, len(packet)]) + packet


OPUS = page(0, b"OpusHead") + page(120_000, b"sound")
VORBIS = page(0, b"\x01vorbis") + page(120_000, b"sound")


async def send(bot, data):
    (bot.host.config.workspace / "hello.ogg").write_bytes(data)
    before = len(bot.chat.messages(OWNER))
    bot.model.reply(calls("message", text="Listen", files=["hello.ogg"]), "NO_REPLY")
    assert "Listen" in await bot.ask("Say hello", OWNER)
    message = bot.chat.messages(OWNER)[before]
    assert message.upload.data == data
    return message.raw


async def test_opus_goes_as_a_voice_note_and_other_ogg_as_a_file(bot, each_platform):
    await bot.start()
    spoken, other = await send(bot, OPUS), await send(bot, VORBIS)
    if each_platform == "telegram":
        assert "voice" in spoken and "document" in other
    else:
        assert (spoken["flags"], spoken["attachments"][0]["duration_secs"]) == (8192, 2.5)
        assert "flags" not in other


async def test_a_person_who_takes_no_voice_notes_gets_the_file(bot):
    await bot.start()
    bot.chat.takes_no_voice.add(OWNER)
    assert "document" in await send(bot, OPUS)
