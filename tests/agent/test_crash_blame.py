import asyncio

from replylane.host.testing import USER, Bot, HostProcess, SimulatedModel, until


class SlowToList(SimulatedModel):
    lookups = 0
    is_slow = True

    async def _list_models(self, http):
        self.lookups += 1
        if self.is_slow:
            await asyncio.Event().wait()
        return await super()._list_models(http)


async def test_crashes_while_the_models_window_is_looked_up_do_not_count(tmp_path):
    bot = Bot(tmp_path)
    bot.model = SlowToList()
    async with bot, HostProcess(tmp_path, bot.tree()) as host:
        bot.chat.say(USER, "hello")
        for crashes in range(3):
            await until(lambda crashes=crashes: bot.model.lookups > crashes)
            await host.kill()
            await host.start()
        bot.model.is_slow = False
        await bot.chat.wait_for(USER, "")
        assert bot.chat.shown(USER) == ["You said: hello"]
