import asyncio
import time

import uvloop

from replylane.dispatcher.outbox import OutboxItem, Progress
from replylane.dispatcher.withheld import WithheldReplies


def test_several_replies_are_taken_up_after_a_restart_on_the_loop_that_a_host_runs_on():
    async def take_up():
        tried, done = [], asyncio.Event()

        async def attempt(delivery, row):
            tried.append(row.id)
            return True

        withheld = WithheldReplies(attempt, done.set)
        for id in (1, 2):
            withheld.add(None, OutboxItem(id, "chat", "held", time.time(), Progress(), None))
            withheld.hurry()
        await done.wait()
        return tried

    assert uvloop.run(take_up()) == [1, 2]
