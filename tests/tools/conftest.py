import asyncio

import pytest

from replylane.hooks.messages import Conversation
from replylane.hooks.tools import Requester, ToolContext


@pytest.fixture
def ctx():
    return ToolContext(
        tool_name="tool",
        tool_call_id="call_1",
        agent_id="main",
        session_key="key",
        session_id="session",
        run_id="run",
        requester=Requester("telegram", "default", "7"),
        conversation=Conversation("telegram", "default", "7"),
        is_private=True,
        identity="telegram:7",
        abort_signal=asyncio.Event(),
    )


@pytest.fixture
def workspace(tmp_path):
    (folder := tmp_path / "workspace").mkdir()
    return folder
