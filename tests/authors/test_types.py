"""Against the installed wheel, pyright and mypy accept right plugins and reject wrong ones."""

import json
import re
import shutil
import sys

import pytest
from pages import ROOT, blocks, save_files

from replylane.hooks.catalog import HOOKS

PLUGIN = """\
from typing import Any

from replylane.hooks import Invocation, PluginApi, ReplyInfo, ReplyPayload, Settings
from replylane.hooks import events as e

class Config(Settings):
    limit: int = 1

async def stage(payload: ReplyPayload, info: ReplyInfo) -> ReplyPayload:
    return payload

async def wrong_stage(payload: ReplyPayload, info: ReplyInfo) -> int:
    return 1

async def typed(event: e.MessageSendingEvent, ctx: e.MessageContext) -> e.MessageSendingResult | None:
    return e.MessageSendingResult(content=event.content)

def as_dict(event: e.MessageSendingEvent) -> dict[str, Any]:
    return {"content": event.content}

def other_result(event: e.MessageSendingEvent) -> e.BeforeDispatchResult:
    return e.BeforeDispatchResult(True)

async def waits(event: e.ToolResultPersistEvent) -> None: ...

def register(api: PluginApi) -> None:
    api.on("message_sending", typed, priority=1, fail_closed=True, previews="filter")
    api.on("message_sending", as_dict, timeout_ms=50)
    api.on("message_sending", lambda event, ctx: {"content": event.content + ctx.channel_id, "cancel": False})
    api.on("message_sending", lambda event: {"cancel": True} if event.is_preview else None)
    api.on("before_agent_reply", lambda event: {"handled": True, "reply": ReplyPayload("hi")})
    api.on("before_agent_reply", lambda event: {"handled": True, "reply": {"text": "hi"}})
    api.on("before_agent_reply", lambda event: None, eligible_triggers=["cron"])
    api.on("before_prompt_build", lambda event: {"tools_allow": ["read"]})
    api.on("before_tool_call", lambda event: {"params": event.params}, matcher=["exec"])
    api.on("message_sent", lambda event: print(event.success))

    @api.on("before_dispatch", priority=2)
    async def untyped(event, ctx):
        return {"handled": True, "text": "hi"}

    @api.on("before_agent_run")
    def passes(event: e.BeforeAgentRunEvent) -> e.BeforeAgentRunResult:
        return e.BeforeAgentRunResult("pass")

    api.before_deliver(stage, timeout_ms=api.config(Config).limit)

    @api.command("go")
    async def go(call: Invocation) -> str:
        await api.send(call.conversation, {"text": call.args})
        await api.send(call.session_key, "hi")  # wrong
        return "gone"

    @api.command("more")
    async def more(call: Invocation) -> str:
        message = await api.post(call.conversation, (await api.complete("hi", sender=call.person)).text)
        await message.edit(5)  # wrong
        print((await message.outcome()).state)  # wrong
        print((await api.extract(Config, "hi")).limt)  # wrong
        await api.start_turn(call.conversation, "bell", sender=call.person)  # wrong
        return message.id

    api.route("FETCH", "/a")  # wrong
    api.route("GET", "/a")(go)  # wrong
    api.on_reaction(go)  # wrong
    api.check(lambda: 5)  # wrong
    api.before_deliver(wrong_stage)  # wrong
    api.tool(audience="admins")  # wrong
    print(api.config(Config).limt)  # wrong
    api.on("message_sending", lambda event: e.MessageSendingResult(contnet="x"))  # wrong
    api.on("message_sendng", typed)  # wrong
    api.on("message_sending", typed, matcher=["exec"])  # wrong
    api.on("message_sending", typed, priorty=1)  # wrong
    api.on("message_sending", typed, previews="always")  # wrong
    api.on("message_sent", typed)  # wrong
    api.on("message_sending", other_result)  # wrong
    api.on("message_sending", lambda event: event.content)  # wrong
    api.on("message_sending", lambda event: {"content": 5})  # wrong
    api.on("message_sending", lambda event: print(event.text))  # wrong
    api.on("tool_result_persist", waits)  # wrong
    api.on("before_agent_reply", eligible_triggers=["hourly"])  # wrong

    @api.on("message_sending")  # wrong
    async def wrong_return(event: e.MessageSendingEvent) -> str:
        return event.content

    @api.on("before_dispatch")  # wrong
    async def wrong_event(event: e.MessageSendingEvent) -> None: ...

"""
for number, hook in enumerate(HOOKS.values()):
    result = {"NoneType": "None", "dict": "dict[str, str]"}.get(
        hook.result.__name__, f"e.{hook.result.__name__}"
    )
    PLUGIN += f"""
    def handler{number}(event: e.{hook.event.__name__}, ctx: e.{hook.context.__name__}) -> {result}:
        raise NotImplementedError
    api.on("{hook.name}", handler{number})
    api.on("{hook.name}")(handler{number})
"""


@pytest.mark.parametrize("checker", ["pyright", "mypy"])
def test_a_checker_flags_just_the_wrong_lines(checker, installed, tmp_path):
    """The examples, the scaffolds and the manual's plugins must pass too."""
    (tmp_path / "plugin.py").write_text(PLUGIN)
    (tmp_path / "pyrightconfig.json").write_text(json.dumps({"typeCheckingMode": "standard"}))
    for example in [*ROOT.glob("examples/*.py"), ROOT / "examples/irc/replylane_irc.py"]:
        if not example.name.startswith("inside_"):  # their libraries take long to check
            shutil.copy(example, tmp_path / f"example_{example.name}")
    for page in ("docs/tutorial-plugin.md", "docs/plugins.md"):
        save_files(page, tmp_path)
    for number, block in enumerate(blocks("docs/plugin-api.md", "python")):
        (tmp_path / f"manual_{number}.py").write_text(block, "utf-8")
    for words in (["one"], ["two", "--channel"]):
        installed.run("replylane", "plugins", "new", *words, cwd=tmp_path)
    files = [*tmp_path.glob("*.py"), *tmp_path.glob("*/*/__init__.py")]
    options = {"pyright": "--pythonpath", "mypy": "--python-executable"}
    command = [sys.executable, "-m", checker, options[checker], installed.python, *files]
    output = installed.run(*command, cwd=tmp_path, check=False)
    flagged = set(re.findall(r"(\w+)\.py:(\d+)(?::\d+ -|:) error", output))
    lines = enumerate(PLUGIN.splitlines(), 1)
    wrong = {("plugin", str(number)) for number, line in lines if line.endswith("# wrong")}
    assert flagged == wrong, [line[:300] for line in output.splitlines() if "error" in line]
