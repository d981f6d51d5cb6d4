import asyncio
import json

import pytest

from replylane.host.app import reload
from replylane.host.app.host import Host
from replylane.host.testing import Answer, until
from replylane.host.testing.harness import merged

FOOTER = 'def register(api):\n    api.on("message_sending", lambda e: {{"content": e.content + " {}"}})\n'


class Watched:
    def __init__(self, bot):
        self.bot = bot
        self.file = bot.folder / "replylane.json"
        self.plugin = bot.folder / "footer.py"
        self.applied = []

    def write(self, **changes):
        self.file.write_text(json.dumps(merged(self.bot.tree(plugins={"paths": ["footer.py"]}), changes)))

    async def after(self, change):
        """Make the change, and wait until it is in force or refused."""
        count, self.bot.host.monitor.reload_error = len(self.applied), None
        change()
        await until(lambda: len(self.applied) > count or self.bot.host.monitor.reload_error)
        return self.bot.host.monitor.reload_error


@pytest.fixture
async def watched(bot, monkeypatch):
    monkeypatch.setattr(reload, "LOOK_SECONDS", 0.01)
    monkeypatch.setattr(reload, "QUIET_SECONDS", 0.01)
    watched = Watched(bot)
    monkeypatch.setattr(reload, "start_logging", lambda host: watched.applied.append(host.config))
    watched.plugin.write_text(FOOTER.format("v1"))
    watched.write()
    sources = reload.Sources(watched.file)
    async with Host(sources.load()) as bot.host:
        task = asyncio.create_task(reload.Reloader(bot.host, sources).run())
        yield watched
        task.cancel()


async def test_a_change_to_any_source_applies_and_nothing_else_reloads(bot, watched):
    assert await watched.after(lambda: watched.plugin.write_text(FOOTER.format("v2"))) is None
    assert await bot.ask("a") == ["You said: a v2"]

    assert "PROMPT is not set" in await watched.after(
        lambda: watched.write(agent={"system_prompt": "${PROMPT}"})
    )
    assert await watched.after(lambda: (bot.folder / ".env").write_text("PROMPT=Be kind.")) is None
    await bot.ask("b")
    assert bot.model.requests[-1].system.startswith("Be kind.")

    (installed := bot.folder / "state/plugins").mkdir()
    assert await watched.after(lambda: (installed / "more.py").write_text(FOOTER.format("more"))) is None
    assert await bot.ask("c") == ["You said: c v2 more"]
    await asyncio.sleep(0.1)
    assert len(watched.applied) == 3


async def test_whatever_is_broken_leaves_the_old_version_running(bot, watched, caplog):
    wrong = "7000000001:a-token-that-telegram-does-not-know"
    for change, cause in [
        (lambda: watched.write(limit={}), 'Did you mean "limits"'),
        (lambda: watched.file.write_text("{}"), "needs a restart"),
        (watched.file.unlink, "No such file"),
        (lambda: watched.write(state_dir="other"), "state_dir: a change here needs a restart"),
        (lambda: watched.write(channels={"telegram": {"token": wrong}}), "channels.telegram.token"),
        (lambda: [watched.write(), watched.plugin.write_text("def register(:")], "footer.py:1"),
    ]:
        assert cause in await watched.after(change)
        assert cause in caplog.text
        assert await bot.ask("hi") == ["You said: hi v1"]
    assert wrong not in caplog.text
    assert await watched.after(lambda: watched.plugin.write_text(FOOTER.format("v3"))) is None
    assert await bot.ask("hi") == ["You said: hi v3"]


async def test_repairing_a_newly_named_plugin_is_noticed(bot, watched):
    assert "does not exist" in await watched.after(lambda: watched.write(plugins={"paths": ["new.py"]}))
    assert await watched.after(lambda: (bot.folder / "new.py").write_text(FOOTER.format("new"))) is None
    assert await bot.ask("hi") == ["You said: hi new"]


async def test_reloads_that_replace_the_channel_drop_no_message(bot, watched):
    bot.model.respond = lambda request: Answer(request.prompt, delay=0.03)
    for round in range(5):
        for user in range(10, 15):
            bot.say(f"m{round}", user)
        changes = {"webhook_secret": f"s{round}", "queue_mode": "followup"}
        assert (
            await watched.after(lambda changes=changes: watched.write(channels={"telegram": changes})) is None
        )
    for user in range(10, 15):
        await bot.chat.wait_for(user, "m4")
        assert bot.chat.shown(user) == [f"m{round} v1" for round in range(5)]
