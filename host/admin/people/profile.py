"""One person's page, and all their data for export."""

import asyncio
import time
from typing import NamedTuple

import msgspec

from ...features.schedules.personal import jobs_of
from ...features.schedules.table import Job
from ...store.personal import Subject
from ...store.sessions import Session
from ...store.spending import Total
from ...store.traces import sender_key
from ..finding import Listed
from ..operator import Operator, Waiting
from ..stories import Story, stories
from ..usage import periods
from .catalog import KINDS

MOST_WAITING = 1000


class Profile(NamedTuple):
    accounts: list[Listed]
    identities: list[str]
    usage: dict[str, Total]
    """By the period's title."""
    stories: list[Story]
    sessions: list[Session]
    jobs: list[Job]
    waiting: list[Waiting]
    kept: dict[str, list[str]]
    """Notes and the like, a line each, by kind."""


async def profile_of(operator: Operator, subject: Subject, limit: int) -> Profile:
    """With their latest traces and sessions."""
    store, people = operator.store, operator.people
    accounts, traces, sessions, jobs, waiting = await asyncio.gather(
        people.listed(subject.contacts),
        store.traces.of(subject.contacts, limit),
        people.sessions_of(subject.contacts, limit),
        jobs_of(store, subject),
        operator.outbox(MOST_WAITING),
    )
    usage = {
        period.title: await store.spending.of_senders(period.name, subject.identities)
        for period in periods(operator.config.settings.timezone)
    }
    kept = {
        kind.name: [kind.line(each) for each in await kind.export(store, subject)]
        for kind in KINDS
        if kind.line
    }
    chats = {chat.key for chat in subject.chats}
    own = [
        each
        for each in waiting
        if each.conversation in chats or sender_key(each.conversation, each.sender or "") in subject.keys
    ]
    return Profile(
        accounts, subject.identities, usage, await stories(store, traces), sessions, jobs, own, kept
    )


async def export(operator: Operator, subject: Subject) -> bytes:
    """As one JSON document."""
    accounts = await operator.people.listed(subject.contacts)
    data: dict[str, object] = {
        "exported": time.time(),
        "standing": {each.contact.key: each.standing for each in accounts},
    }
    for kind in KINDS:
        data[kind.name] = await kind.export(operator.store, subject)
    return await asyncio.to_thread(lambda: msgspec.json.format(msgspec.json.encode(data)))
