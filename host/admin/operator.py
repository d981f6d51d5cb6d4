"""What an operator does to the store, the same from a command and from the console."""

import contextlib
import json
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Generator, Iterable
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from ...dispatcher.outbox import OutboundMessage, OutboxItem
from ...dispatcher.secrets import Secrets
from ...hooks.messages import Conversation, ReplyPayload
from ...hooks.models import ChatMessage
from ...pairing import AuditEntry, PairingService
from ..config import Config
from ..inbound.accounts.moves import MovedChats
from ..runtime.errors import OperatorError
from ..store import Store, database_for
from ..store.inbox import InboxItem
from ..store.permissions import Permission, PermissionTable
from ..store.recent import RecentTable
from ..store.sessions import Session
from ..store.sqlite import Sqlite
from ..store.tracer import MessageTrace, Tracer
from ..store.values import time_of, to_json
from .finding import People
from .group_decisions import GroupDecisions

OPERATOR = "operator"
"""The trace step that records a retry or a drop."""
EXPORT_PAGE = 1000


class Waiting(NamedTuple):
    """A reply that has not gone out, or a message that was set aside."""

    id: int
    what: Literal["reply", "message"]
    state: str
    conversation: str
    since: float
    reason: str
    text: str
    trace_id: int | None
    owes: tuple[str, ...] = ()
    """The stages and guards that it has yet to pass."""
    sender: str | None = None
    """The id of the person who wrote it, or whom it answers."""

    def listed(self) -> dict[str, object]:
        """Ids are strings, because JavaScript would round them."""
        return {**self._asdict(), "id": str(self.id), "trace_id": self.trace_id and str(self.trace_id)}


def _of_reply(row: OutboxItem) -> Waiting:
    return Waiting(
        row.id,
        "reply",
        row.state,
        row.message.to.key,
        row.since,
        row.progress.reason or "",
        row.message.payload.text or "",
        row.message.origin.trace_id,
        row.message.owes if row.message.chunks is None else (),
        row.message.origin.sender_id,
    )


def _masked(message: ChatMessage, mask: Callable[[str], str]) -> ChatMessage:
    calls = tuple(replace(call, arguments=mask(call.arguments)) for call in message.tool_calls)
    return replace(message, content=mask(message.content), tool_calls=calls)


def missing_store(config: Config) -> Path | None:
    """The SQLite file that opening the store would create."""
    if isinstance(db := database_for(config), Sqlite):
        with contextlib.suppress(OSError):  # opening it will say what is wrong
            return None if db.path.exists() else db.path


@contextlib.contextmanager
def creating_no_store(config: Config) -> Generator[Config]:
    """For reading. Where there is no store yet, an empty one in a temporary folder stands in."""
    if missing_store(config):
        with tempfile.TemporaryDirectory() as folder:
            yield config.with_store_in(Path(folder, "empty.db"))
    else:
        yield config


class Operator:
    def __init__(self, config: Callable[[], Config], store: Store) -> None:
        self.store = store
        self.pairing = PairingService(store.pairing, lambda: config().access, self._tell)
        self.groups = GroupDecisions(config, store)
        self._config = config

    @property
    def config(self) -> Config:
        return self._config()

    @property
    def people(self) -> People:
        return People(self.store, self.config)

    async def outbox(self, limit: int) -> list[Waiting]:
        """What is held comes first, then what is still being tried."""
        messages = [self._of_message(item) for item in await self.store.inbox.held(limit)]
        replies = [
            _of_reply(row)
            for state in ("held", "queued")
            for row in await self.store.outbox.rows(state, limit)
        ]
        return (messages + replies)[:limit]

    async def waiting(self, id: int) -> Waiting | None:
        if row := await self.store.outbox.row(id):
            return _of_reply(row)
        item = await self.store.inbox.held_item(id)
        return self._of_message(item) if item else None

    async def retry(self, id: int, *, forgive_missing: bool = False, by: str = "an operator") -> None:
        """A withheld reply goes through the stages again. It arrives late, out of order."""
        held = await self.waiting(id)
        queue = await self.store.outbox.release(id, forgive_missing=forgive_missing)
        queue = queue or await self.store.inbox.release(id)
        if held is None or queue is None:
            raise OperatorError(f"nothing is held under the id {id}")
        waiver = ", without the checks that are gone" if forgive_missing else ""
        self._note(held, f"retried: by {by}{waiver}")
        await self.store.db.signal("wake", queue)

    async def drop(self, id: int, *, by: str = "an operator") -> None:
        held = await self.waiting(id)
        if held is None or not (await self.store.outbox.drop(id) or await self.store.inbox.drop(id)):
            raise OperatorError(f"nothing is held under the id {id}")
        self._note(held, f"dropped: by {by}")
        subject = f"{held.what} {id} in {held.conversation}"
        await self.store.pairing.record(AuditEntry(time.time(), "drop", subject, by))
        self.store.db.scrub_soon()

    async def export(
        self, sessions: Iterable[Session], mask: Callable[[str], str] = str
    ) -> AsyncIterator[str]:
        """Each message as a line of JSON, many lines at a time."""
        for session in sessions:
            for start in range(0, session.message_count, EXPORT_PAGE):
                entries = await self.store.sessions.entries(session.id, start, EXPORT_PAGE)
                lines = (
                    {"session": session.id, "seq": seq, "at": at}
                    | msgspec.to_builtins(_masked(message, mask))
                    for seq, at, message in entries
                )
                yield "".join(f"{json.dumps(line)}\n" for line in lines)

    async def permissions(self) -> list[Permission]:
        return await PermissionTable(self.store.db).all()

    async def revoke_permissions(self, id_or_identity: str) -> list[Permission]:
        found = [each for each in await self.permissions() if id_or_identity in (each.id, each.identity)]
        if not found:
            raise OperatorError(f"no permission has the id or person {id_or_identity}")
        for each in found:
            await PermissionTable(self.store.db).revoke(each)
        return found

    async def sessions(self, id_or_key: str) -> list[Session]:
        if not (found := await self.store.sessions.find(id_or_key)):
            raise OperatorError(f"there is no session with the id or key {id_or_key}")
        return found

    async def delete_sessions(self, id_or_key: str) -> int:
        """A key deletes every session that had it."""
        sessions = await self.sessions(id_or_key)
        for session in sessions:
            session.summary = None
            self.store.sessions.delete(session)
            if session.is_current and session.conversation:
                await self._forget_recent(session.conversation)
            await self.store.db.signal("deleted", to_json(session))
        await self.store.db.rebuild()
        return len(sessions)

    async def _forget_recent(self, chat: Conversation) -> None:
        """Its group's talk, and what jobs and plugins said there since its last turn."""
        moves = MovedChats(f"{chat.channel}:{chat.account_id}", self.store)
        await moves.load()
        await RecentTable(self.store.db).clear(moves.home(chat).key)

    def _of_message(self, item: InboxItem) -> Waiting:
        message = item.message
        return Waiting(
            item.id,
            "message",
            "held",
            message.conversation.key,
            time_of(item.id),
            item.held_because or self._likely_reason(message.conversation),
            message.text,
            item.id,
            sender=message.sender.id,
        )

    def _note(self, held: Waiting, outcome: str) -> None:
        tracer = Tracer(self.store, Secrets(), self._config)
        MessageTrace(tracer, held.trace_id or held.id, held.conversation, held.sender or "").note(
            OPERATOR, "", outcome
        )
        tracer.flush()

    def _likely_reason(self, chat: Conversation) -> str:
        """Release 0.1.0 stored none, and held a message for only these two."""
        is_configured = (chat.channel, chat.account_id) in self.config.accounts
        return (
            "it was running at each of three crashes" if is_configured else "its account is not in the config"
        )

    async def _tell(self, to: Conversation, text: str) -> None:
        """A running host sends it at once, through its stages. Otherwise the next one to start does."""
        self.store.outbox.save(self.store.outbox.new_item(to.key, OutboundMessage(to, ReplyPayload(text))))
        await self.store.db.signal("wake", to.key)
