import importlib
import os
import time

import pytest
from postgres_server import PostgresServer, find_programs

from replylane.channels.discord import gateway
from replylane.host.inbound.clock import TurnClock
from replylane.host.models import health

pytest_plugins = ["replylane.host.testing", "hook_coverage", "collector"]

STORES = os.environ.get("TEST_STORES", "sqlite,postgres").split(",")


def pytest_configure():
    importlib.import_module("shortcuts").install()  # only now, so that pytest rewrites the kit's assertions


def pytest_generate_tests(metafunc):
    """Whatever uses a store runs on each."""
    if "bot_store_url" in metafunc.fixturenames:
        stores = ["sqlite"] if metafunc.definition.get_closest_marker("sqlite_only") else STORES
        metafunc.parametrize("bot_store_url", stores, indirect=True)


def pytest_collection_modifyitems(items):
    """A test on both platforms and both stores meets each of them, in three runs and not four."""

    def is_fourth(item):
        params = item.callspec.params if hasattr(item, "callspec") else {}
        return params.get("each_platform") == "discord" and params.get("bot_store_url") == "postgres"

    if "sqlite" in STORES and not os.environ.get("TEST_EVERY_PAIR"):
        items[:] = [item for item in items if not is_fourth(item)]


@pytest.fixture(scope="session")
def postgres():
    if not find_programs():
        assert not os.environ.get("CI"), "PostgreSQL is not installed"
        pytest.skip("PostgreSQL is not installed")
    with PostgresServer() as server:
        yield server


@pytest.fixture
def bot_store_url(request):
    return request.getfixturevalue("postgres").new_store() if request.param == "postgres" else None


@pytest.fixture
def fresh_processes(monkeypatch):
    """For a test that looks at a process's command line, first environment or memory. See `fork_server`."""
    monkeypatch.setenv("TEST_FRESH_PROCESSES", "1")


@pytest.fixture
def no_probes(monkeypatch):
    """The host's own request to a model that failed would take the next queued answer."""
    monkeypatch.setattr(health, "FIRST_PROBE_SECONDS", 1000)
    monkeypatch.setattr(health, "LONGEST_PROBE_SECONDS", 1000)


@pytest.fixture
def spend_turn_time(monkeypatch):
    """A turn's time passes only when the test calls this with some seconds, so a busy machine uses none up."""
    spent, lost = [], TurnClock._lost
    monkeypatch.setattr(TurnClock, "_lost", lambda clock: lost(clock) + time.monotonic() - sum(spent))
    return spent.append


@pytest.fixture(params=["telegram", "discord"])
def each_platform(request, monkeypatch):
    """Ask for it to run a test that uses `bot` on both platforms."""
    monkeypatch.setattr(gateway, "IDENTIFY_GAP", 0)
    return request.param


@pytest.fixture
def bot_platforms(request):
    return (
        request.getfixturevalue("each_platform") if "each_platform" in request.fixturenames else "telegram",
    )
