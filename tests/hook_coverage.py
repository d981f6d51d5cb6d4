"""With `--every-hook`, fails the run unless running hosts dispatched each hook of the catalog to a handler."""

import pytest

from replylane.hooks.catalog import HOOKS
from replylane.host import Host

_dispatched = set()


def pytest_addoption(parser):
    parser.addoption("--every-hook", action="store_true", help="fail unless a running host fired each hook")


@pytest.fixture(autouse=True, scope="session")
def _record_hosts():
    """Only a started host's own runner counts, so a unit test of the runner proves nothing here."""
    stop = Host.__aexit__

    async def stop_and_record(host, *error):
        await stop(host, *error)
        _dispatched.update(host.hooks.dispatched)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Host, "__aexit__", stop_and_record)
        yield


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    _dispatched.update(getattr(node, "workeroutput", {}).get("hooks", ()))


def pytest_sessionfinish(session):
    if hasattr(session.config, "workeroutput"):
        session.config.workeroutput["hooks"] = sorted(_dispatched)
    elif session.config.getoption("--every-hook") and HOOKS.keys() - _dispatched:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter, config):
    if config.getoption("--every-hook"):
        missing = sorted(HOOKS.keys() - _dispatched)
        line = f"running hosts dispatched {len(HOOKS) - len(missing)} of {len(HOOKS)} hooks"
        terminalreporter.write_line(
            line + (f"; never: {', '.join(missing)}" if missing else ""), red=bool(missing)
        )
