"""What an operator does to the store, the same from a command and from the console."""

import contextlib
import tempfile
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ...dispatcher.outbox import OutboundMessage
from ...hooks.messages import Conversation, ReplyPayload
from ...pairing import PairingService
from ..config import Config
from ..inbound.accounts.moves import MovedChats
from ..runtime.errors import OperatorError
from ..store import Store, database_for
from ..store.permissions import Permission, PermissionTable
from ..store.personal import PersonalState
from ..store.recent import RecentTable
from ..store.sessions import Session
from ..store.sqlite import Sqlite
from ..store.values import time_of, to_json
from .finding import People
from .group_decisions import GroupDecisions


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
        messages = [
            Waiting(
                item.id,
                "message",
                "held",
                item.message.conversation.key,
                time_of(item.id),
                item.held_because or self._likely_reason(item.message.conversation),
                item.message.text,
                item.id,
                sender=item.message.sender.id,
            )
            for item in await self.store.inbox.held(limit)
        ]
        replies = [
            Waiting(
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
            for state in ("held", "queued")
            for row in await self.store.outbox.rows(state, limit)
        ]
        return (messages + replies)[:limit]

    async def retry(self, id: int, *, forgive_missing: bool = False) -> None:
        """A withheld reply goes through the stages again. It arrives late, out of order."""
        queue = await self.store.outbox.release(id, forgive_missing=forgive_missing)
        queue = queue or await self.store.inbox.release(id)
        if queue is None:
            raise OperatorError(f"nothing is held under the id {id}")
        await self.store.db.signal("wake", queue)

    async def drop(self, id: int) -> None:
        if not (await self.store.outbox.drop(id) or await self.store.inbox.drop(id)):
            raise OperatorError(f"nothing is held under the id {id}")
        self.store.db.scrub_soon()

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

    async def plugin_state(self, who: str) -> dict[str, dict[str, dict[str, Any]]]:
        """What all plugins keep about a person, loaded or not: by identity, plugin and key."""
        return await PersonalState(self.store.db).export(self._identities(who))

    async def forget_plugin_state(self, who: str) -> int:
        count = await PersonalState(self.store.db).forget(self._identities(who))
        await self.store.db.rebuild()
        return count

    def _identities(self, who: str) -> list[str]:
        """Values from before their accounts were linked stand under each account's own identity."""
        links = self.config.settings.session.identity_links
        return next(([name, *peers] for name, peers in links.items() if who in (name, *peers)), [who])

    async def _forget_recent(self, chat: Conversation) -> None:
        """Its group's talk, and what jobs and plugins said there since its last turn."""
        moves = MovedChats(f"{chat.channel}:{chat.account_id}", self.store)
        await moves.load()
        await RecentTable(self.store.db).clear(moves.home(chat).key)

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
