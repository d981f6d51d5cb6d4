"""A limit such as Synapse's: a burst of ten, and then one send every five seconds."""

from types import SimpleNamespace

import pytest

from replylane.channels import Pacing, Rate
from replylane.dispatcher import pacing


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0)

    async def sleep(seconds):
        clock.now += seconds

    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(pacing, "asyncio", SimpleNamespace(sleep=sleep, Lock=pacing.asyncio.Lock))
    return clock


@pytest.fixture
def pacer(clock):
    return pacing.Pacer(Pacing(bot=Rate(10, 50, refills=True)))


@pytest.mark.parametrize(("hosts", "times"), [(1, [0] * 10 + [5, 10]), (2, [0] * 5 + [10, 20])])
async def test_after_a_burst_a_reply_waits_for_one_send_only(pacer, hosts, times):
    pacer.hosts = hosts
    assert [await pacer.wait_turn("chat", False) - 1000 for _ in times] == times


async def test_previews_go_on_and_leave_room_for_replies(pacer, clock):
    shown = []
    for second in range(21):
        clock.now = 1000 + second
        if pacer.try_preview("chat", False):
            shown.append(second)
    assert shown == [0, 1, 2, 3, 4, 5, 6, 10, 15, 20]
    assert [await pacer.wait_turn("chat", False) for _ in range(4)] == [1020] * 4


def test_typing_signs_do_not_wait_for_a_slow_send_limit(pacer, clock):
    for chat in "abcde":
        clock.now += 1
        assert pacer.try_typing(chat)


async def test_a_preview_that_found_no_room_learns_when_there_will_be(clock):
    pacer = pacing.Pacer(Pacing(chat=Rate(3, 6)))
    for clock.now in (1000, 1002):
        assert pacer.try_preview("chat", False)
    clock.now = 1005
    assert not pacer.try_preview("chat", False) and pacer.seconds_to_preview("chat", False) == 1
    clock.now = 1006
    assert pacer.try_preview("chat", False)
