"""Puts due jobs into the inbox. Waiting jobs are rows in the store, and cost no memory and no timer."""

import asyncio
import contextlib
import logging
import time

from ....dispatcher.secrets import Secrets
from ....hooks.messages import Conversation, Sender
from ...config import ConfigSource
from ...inbound.accounts.routes import Routes
from ...inbound.background import background_item
from ...inbound.conversations import Conversations
from ...store import Store
from ...store.inbox import BackgroundTurn
from .events import JobEvents
from .job_run import back_off
from .table import Job, JobTable
from .timing import shown

log = logging.getLogger("replylane.schedules")

LOOK_SECONDS = 5  # in case a signal was missed, the clock was set, or the machine was suspended
FIND_CHAT_SECONDS = 10
BATCH = 100
MAX_RUNNING = 1000
LATE_SECONDS = 120
FRAME = (
    "[The job {id}, scheduled earlier, is due. It is now {now}.{late} Carry it out now. "
    "Your answer is sent to the chat; answer NO_REPLY to send nothing.]\n\n{prompt}"
)


class Scheduler:
    def __init__(
        self,
        store: Store,
        secrets: Secrets,
        config: ConfigSource,
        routes: Routes,
        conversations: Conversations,
        job_events: JobEvents,
    ) -> None:
        self._store = store
        self._secrets = secrets
        self._config = config
        self._routes = routes
        self._conversations = conversations
        self._events = job_events
        self._table = JobTable(store.db)
        self._woken = asyncio.Event()

    def wake(self) -> None:
        self._woken.set()

    async def run(self) -> None:
        while True:
            self._woken.clear()
            try:
                wait = await self._start_due()
            except Exception:  # one faulty job must not end the watch for all
                log.exception("a due job was not started")
                wait = LOOK_SECONDS
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(wait, LOOK_SECONDS)):
                    await self._woken.wait()

    async def _start_due(self) -> float:
        """Gives the seconds until there may be more."""
        (soonest, running), now = await self._table.outlook(), time.time()
        if soonest is None or running >= MAX_RUNNING:
            return LOOK_SECONDS
        if soonest <= now:
            due = await self._table.due(now, min(BATCH, MAX_RUNNING - running))
            await asyncio.gather(*map(self._start, due))
        return soonest - now

    async def _start(self, job: Job) -> None:
        try:
            to = job.conversation = await self._chat_of(job)
        except Exception as error:
            cause = self._secrets.mask(str(error) or type(error).__name__)
            back_off(job, f"its chat was not found: {cause}", None)
            [was_saved] = await self._table.save(job)
            if was_saved:
                self._events.tell_moved(job)
            return
        home = self._routes.home(to)
        agent_id = self._routes.agent_for(self._config(), to, is_group=job.chat_type != "direct")
        own_session = f"agent:{agent_id}:cron:{job.id}" if job.session == "fresh" else None
        item = background_item(
            self._store.ids.next(),
            home.key,
            BackgroundTurn(
                "cron",
                job.id,
                agent_id,
                own_session,
                job.tools,
                has_outside_text=job.has_outside_text,
                addresses=job.addresses,
            ),
            _prompt(job),
            run=str(job.version),
            to=to,
            sender=Sender(job.creator.sender_id),
            chat_type=job.chat_type,
        )
        job.run_id = item.id
        with self._store.db.atomic():  # if another write came first, `JobRun.begin` drops the item
            self._table.save(job)
            written = self._conversations.enqueue(item)
        await written

    async def _chat_of(self, job: Job) -> Conversation:
        """Raises if its account is gone."""
        if to := job.conversation:
            self._routes.of(to)
            return to
        async with asyncio.timeout(FIND_CHAT_SECONDS):
            return await self._routes.direct_chat(job.creator)


def _prompt(job: Job) -> str:
    now, due, zone = time.time(), job.due or 0, job.timezone
    late = f" It is late: it was due on {shown(due, zone)}." if now - due > LATE_SECONDS else ""
    return FRAME.format(id=job.id, now=shown(now, zone), late=late, prompt=job.prompt)
