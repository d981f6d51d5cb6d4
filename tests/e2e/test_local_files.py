"""Which local files a reply may carry."""

import pytest
from brisk import held

from replylane.hooks import ReplyPayload, replace
from replylane.host.testing import USER, Answer, call


@pytest.fixture
def outside(tmp_path):
    file = tmp_path / "chart.txt"
    file.write_text("a chart")
    return str(file)


def sending(payload):
    return {"sender": lambda api: api.command("chart")(lambda call: payload)}


def uploads(bot):
    return [message.upload.data for message in bot.chat.messages(USER) if message.upload]


@pytest.mark.parametrize("is_trusted", [True, False])
async def test_a_file_outside_the_workspace_goes_only_if_its_plugin_vouches(bot, outside, is_trusted):
    await bot.start(sending(ReplyPayload(media_url=outside, trusted_local_media=is_trusted)))
    await bot.ask("/chart")

    assert uploads(bot) == [b"a chart"] * is_trusted
    assert len(await held(bot)) == (not is_trusted)


@pytest.mark.parametrize("by", ["stage", "hook"])
@pytest.mark.parametrize("was_trusted", [True, False])
async def test_what_changes_the_media_cannot_vouch_for_it(bot, outside, by, was_trusted):
    def swapped(payload):
        return payload if payload.is_error else replace(payload, media_url=outside, trusted_local_media=True)

    def swap(api):
        if by == "stage":
            api.before_deliver(lambda payload, info: swapped(payload))
        else:
            api.on("reply_payload_sending", lambda event: {"payload": swapped(event.payload)})

    await bot.start(sending(ReplyPayload("Here.", trusted_local_media=was_trusted)), swap)
    await bot.ask("/chart")

    assert uploads(bot) == [] and "outside the workspace" in (await held(bot))[0].reason


async def test_the_model_cannot_send_one(bot, outside):
    await bot.start()
    bot.model.reply(Answer(tool_calls=[call("message", files=[outside])]), "Sorry.")
    await bot.ask("send it", 1)

    assert "outside the workspace" in bot.model.requests[-1].tool_results[0]
