"""pyright and mypy accept right handlers and reject wrong ones, and the generated files are current."""

import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from replylane.hooks.catalog import HOOKS

ROOT = Path(__file__).parents[2]
GENERATED = runpy.run_path(str(ROOT / "docs/generate_hooks.py"))["FILES"]

PLUGIN = """\
from typing import Any

from replylane.hooks import events as e
from replylane.hooks.messages import ReplyPayload
from replylane.hooks.subscribe import Subscriber

async def typed(event: e.MessageSendingEvent, ctx: e.MessageContext) -> e.MessageSendingResult | None:
    return e.MessageSendingResult(content=event.content)

def as_dict(event: e.MessageSendingEvent) -> dict[str, Any]:
    return {"content": event.content}

def other_result(event: e.MessageSendingEvent) -> e.BeforeDispatchResult:
    return e.BeforeDispatchResult(True)

async def waits(event: e.ToolResultPersistEvent) -> None: ...

def register(api: Subscriber) -> None:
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


@pytest.mark.parametrize("path", GENERATED)
def test_generated_file_is_current(path):
    assert (ROOT / path).read_text("utf-8") == GENERATED[path](), "run python docs/generate_hooks.py"


@pytest.mark.parametrize("checker", ["pyright", "mypy"])
def test_checker_flags_just_the_wrong_lines(checker, tmp_path):
    pytest.importorskip(checker)
    # Checkers cannot follow an editable install's import hook, so lay the package out as a wheel does.
    shutil.copytree(ROOT / "hooks", tmp_path / "replylane/hooks")
    (tmp_path / "plugin.py").write_text(PLUGIN)
    (tmp_path / "pyrightconfig.json").write_text(json.dumps({"typeCheckingMode": "standard"}))
    options = {
        "pyright": ["--pythonpath", sys.executable],
        "mypy": ["--follow-imports=silent", "--explicit-package-bases"],
    }
    command = [sys.executable, "-m", checker, *options[checker], "plugin.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    flagged = {int(line) for line in re.findall(r"plugin\.py:(\d+)(?::\d+ -|:) error", output)}
    wrong = {number for number, line in enumerate(PLUGIN.splitlines(), 1) if line.endswith("# wrong")}
    assert flagged == wrong, [line[:300] for line in output.splitlines() if "error" in line]
