import pytest

from replylane.channels.discord import gateway

pytest_plugins = ["replylane.host.testing"]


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
