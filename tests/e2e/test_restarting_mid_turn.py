"""Restarts at awkward moments, with real processes."""

import signal

import pytest

from replylane.host.testing import USER, Answer, HostProcess, call, until

pytestmark = pytest.mark.sqlite_only

RESTARTING = '''
import asyncio, signal

def register(api):
    @api.tool
    async def restart() -> str:
        """Restart the bot, and wait for that as `systemctl restart` does."""
        signal.raise_signal(signal.SIGTERM)
        await asyncio.sleep(600)
        return "Restarted."
'''


async def test_a_turn_that_restarts_its_own_host_is_answered_and_restarts_it_once(bot, each_platform):
    (bot.folder / "service.py").write_text(RESTARTING)
    bot.model.reply(Answer(tool_calls=[call("restart")]), "I am back.")
    async with HostProcess(bot.folder, bot.tree(plugins={"paths": ["service.py"]})) as host:
        await until(lambda: "is receiving" in host.log)
        bot.chat.say(USER, "restart yourself")
        await until(lambda: not host.is_running)
        await host.start()
        await bot.chat.wait_for(USER, "I am back.")
        bot.chat.say(USER, "still there?")
        await bot.chat.wait_for(USER, "still there?")
    assert bot.chat.shown(USER) == ["I am back.", "You said: still there?"]


async def test_an_update_that_telegram_offers_again_after_a_restart_is_not_answered_again(bot):
    async with HostProcess(bot.folder, bot.tree()) as host:
        bot.chat.say(USER, "once")
        [update] = bot.telegram.updates.pending
        await bot.chat.wait_for(USER, "once")
        await host.kill(signal.SIGTERM)
        bot.telegram.updates.pending.append(update)  # as if the poll that confirms it had never arrived
        await host.start()
        bot.chat.say(USER, "next")
        await bot.chat.wait_for(USER, "next")
    assert bot.chat.shown(USER) == ["You said: once", "You said: next"]
