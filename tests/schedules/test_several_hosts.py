import asyncio
import contextlib
import time
from collections import Counter

import pytest

from replylane.host import Host
from replylane.host.features.schedules.manager import JobManager
from replylane.host.testing import OWNER, Answer, Bot, call, until


@pytest.fixture
async def kit(tmp_path, postgres):
    async with Bot(tmp_path, "telegram", store_url=postgres.new_store()) as bot:
        yield bot


@contextlib.asynccontextmanager
async def three_hosts(kit, **config):
    async with contextlib.AsyncExitStack() as stack:
        hosts = [await stack.enter_async_context(Host(kit.config(**config))) for _ in range(3)]
        await until(lambda: all(host.cluster.hosts == 3 for host in hosts))
        yield hosts


async def test_each_due_job_runs_on_one_host(kit):
    people = range(100, 130)
    async with three_hosts(kit) as hosts:
        timetable = JobManager(hosts[0].store, hosts[0].config)
        await asyncio.gather(*(timetable.add(f"for {id}", at="in 1s", creator=str(id)) for id in people))
        await until(lambda: all(kit.chat.shown(id) for id in people))
        while await hosts[0].store.inbox.counts():
            await asyncio.sleep(0.01)
        assert await timetable.jobs() == []

    assert Counter(request.prompt.split()[-1] for request in kit.model.requests) == Counter(map(str, people))


async def test_hosts_share_one_heartbeat(kit):
    kit.model.respond = lambda request: "HEARTBEAT_OK"
    began = time.time()
    async with three_hosts(kit, heartbeat={"every_minutes": 0.2 / 60}):
        await kit.model.request(6)
    assert len(kit.model.requests) <= (time.time() - began) / 0.2 + 1


async def test_stop_reaches_children_on_other_hosts(kit):
    def respond(request):
        if request.prompt.endswith("dig"):
            return Answer("late", hold=asyncio.Event(), hold_after=0)
        spawns = [call("spawn_agent", task=f"{number}: dig") for number in range(5)]
        return "Under way." if request.tool_results else Answer(tool_calls=spawns)

    def hosts_with_children():
        return [host for host in hosts if any("subagent" in name for name in host.conversations.active)]

    kit.model.respond = respond
    async with three_hosts(kit) as hosts:
        kit.chat.say(OWNER, "go")
        await kit.model.request(7)
        await kit.chat.wait_for(OWNER, "Under way.")
        assert len(hosts_with_children()) > 1
        kit.chat.say(OWNER, "/stop")
        await kit.chat.wait_for(OWNER, "Stopped.")
        await until(lambda: not hosts_with_children())

    assert len(kit.model.requests) == 7
