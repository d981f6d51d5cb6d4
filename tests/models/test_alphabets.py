async def test_a_long_russian_message_is_not_taken_for_a_silent_cut(bot):
    """The test for a cut costs more tokens than the message itself."""
    await bot.start()
    bot.model.reply("Понятно.")

    assert await bot.ask("Привет, " * 400) == ["Понятно."]
    bot.model.reply("Да.")
    assert await bot.ask("достопримечательности " * 180) == ["Да."]
    assert len(bot.model.requests) == 2
