import re

from replylane.host.testing import Answer, call


async def test_a_stranger_pairs_and_gets_an_answer_that_plugins_shaped(bot, each_platform):
    def footer(api):
        api.on("message_sending", lambda event: {"content": event.content + " -- bot"})

    await bot.start(footer, channel={"dm_policy": "pairing"})
    [notice] = await bot.ask("let me in")
    assert not bot.model.requests

    await bot.operator.pairing.approve(re.search(r"code: (\w{8})", notice)[1].lower(), by="test")
    await bot.chat.wait_for(5, "You are approved")

    assert await bot.ask("**hello**") == ["You said: hello -- bot"]


async def test_a_tool_result_reaches_the_model_and_history_is_kept(bot, each_platform):
    def calculator(api):
        @api.tool
        def add(a: int, b: int) -> int:
            """Add two numbers."""
            return a + b

    await bot.start(calculator)
    bot.model.reply(Answer("One moment.", tool_calls=[call("add", a=2, b=3)]), "It is 5.")
    assert await bot.ask("2+3?") == ["One moment.", "It is 5."]
    await bot.ask("thanks")

    contents = [message.content for message in bot.model.requests[-1].messages]
    assert contents == ["2+3?", "One moment.", "5", "It is 5.", "thanks"]
