import random

import pytest
from agent_kit import gone_from_disk, on

from replylane.hooks import ChatMessage, Conversation, InboundMessage, Sender, replace
from replylane.host.store.inbox import InboxItem


@pytest.mark.sqlite_only
async def test_no_copy_is_left_when_rows_have_moved_between_pages(bot):
    await bot.start(on("before_agent_run", lambda event: None))
    inbox, chance = bot.host.store.inbox, random.Random(1)
    to = Conversation("nowhere", "default", "5")
    for lap in range(8):
        jobs = []
        for n in range(lap * 150, lap * 150 + 150):
            text = "SECRET " * chance.randrange(30, 130)
            jobs.append(InboxItem(n, "q", InboundMessage(to, Sender("5"), "1", str(n), text)))
            inbox.add(jobs[-1])
        for job in chance.sample(jobs, 150):
            job.message = replace(job.message, text="SECRET " * chance.randrange(30, 130))
            inbox.rewrite(job)
            inbox.add_step(job, 0, ChatMessage("user", job.message.text))
        await [inbox.finish(job) for job in chance.sample(jobs, 150)][-1]
        bot.host.store.db.scrub_soon()
        assert await gone_from_disk(bot, "SECRET")
