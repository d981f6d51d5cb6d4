"""Removes all that is kept about a person, while any number of hosts run.

A running turn would write their words back. So each conversation that they have a part in is paused first: its host
drops the work in hand, as at a restart, and says so. Afterwards it takes up whatever the store still holds.
"""

import asyncio
import time
from typing import NamedTuple

from ....pairing import AuditEntry
from ...runtime.errors import OperatorError
from ...store import Store
from ...store.inbox import CONVERSATION_SCOPE, PAUSE
from ...store.people import is_main, is_shared, plain_id
from ...store.personal import Subject
from ..status import read_hosts
from .catalog import KINDS
from .shared_lines import parts_of
from .waiting import queues_of

PAUSE_SECONDS = 300
"""After this a conversation goes on by itself, in case the command was killed."""
PATIENCE_SECONDS = 45
"""Enough for other hosts to take over from one that has died."""
LOOK_SECONDS = 0.1
BEYOND_REACH = (
    "Messages in the chats themselves, and what the model's provider and any tool have kept.",
    "Backups, logs, and until a restart the last errors that the console shows.",
    "Files in the workspace, and what plugins keep without filing it under a person.",
    "What other people, and the bot in answering them, have said about them.",
)


class Forgotten(NamedTuple):
    removed: dict[str, int]
    """By kind."""
    out_of_reach: list[str]


async def forget(store: Store, subject: Subject, by: str) -> Forgotten:
    paused: set[str] = set()
    until = time.time() + PAUSE_SECONDS
    try:
        # A job, or a turn in a shared session, may begin in another conversation just before the first round ends.
        for is_first in (True, False):
            new = await _queues(store, subject) - paused
            if new or is_first:
                paused |= new
                await _pause(store, new, until)
                for kind in KINDS:
                    subject.removed[kind.name] += await kind.forget(store, subject)
    finally:
        await _resume(store, paused)
    for key in subject.keys:
        await store.pairing.record(AuditEntry(time.time(), "forget", key, by))
    await store.db.rebuild()
    if store.db.keeps_dead_rows:
        subject.out_of_reach.add("PostgreSQL keeps deleted rows in its files until it reuses the space.")
        subject.out_of_reach.add(
            "On other machines, commands' output and sent media go by age, within two days."
        )
    return Forgotten(dict(+subject.removed), [*sorted(subject.out_of_reach), *BEYOND_REACH])


async def _queues(store: Store, subject: Subject) -> set[str]:
    queues = await queues_of(store, subject) | {chat.key for chat in subject.chats}
    for part in await parts_of(store, subject):
        key, chat = part.session.key, part.session.conversation
        if is_main(key):  # any direct chat's turn may be in it
            queues.update(await store.inbox.busy_queues())
        elif is_shared(key):
            queues.add(plain_id(key))  # which follows a chat that has moved
        elif chat:
            queues.add(chat.key)
    return queues


async def _pause(store: Store, queues: set[str], until: float) -> None:
    for queue in sorted(queues):
        store.state.set(CONVERSATION_SCOPE, f"{queue} {PAUSE}", until, PAUSE_SECONDS)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        confirmed = await store.state.items(PAUSE, float)
        waiting = sorted(queue for queue in queues if confirmed.get(queue) != until)
        if not (waiting and await read_hosts(store)):
            return
        if time.monotonic() > deadline:
            raise OperatorError(
                f"a running host has not let go of {waiting[0]}, so they are not forgotten. "
                "Look at `replylane status`, and try again"
            )
        for queue in waiting:
            store.db.signal("wake", queue)
        await asyncio.sleep(LOOK_SECONDS)


async def _resume(store: Store, queues: set[str]) -> None:
    for queue in sorted(queues):
        store.state.delete(CONVERSATION_SCOPE, f"{queue} {PAUSE}")
        store.state.delete(PAUSE, queue)
    for queue in queues.intersection(await store.inbox.busy_queues()):
        await store.db.signal("wake", queue)
