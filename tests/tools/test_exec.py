import asyncio

import psutil
import pytest

from replylane.hooks.tools import ToolError
from replylane.host.config.tools import ExecSettings
from replylane.host.testing.server import until
from replylane.host.tools.exec import LEFT_RUNNING, environment, run_command

CHILD = "sleep 60 & echo $! > tmp; mv tmp pid"


@pytest.fixture
def run(workspace):
    def run(command, added=None, **settings):
        return run_command(command, environment(added or {}), workspace, ExecSettings(**settings))

    return run


def child_ended(workspace):
    try:
        return psutil.Process(int((workspace / "pid").read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_output_and_exit_code(run, workspace):
    assert await run("pwd; cat; echo bad >&2; exit 3") == f"Exit code 3.\n{workspace.resolve()}\nbad"


async def test_the_environment_holds_no_secret_and_no_override(run, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unwanted")
    dropped = "PATH LD_LIBRARY_PATH DYLD_X NODE_OPTIONS https_proxy SSL_CERT_FILE CURL_CA_BUNDLE A=B"
    output = await run("env", dict.fromkeys(dropped.split(), "unwanted") | {"RUN": "run"})
    assert "RUN=run" in output and "unwanted" not in output


async def test_a_timeout_ends_the_whole_group(run, workspace):
    with pytest.raises(ToolError, match=r"Stopped after 1 s.\nstarted"):
        await run(f"trap '' TERM; {CHILD}; echo started; wait", timeout_ms=1000)
    await until(lambda: child_ended(workspace))


async def test_a_cancel_ends_the_whole_group(run, workspace):
    task = asyncio.create_task(run(f"{CHILD}; wait"))
    await until((workspace / "pid").exists)
    assert not child_ended(workspace)
    task.cancel()
    await until(lambda: task.cancelled() and child_ended(workspace))


async def test_a_background_child_ends_with_the_command(run, workspace):
    assert await run(CHILD) == f"Exit code 0.\n{LEFT_RUNNING}"
    await until(lambda: child_ended(workspace))


async def test_a_service_that_is_started_as_models_write_it_keeps_running(run, workspace):
    (workspace / "activate").write_text("SERVICE='echo $$ > tmp; mv tmp pid; exec sleep 60'")
    result = await run('source activate && setsid sh -c "$SERVICE" > log 2>&1 < /dev/null & disown')
    await until((workspace / "pid").exists)
    assert not child_ended(workspace)
    psutil.Process(int((workspace / "pid").read_text())).kill()
    assert result == "Exit code 0."


async def test_endless_output_is_stopped(run):
    with pytest.raises(ToolError, match="Stopped after 100 bytes") as caught:
        await run("yes", max_output_bytes=100)
    assert str(caught.value).count("y\n") == 49


async def test_a_command_that_cannot_start(run):
    with pytest.raises(ToolError, match="Cannot start"):
        await run("echo \0")


async def test_output_is_taken_up_to_the_limit(run):
    assert await run("printf abc", max_output_bytes=3) == "Exit code 0.\nabc"
    with pytest.raises(ToolError, match="Stopped after 3 bytes"):
        await run("printf abcd", max_output_bytes=3)
