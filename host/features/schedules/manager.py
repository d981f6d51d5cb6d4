"""What is done to jobs, the same from the command, the console and the tool. It needs no running host."""

import asyncio
import secrets
import sys
import time
from datetime import datetime

from ....hooks.messages import Conversation, InboundMessage, Sender
from ....hooks.pairing import Person
from ....pairing import judge, owners_in
from ...config import Config
from ...inbound.accounts.groups import Groups
from ...runtime.errors import about
from ...store import Store
from ...store.database import Written
from . import timing
from .alerts import cause_of
from .table import Job, JobTable, Kind, SessionChoice
from .timing import ScheduleError

SIGNAL = "cron"
MAX_PROMPT = 4000
MAX_NAME = 60
MAX_WHEN = 200


class JobManager:
    """Its methods raise `ScheduleError`. Running hosts hear of each change."""

    def __init__(self, store: Store, config: Config) -> None:
        self._store = store
        self._config = config
        self._table = JobTable(store.db)

    async def jobs(self, limit: int = sys.maxsize) -> list[Job]:
        """The soonest first."""
        return await self._table.soonest(limit)

    async def add(
        self,
        prompt: str,
        *,
        at: str | None = None,
        every: str | None = None,
        cron: str | None = None,
        timezone: str | None = None,
        name: str | None = None,
        session: SessionChoice | None = None,
        creator: str | None = None,
        group: str | None = None,
        thread: str | None = None,
    ) -> Job:
        """The operator's job. It has the rights of `creator`, by default the first owner, if all are on one account.

        It answers in `group`, or else in the creator's direct chat.
        """
        with about("creator"):
            person = await self._person(creator)
        if thread and not group:
            with about("group"):
                raise ScheduleError("a thread needs its group")
        job = await asyncio.to_thread(
            self.draft, person, prompt, {"at": at, "every": every, "cron": cron}, timezone, name, session
        )
        if group:
            job.answer_in(group, thread or None)
        with about("group" if group else "creator"):
            await self._check_access(job)
        await self.put(job)
        return job

    async def put(self, job: Job) -> None:
        """Store the operator's `draft`. Its creator's access is judged at each run."""
        await self._changed("added", job.id, self._table.add(job, sys.maxsize))

    async def add_for_sender(self, job: Job, *, is_owner: bool) -> None:
        """Store a `draft` that was asked for in a chat, within the limits on senders."""
        limits = self._config.settings.cron
        cap, gap = limits.jobs_per_sender, limits.min_interval_seconds
        if not is_owner:
            cap, gap = min(cap, limits.jobs_per_member), max(gap, limits.member_interval_seconds)
        if job.kind != "at" and timing.least_gap(job) < gap:
            raise ScheduleError(f"runs must be at least {gap:g} seconds apart")
        if not await self._changed("added", job.id, self._table.add(job, cap)):
            raise ScheduleError(f"this person may have {cap} jobs; remove one first")

    async def restore(self, job: Job, *, is_owner: bool) -> None:
        """Bring back a job that its creator removed."""
        job.run_id, job.is_trial = None, False
        job.due = _first_due(job)
        await self.add_for_sender(job, is_owner=is_owner)

    async def run(self, id: str) -> Job:
        """Make a job due now. It keeps its schedule, a one-time job too. A disabled one is enabled again."""
        job = await self._get(id)
        if job.state == "running":
            raise ScheduleError(f"the job {id} is running already; try again when it has ended")
        if not self._config.settings.cron.enabled:
            raise ScheduleError("no job runs while cron.enabled is false")
        if job.is_paused:
            raise ScheduleError(f"the job {id} is paused; resume it first")
        action = "updated" if job.disabled_because else "scheduled"
        _enable(job, now := time.time())
        job.is_trial = job.kind == "at" and timing.only_run(job) > now
        return await self._save(action, job)

    async def pause(self, id: str) -> Job:
        """A run that has begun goes on to its end."""
        job = await self._get(id)
        job.is_paused, job.disabled_because = True, None
        return await self._save("updated", job)

    async def resume(self, id: str) -> Job:
        """Of a paused or disabled job. It passes over what it missed, but a one-time job then runs late."""
        job = await self._get(id)
        if not (job.is_paused or job.disabled_because):
            return job
        job.is_paused = False
        if job.state != "running":
            _enable(job, _first_due(job))
        return await self._save("updated", job)

    async def edit(
        self,
        id: str,
        *,
        prompt: str | None = None,
        at: str | None = None,
        every: str | None = None,
        cron: str | None = None,
        timezone: str | None = None,
        name: str | None = None,
        session: SessionChoice | None = None,
    ) -> Job:
        """The operator's change. What is left out stays. A disabled job is enabled again, and a paused one is not."""
        job = await self._get(id)
        if prompt is not None and prompt.strip() != job.prompt:
            was_named_by_prompt = job.name == _name_from(job.prompt[:MAX_NAME])
            job.prompt, job.has_outside_text = _checked("the prompt", prompt, MAX_PROMPT), False
            job.name = _name_from(job.prompt[:MAX_NAME]) if was_named_by_prompt else job.name
        job.name = _name_from(name) if name else job.name
        job.session = session or job.session
        times: dict[Kind, str | None] = {"at": at, "every": every, "cron": cron}
        present: dict[Kind, str | None] = {job.kind: job.when}
        times = {kind: text for kind, text in times.items() if text} or present
        if times != present or (timezone or job.timezone) != job.timezone:
            new = await asyncio.to_thread(
                self.draft, job.creator, job.prompt, times, timezone or job.timezone, None, None
            )
            if not timing.keeps_next_run(job, new):
                job.created = new.created
                job.is_trial = job.state == "running" and new.kind == "at"  # so that the run's end keeps it
                if job.state != "running":
                    job.due = new.due
            job.kind, job.when, job.timezone = new.kind, new.when, new.timezone
        if job.disabled_because:
            _enable(job, _first_due(job))
        return await self._save("updated", job)

    async def remove(self, id: str) -> None:
        """A run that has begun goes on to its end."""
        await self._changed("removed", id, self._table.delete((await self._get(id)).id))

    def draft(
        self,
        creator: Person,
        prompt: str,
        times: dict[Kind, str | None],
        timezone: str | None,
        name: str | None,
        session: SessionChoice | None,
    ) -> Job:
        """A checked job for the creator's direct chat, not yet stored.

        A running host calls it on a thread, since the first time in words takes 0.2 s to read.
        """
        given: list[tuple[Kind, str]] = [(k, " ".join(text.split())) for k, text in times.items() if text]
        if len(given) != 1:
            raise ScheduleError("give exactly one of at, every and cron")
        [(kind, when)], now = given, time.time()
        with about("when"):
            when = _checked(kind, timing.plain_interval(when) if kind == "every" else when, MAX_WHEN)
        prompt = _checked("the prompt", prompt, MAX_PROMPT)
        with about("timezone"):
            zone = timing.zone_named(timezone or self._config.settings.timezone)
        job = Job(
            id=secrets.token_hex(5),
            name=_name_from(name or prompt[:MAX_NAME]),
            prompt=prompt,
            kind=kind,
            when=when,
            timezone=zone.key,
            session=session or ("main" if kind == "at" else "fresh"),
            creator=creator,
            conversation=None,
            chat_type="direct",
            tools=None,
            created=now,
            due=None,
        )
        with about("when"):
            if kind == "at":
                job.due = timing.moment_of(when, zone, now)
                job.when = datetime.fromtimestamp(job.due, zone).isoformat(timespec="seconds")
            elif (due := timing.next_run(job, now)) is None:
                raise ScheduleError(f"{when!r} names no day that will ever come")
            else:
                job.due = due
        return job

    async def _changed(self, action: str, id: str, written: Written) -> bool:
        if has_changed := bool((await written)[0]):
            self._store.alerts.close(cause_of(id))  # no change here leaves a job disabled
            await self._store.db.signal(SIGNAL, f"{action} {id}")
        return has_changed

    async def _save(self, action: str, job: Job) -> Job:
        if not await self._changed(action, job.id, self._table.save(job)):
            raise ScheduleError(f"the job {job.id} has just changed; try again")
        return job

    async def _get(self, id: str) -> Job:
        if not (job := id.isalnum() and await self._table.get(id)):
            raise ScheduleError(f"there is no job {id[:40]!r}")
        return job

    async def _person(self, key: str | None) -> Person:
        """From `channel:account:id`, or from its end where that is enough."""
        accounts = self._config.access
        if not key:
            owners = owners_in(accounts, await self._store.pairing.members())
            if not owners:
                raise ScheduleError("the bot has no owner yet, so say whom the job is for")
            if len({(each.channel, each.account_id) for each in owners}) > 1:
                choices = " or ".join(each.key for each in owners)
                raise ScheduleError(
                    f"several accounts have owners, so say which one the job is for: {choices}"
                )
            return owners[0]
        *place, id = _checked("the person", key, MAX_WHEN).split(":", 2)
        matches = [account for account in accounts if list(account[: len(place)]) == place]
        if len(matches) != 1 or not id:
            known = ", ".join(":".join(account) for account in accounts) or "none"
            raise ScheduleError(f"write the person as channel:account:id; the accounts are: {known}")
        people = await self._store.people.identify(Person(*matches[0], id))
        if not people:
            raise ScheduleError(f"no person who has written is known as {id}: use their id")
        if len(people) > 1:
            raise ScheduleError(f"say which person: {' or '.join(each.key for each in people)}")
        return people[0]

    async def _check_access(self, job: Job) -> None:
        person = job.creator
        to = job.conversation or Conversation(person.channel, person.account_id, person.sender_id)
        account = self._config.accounts[person.channel, person.account_id]
        groups = await Groups.stored(account, self._store)
        rule = groups.rule(to)
        roles = (*(rule.roles if rule else ()), *groups.listed_roles())  # they are judged at each run
        sender = Sender(person.sender_id, role_ids=roles)
        message = InboundMessage(to, sender, "", "", chat_type=job.chat_type)
        standing = (await self._store.pairing.standings([person])).get(person)
        if not (verdict := judge(account.settings, message, standing, rule)).allowed:
            raise ScheduleError(f"{person.key} cannot talk to the bot there: {verdict.reason}")


def _enable(job: Job, due: float | None) -> None:
    job.due, job.disabled_because = due, None
    job.failures = job.undelivered = 0
    job.is_trial = False


def _first_due(job: Job) -> float | None:
    return timing.only_run(job) if job.kind == "at" else timing.next_run(job, time.time())


def _name_from(text: str) -> str:
    return _checked("the name", " ".join(text.split()), MAX_NAME)


def _checked(what: str, text: str, limit: int) -> str:
    with about({"the prompt": "prompt", "the name": "name"}.get(what, "")):
        if not 0 < len(text := text.strip()) <= limit:
            raise ScheduleError(f"{what} must have 1 to {limit} characters")
        if "\0" in text or text.encode(errors="replace").decode() != text:
            raise ScheduleError(f"{what} is not valid text")
    return text
