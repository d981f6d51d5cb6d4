import asyncio
import subprocess
import sys
import threading
import time
from contextvars import ContextVar

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from replylane.hooks import budget, watchdog
from replylane.hooks.budget import Budgeted, Budgets, Exited, Expired, current_plugin, on_loop


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.001)


@pytest.fixture
async def owner():
    owner = Budgets()
    yield owner
    await owner.close()


@pytest.fixture
def gate():
    gate = threading.Event()
    yield gate
    gate.set()


async def test_expiry_ends_the_wait_and_not_the_call(owner):
    go_on, ended = asyncio.Event(), asyncio.Event()

    async def slow():
        await go_on.wait()
        ended.set()

    with pytest.raises(Expired, match="after 5ms"):
        await Budgeted(slow, "slow", 5, owner=owner).call()
    go_on.set()
    async with asyncio.timeout(20):
        await ended.wait()
    await until(lambda: not owner.calls)


@pytest.mark.parametrize("how", ["cancel_on_timeout", "caller", "close"])
async def test_ways_to_cancel_a_call(owner, how):
    seen = []

    async def hangs():
        try:
            seen.append("started")
            await asyncio.Event().wait()
        finally:
            seen.append("cancelled")

    caller = asyncio.create_task(
        Budgeted(hangs, "hangs", 15_000, how == "cancel_on_timeout", owner=owner).call()
    )
    await until(lambda: seen)
    if how == "close":
        await owner.close()
    elif how == "caller":
        caller.cancel()
    else:
        assert owner.expire() == 1
    with pytest.raises(Expired if how == "cancel_on_timeout" else asyncio.CancelledError):
        await caller
    await until(lambda: seen == ["started", "cancelled"] and not owner.calls)


@pytest.mark.parametrize("steps", range(4))
async def test_a_caller_cancelled_at_any_early_step_leaves_nothing(owner, steps):
    guarded = Budgeted(asyncio.Event().wait, "hangs", None, owner=owner)
    caller = asyncio.create_task(guarded.call())
    for _ in range(steps):
        await asyncio.sleep(0)
    caller.cancel()
    with pytest.raises(asyncio.CancelledError):
        await caller
    await until(lambda: len(asyncio.all_tasks()) == 1 and not owner.calls)
    assert not guarded.load.unfinished


async def test_owners_are_separate_and_only_budgets_expire(owner):
    other, go_on = Budgets(), asyncio.Event()
    spared = [
        asyncio.create_task(Budgeted(go_on.wait, "other host", 15_000, owner=other).call()),
        asyncio.create_task(Budgeted(go_on.wait, "no budget", None, owner=owner).call()),
    ]
    await until(lambda: owner.calls and other.calls)
    assert owner.expire() == 0
    await Budgets().close()
    go_on.set()
    assert await asyncio.gather(*spared) == [True, True]


async def test_plain_function_runs_on_a_reused_daemon_thread_with_the_context():
    variable = ContextVar("variable")
    variable.set("carried")

    def plain(first, *, second):
        return threading.current_thread(), (first, second, variable.get(), current_plugin.get())

    guarded = Budgeted(plain, "plain", None, plugin_id="mine")
    (thread, values), (again, _) = await guarded.call(1, second=2), await guarded.call(1, second=2)
    assert values == (1, 2, "carried", "mine")
    assert thread.daemon and thread is again
    assert current_plugin.get() is None


async def test_an_awaitable_from_a_plain_function_is_awaited():
    assert await Budgeted(lambda: asyncio.sleep(0, "value"), "lambda", None).call() == "value"


async def test_at_the_cap_the_oldest_call_is_cancelled_however_often_the_function_is_wrapped(owner):
    cancelled = []

    async def check(number):
        try:
            return number < 0 or await asyncio.Event().wait()
        except asyncio.CancelledError:
            cancelled.append(number)
            raise

    for number in range(budget.MAX_UNFINISHED + 1):
        with pytest.raises(Expired, match="timed out"):
            await Budgeted(check, "check", 1, owner=owner).call(number)
    assert await Budgeted(check, "check", None, owner=owner).call(-1) is True
    assert cancelled == [0, 1]


async def test_hung_threads_never_lock_a_function_out_and_slow_its_calls_when_many(owner, gate, monkeypatch):
    for name, value in {"MAX_UNFINISHED": 2, "MAX_THREADS": 3, "MAX_STUCK": 5}.items():
        monkeypatch.setattr(budget, name, value)
    started = []
    guarded = Budgeted(lambda hangs: not hangs or started.append(1) or gate.wait(), "f", 60_000, owner=owner)

    async def hang():
        count, call = len(started), asyncio.create_task(guarded.call(True))
        await until(lambda: len(started) > count and owner.expire())
        with pytest.raises(Expired, match="timed out"):
            await call

    for _ in range(6):
        await hang()
    assert await guarded.call(False) is True
    assert await guarded.call(False) is True  # the probe
    with pytest.raises(Expired, match="are stuck"):
        await guarded.call(False)
    gate.set()
    await until(lambda: not guarded.load.stuck)
    assert await guarded.call(False) is True


async def test_many_healthy_calls_wait_for_a_thread_and_all_succeed(owner, gate):
    threads = set()

    def busy():
        threads.add(threading.get_ident())
        return gate.wait()

    guarded = Budgeted(busy, "busy", None, owner=owner)
    calls = asyncio.gather(*(guarded.call() for _ in range(500)))
    await until(lambda: len(threads) == budget.MAX_THREADS and len(owner.calls) == 500)
    await asyncio.sleep(0.02)
    assert len(threads) == budget.MAX_THREADS
    gate.set()
    assert await calls == [True] * 500


async def test_a_call_that_expires_while_waiting_for_a_thread_never_starts(owner, gate):
    started = []
    guarded = Budgeted(lambda: (started.append(1), gate.wait()), "busy", 15_000, owner=owner)
    calls = asyncio.gather(*(guarded.call() for _ in range(100)), return_exceptions=True)
    await until(lambda: len(started) == budget.MAX_THREADS)
    owner.expire()
    assert {type(outcome) for outcome in await calls} == {Expired}
    gate.set()
    await until(lambda: not guarded.load.unfinished)
    assert len(started) == budget.MAX_THREADS


@pytest.mark.parametrize("error", [SystemExit, asyncio.CancelledError, TimeoutError])
@pytest.mark.parametrize("is_async", [True, False])
async def test_an_exit_is_only_that_functions_failure(error, is_async):
    def plain():
        raise error

    async def waiting():
        await asyncio.sleep(0)
        raise error

    with pytest.raises(Exception) as caught:
        await Budgeted(waiting if is_async else plain, "exits", None).call()
    assert caught.type is (TimeoutError if error is TimeoutError else Exited)


async def test_timeouts_and_task_groups_work_inside_a_call():
    caller = asyncio.current_task()

    async def structured():
        assert asyncio.current_task() is not caller
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.001):
                await asyncio.Event().wait()
        async with asyncio.TaskGroup() as group:
            child = group.create_task(asyncio.sleep(0, "done"))
        return child.result()

    assert await Budgeted(structured, "structured", 15_000).call() == "done"
    assert caller.cancelling() == 0


async def test_aiohttp_and_its_timeout_work_inside_a_call():
    async def serve(request):
        if request.path == "/slow":
            await asyncio.Event().wait()
        return web.Response(text="answer")

    async def fetch(url, seconds):
        async with aiohttp.request("GET", url, timeout=aiohttp.ClientTimeout(seconds)) as response:
            return await response.text()

    guarded = Budgeted(fetch, "fetch", 60_000)
    async with RawTestServer(serve) as server:
        assert await guarded.call(server.make_url("/"), 30) == "answer"
        with pytest.raises(TimeoutError) as caught:
            await guarded.call(server.make_url("/slow"), 0.02)
    assert caught.type is not Expired


async def test_blocking_async_function_is_named_while_it_blocks_and_its_late_result_ignored(
    caplog, monkeypatch
):
    monkeypatch.setattr(watchdog, "STUCK_SECONDS", 0.05)
    monkeypatch.setattr(watchdog, "BLOCKING_SECONDS", 0.01)

    async def blocks():
        deadline = time.monotonic() + 20
        while "plugin slow is blocking" not in caplog.text and time.monotonic() < deadline:
            time.sleep(0.02)

    with pytest.raises(Expired):
        await Budgeted(blocks, "plugin slow", 10).call()
    assert "plugin slow is blocking" in caplog.text
    assert "plugin slow blocked" in caplog.text


async def test_on_loop_reaches_the_hosts_loop_from_wherever_a_handler_runs():
    def where():
        return asyncio.get_running_loop(), current_plugin.get()

    async def direct():
        return on_loop(where)

    async def through_executor():
        return await asyncio.to_thread(on_loop, where)

    for handler in (direct, through_executor, lambda: on_loop(where), lambda: asyncio.run(direct())):
        assert await Budgeted(handler, "h", None, plugin_id="p").call() == (asyncio.get_running_loop(), "p")
    with pytest.raises(ZeroDivisionError):
        await Budgeted(lambda: on_loop(divmod, 1, 0), "h", None).call()
    with pytest.raises(RuntimeError, match="to_thread"):
        await asyncio.get_running_loop().run_in_executor(None, on_loop, where)


def test_a_hung_thread_does_not_keep_the_process_alive():
    program = """
import asyncio, time
from replylane.hooks.budget import Budgeted, Expired
try:
    asyncio.run(Budgeted(time.sleep, "hangs", 5).call(600))
except Expired:
    print("expired")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("expired\n", "")
