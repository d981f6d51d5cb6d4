"""Everything that must survive a restart, in SQLite or PostgreSQL."""

from importlib.util import find_spec
from pathlib import Path
from typing import Self

from ...dispatcher.secrets import Secrets
from ..config import Config
from .alerts import AlertTable
from .attachments import AttachmentTables
from .cursors import CursorTable
from .database import Database, StoreError
from .inbox import InboxTable
from .languages import LanguageTable
from .outbox import OutboxTable
from .pairing import PairingTables
from .people import UNLISTED, Directory
from .sessions import SessionTables
from .spending import SpendingTable
from .sqlite import Sqlite
from .state import StateTable
from .traces import TraceTable
from .usage import UsageTable
from .values import Ids

__all__ = ["Store", "StoreError", "database_for", "default_file"]


def default_file(config: Config) -> Path:
    return config.state_dir / "replylane.db"


def database_for(config: Config) -> Database:
    url = config.settings.store.url.get_secret_value() if config.settings.store.url else None
    if url is None:
        return Sqlite(default_file(config))
    if url.startswith("sqlite:///"):
        return Sqlite(config.path(url.removeprefix("sqlite:///")))
    if not url.startswith(("postgresql://", "postgres://")):
        raise StoreError(f"{config.source}: store.url: must start with postgresql:// or sqlite:///")
    if find_spec("psycopg") is None:
        raise StoreError(
            "PostgreSQL needs the `postgres` extra. In the checkout, run: pip install '.[postgres]'"
        )
    from .postgres import Postgres

    return Postgres(url)


class Store:
    def __init__(self, db: Database, secrets: Secrets | None = None) -> None:
        secrets = secrets or Secrets()
        self.db = db
        self.ids = Ids()
        self.state = StateTable(db)
        self.languages = LanguageTable(self.state)
        self.inbox = InboxTable(db, self.ids)
        self.cursors = CursorTable(db)
        self.outbox = OutboxTable(db, self.ids, self.state, secrets)
        self.pairing = PairingTables(db, self.ids)
        self.people = Directory(db)
        self.sessions = SessionTables(db)
        self.attachments = AttachmentTables(db, self.ids)
        self.usage = UsageTable(db, self.ids.salt)
        self.spending = SpendingTable(db)
        self.alerts = AlertTable(db, secrets)
        self.traces = TraceTable(db)

    async def __aenter__(self) -> Self:
        await self.db.open()
        try:
            if await self.state.get(*UNLISTED):
                from .earlier_people import EarlierPeople

                await EarlierPeople(self.db).list_all()
                await self.state.delete(*UNLISTED)
        except BaseException:
            await self.db.close()
            raise
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.db.close()
