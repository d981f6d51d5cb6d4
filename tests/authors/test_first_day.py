"""A plugin author's and a channel author's first day: an empty folder, the wheel, and the docs' own code."""

import asyncio
import json
import runpy
import sys
import tomllib

import pytest
from pages import blocks, save_files

from replylane.host.testing import USER, Answer, Bot, HostProcess, until

pytestmark = pytest.mark.sqlite_only

TUTORIAL = "docs/tutorial-plugin.md"
SENDER = """\
def register(api):
    @api.command("photo")
    def photo(call):
        return {"text": "Use sk-abcdefgh1234", "media_url": "note.txt"}

    api.on("message_sending", lambda event: api.log.warning("saw %s", event.content), previews="ignore")
"""
LEAK = """\
        import asyncio
        async def keep_alive(): await asyncio.sleep(60)
        asyncio.create_task(keep_alive())
"""


async def reloaded(host, file, text, said="reloaded"):
    count = host.log.count(said)
    file.write_text(text)
    await until(lambda: host.log.count(said) > count)


async def test_a_plugin_author_redacts_secrets(installed, bot, monkeypatch):
    folder = bot.folder
    make, test, try_out = blocks(TUTORIAL, "sh")
    assert "2 passed" in installed.shell(make, cwd=folder)
    save_files(TUTORIAL, folder)
    assert "1 passed" in installed.shell(test, cwd=folder)

    output = installed.shell(try_out, cwd=folder)
    assert output.strip().endswith(blocks(TUTORIAL, "text")[0].strip())
    order = [" ".join(line.split()) for line in output.splitlines()]
    stage = order.index("before_deliver guard hide_keys 2 s plugin refuse filter")
    assert stage < order.index("message_sending footer add_footer 0 15 s default skip ignore")

    (folder / "sender.py").write_text(SENDER)
    plugins = tomllib.loads((folder / "replylane.toml").read_text())["plugins"]
    plugins["paths"].append("sender.py")
    monkeypatch.setattr(sys, "executable", str(installed.python))
    async with HostProcess(folder, bot.tree(plugins=plugins)) as host:
        bot.model.reply(Answer(deltas=["Here.\nUse sk-abcd", "efgh1234 now."], gap=0.05))
        bot.chat.say(USER, "key?")
        await bot.chat.wait_for(USER, "Use [hidden] now.\n\nAsk me anything")
        (folder / "state/workspace/note.txt").write_text("a file")
        bot.chat.say(USER, "/photo")
        assert (await bot.chat.wait_for(USER, "Use [hidden]\n")).upload
        assert "saw Use [hidden]" in host.log and "abcd" not in host.log + "".join(bot.chat.ever_shown(USER))

        code = folder / "guard/guard/__init__.py"
        hang = '        if "slow" in payload.text and not info.is_preview:\n            await asyncio.sleep(60)\n'
        hung = "import asyncio\n" + code.read_text().replace("        return", hang + "        return")
        await reloaded(host, code, hung)
        bot.model.reply("A slow one", "The next one")
        bot.chat.say(USER, "one")
        await bot.chat.wait_for(USER, "could not be delivered")
        await reloaded(host, code, "def register(api:\n", "the old version runs on")
        assert "guard/__init__.py:1: SyntaxError" in host.log
        trace = (await host.command("trace", "--sender", str(USER))).out
        assert "guard.hide_keys" in trace and "timed out after 2000ms" in trace
        bot.chat.say(USER, "two")
        await bot.chat.wait_for(USER, "The next one")
        bot.chat.say(USER, "sk-abcdefgh1234")
        await bot.chat.wait_for(USER, "You said: [hidden]")
        assert not any("slow" in text for text in bot.chat.shown(USER))


@pytest.fixture
def acme(installed, tmp_path):
    installed.run("replylane", "plugins", "new", "acme", "--channel", cwd=tmp_path)
    return tmp_path / "acme/acme/__init__.py"


async def test_a_channel_author_adds_their_chat(acme, new_environment, wheel, tmp_path, monkeypatch):
    [stages] = blocks("docs/channels.md", "python")
    acme.write_text(stages + acme.read_text().replace("Channel(BaseChannel)", "Channel(WithStages)"))
    (environment := new_environment()).install(wheel, tmp_path / "acme")
    report = environment.pytest("acme", cwd=tmp_path)
    skips = [line for line in report.splitlines() if line.startswith("SKIPPED")]
    assert " passed" in report and all("does not declare" in line for line in skips)

    monkeypatch.syspath_prepend(tmp_path / "acme")
    service = runpy.run_path(str(tmp_path / "acme/tests/test_acme.py"))["Service"]()
    del sys.modules["acme"]
    monkeypatch.setattr(sys, "executable", str(environment.python))
    (folder := tmp_path / "bot").mkdir()
    async with Bot(folder, service) as bot:
        tree = bot.tree(channel={"dm_policy": "pairing"}, limits={"shutdown_seconds": 10})
        assert (
            tree["channels"]["acme"].keys()
            > tomllib.loads(blocks("docs/channels.md", "toml")[0])["channels"]["acme"].keys()
        )
        async with HostProcess(folder, tree) as host:
            service.say(USER, "let me in")
            code = (await service.wait_for(USER, "pairing approve", 90)).text.split()[-1]
            approval, stages = await asyncio.gather(
                host.command("pairing", "approve", code), host.command("hooks", "before_deliver", "--json")
            )
            assert approval.code == 0, approval.err
            [stage] = json.loads(stages.out)[0]["handlers"]
            assert (stage["handler"], stage["budget_ms"]) == ("public_links", 2000)
            await service.wait_for(USER, "approved")

            service.fail(USER, None, "unavailable")
            bot.model.reply("word " * 300 + "http://wiki/page")
            service.say(USER, "go")
            await service.wait_for(USER, "https://wiki.example.com/page")
            await host.kill(15)
            [trace] = json.loads((await host.command("trace", "--sender", str(USER), "--json")).out)
    sends = [step["outcome"] for step in trace["steps"] if step["step"] == "send"]
    assert sends == ["sent", "not sent: HTTP 503", "sent"]


@pytest.mark.parametrize(
    ("right", "wrong", "test"),
    [
        ('if not event["from_bot"]', "if True", "does_not_answer_itself"),
        ('event_id=str(event["id"])', "event_id=__import__('uuid').uuid4().hex", "delivered_twice"),
        ("max_length=1000", "max_length=2000", "long_reply"),
        ("        headers = {", f"{LEAK}        headers = {{", "shutdown"),
        ("raise Refused(", "raise OSError(", "refused_send"),
        ('retry_after=float(response.headers.get("Retry-After", 1))', "retry_after=0.01", "rate_limit"),
    ],
)
async def test_the_contract_suite_catches_a_faulty_channel(acme, right, wrong, test, tmp_path, monkeypatch):
    assert right in acme.read_text()
    acme.write_text(acme.read_text().replace(right, wrong))
    monkeypatch.syspath_prepend(tmp_path / "acme")
    tests = runpy.run_path(str(tmp_path / "acme/tests/test_acme.py"))
    del sys.modules["acme"]
    [name] = [name for name in dir(tests["TestAcme"]) if test in name]
    async with Bot(tmp_path, tests["Service"]()) as bot:
        with pytest.raises(AssertionError):
            await getattr(tests["TestAcme"](), name)(bot)
