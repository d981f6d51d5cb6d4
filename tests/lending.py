from replylane.hooks import Person


async def api_of(bot, *plugins, id="probe", **config):
    """Start the bot, and give a plugin's API to the test. After a restart, call it again."""
    await bot.stop()
    lent = []
    await bot.start({id: lent.append}, *plugins, **config)
    return lent[-1]


async def chat_of(bot, api, user):
    person = Person(bot.chat.channel, "default", str(user))
    return await api.direct_chat(person), person
