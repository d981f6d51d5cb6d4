"""One ordered queue of statements in front of either database, committed in groups.

Queries are written once, with `$1` parameters. A request is a fixed list of statements, never a dialogue,
so that many can share a transaction and a failed commit can simply be tried again.
"""

import asyncio
import contextlib
import contextvars
import logging
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Sequence
from importlib import resources
from typing import Any

from .values import to_json

log = logging.getLogger("replylane.store")

ANSWERS_AT_ONCE = 20
STATEMENTS_A_COMMIT = 1000
"""Past this, further requests wait for the next commit, so that none holds its locks for long."""
GATHERING_ROUNDS = 8
ENOUGH_REQUESTS = 300
STALL_SECONDS = 0.5

Statement = tuple[str, tuple[Any, ...]]
Rows = Sequence[Sequence[Any]]
Written = asyncio.Future[list[Rows]]
_Request = tuple[Sequence[Statement], Written, bool]
"""The last part says whether its writes must be synced."""


class StoreError(Exception):
    """The store cannot be used. The message names the cause."""


class StoreInUse(StoreError):
    def __init__(self, path: object) -> None:
        self.cause = f"another replylane host is running on {path}"
        super().__init__(
            f"{self.cause}. Stop it, give this one its own state_dir, or use PostgreSQL to run several."
        )


class StoreUnavailable(StoreError):
    """Nothing was committed, and a later try may work: a full disk, a lock, a lost connection."""


def migrations_after(version: int) -> list[tuple[int, str]]:
    folder = resources.files(__package__ or "") / "migrations"
    scripts = sorted((int(file.name.split("_")[0]), file) for file in folder.iterdir())
    if version > (latest := scripts[-1][0]):
        raise StoreError(
            f"the store has schema version {version}, and this replylane knows only {latest}: upgrade replylane"
        )
    return [(number, file.read_text("utf-8")) for number, file in scripts if number > version]


def writes(statements: Sequence[Statement]) -> bool:
    return not all(sql.startswith("SELECT") for sql, _ in statements)


class Database(ABC):
    """Requests take effect in the order in which they are made, whether or not they are awaited."""

    keeps_dead_rows = False
    """Whether deleted rows stay in its files even after `rebuild`."""

    def __init__(self) -> None:
        self.patience = 5.0
        """Seconds for which an unavailable store is tried again. A host waits for ever."""
        self.trouble: str | None = None
        """Why requests are waiting, if they are."""
        self.may_redact = False
        """Whether a hook may yet keep a message's text out of the store."""
        self._has_unsynced = False
        """Whether a power cut could take back something that is committed."""
        self._must_sync = True
        self._groups: deque[list[_Request]] = deque()
        self._open_group: list[_Request] | None = None
        self._pump: asyncio.Task[None] | None = None
        self._committing_since: float | None = None
        self._stalled = 0.0

    @property
    def stalled_seconds(self) -> float:
        """The sum of all long waits for a commit, the present one included."""
        waited = time.monotonic() - self._committing_since if self._committing_since else 0
        return self._stalled + (waited if waited > STALL_SECONDS else 0)

    @abstractmethod
    async def open(self) -> None:
        """Connect, and bring the schema up to date."""

    @abstractmethod
    def signal(self, topic: str, body: str = "") -> Written:
        """Hint to running hosts that something changed. A host that starts later finds out by itself."""

    @abstractmethod
    async def listen(self, on_signal: Callable[[str, str], None]) -> None:
        """Pass on signals until cancelled."""

    @abstractmethod
    async def _execute(self, statements: list[Statement], must_sync: bool) -> list[Rows]:
        """Run the statements as one transaction. A sync covers all earlier commits too."""

    @abstractmethod
    async def _disconnect(self) -> None: ...

    @abstractmethod
    def claim_for_host(self) -> contextlib.AbstractContextManager[object]:
        """Held while a host runs. Raises `StoreError` if this store cannot take another."""

    def erasable(self, value: object) -> str:
        """JSON for a short-lived row, of which `scrub_soon` must leave nothing once it is deleted."""
        return to_json(value)

    def scrub_soon(self) -> None:
        """Remove what deleted rows left behind in the database's files, where we can."""

    async def rebuild(self) -> None:
        """The same for any row, at the cost of writing the whole store anew."""

    def run(self, *statements: Statement) -> Written:
        """Queue statements that commit together. The future gives the rows of each, once they are committed."""
        loop = asyncio.get_running_loop()
        request = (statements, loop.create_future(), self._must_sync)
        if self._open_group is not None:
            self._open_group.append(request)
        else:
            self._groups.append([request])
        if self._pump is None:
            self._pump = loop.create_task(self._drain(), context=contextvars.Context())
        return request[1]

    def write(self, sql: str, *params: Any) -> Written:
        return self.run((sql, params))

    async def fetch(self, sql: str, *params: Any) -> Rows:
        return (await self.run((sql, params)))[0]

    @contextlib.contextmanager
    def atomic(self) -> Generator[None]:
        """The requests made in this block commit together, and none does if it raises. It must not await."""
        outer = self._open_group
        group: list[_Request] = []
        self._open_group = group
        try:
            yield
        except BaseException:
            _fail(group, StoreError("the request was withdrawn, as the block that made it failed"))
            raise
        finally:
            self._open_group = outer
        if outer is None:
            self._groups.append(group)
        else:
            outer += group

    @contextlib.contextmanager
    def unsynced(self) -> Generator[None]:
        """What this block writes survives a crash, but a power cut only after the next sync. It must not await."""
        outer, self._must_sync = self._must_sync, False
        try:
            yield
        finally:
            self._must_sync = outer

    async def sync(self, after: float) -> None:
        """Wait until all that is committed is on disk. Other requests go first for `after` seconds."""
        if self._has_unsynced:
            await asyncio.sleep(after)
        if self._has_unsynced:
            await self.write("DELETE FROM signals WHERE false")  # any ordinary write does it

    async def close(self) -> None:
        if pump := self._pump:
            await asyncio.wait([pump], timeout=0 if self.trouble else 5)
            pump.cancel()
        await self._disconnect()

    async def _drain(self) -> None:
        try:
            while self._groups:
                await self._let_requests_gather()
                self._committing_since = time.monotonic()
                await self._commit(self._next_batch())
                self._stalled = self.stalled_seconds
                self._committing_since = None
        finally:
            self._committing_since = None
            self._pump = None

    async def _let_requests_gather(self) -> None:
        """Work that is ready to run is about to make more, and one commit for all costs less than two."""
        for _round in range(GATHERING_ROUNDS):
            count = len(self._groups)
            await asyncio.sleep(0)
            if not count < len(self._groups) < ENOUGH_REQUESTS:
                break

    def _next_batch(self) -> list[list[_Request]]:
        batch: list[list[_Request]] = []
        size = 0
        while self._groups and size < STATEMENTS_A_COMMIT:
            batch.append(self._groups.popleft())
            size += sum(len(request[0]) for request in batch[-1])
        return batch

    async def _commit(self, groups: list[list[_Request]]) -> None:
        requests = [request for group in groups for request in group]
        must_sync = any(is_synced and writes(statements) for statements, _, is_synced in requests)
        try:
            results = await self._insist([each for request in requests for each in request[0]], must_sync)
        except Exception as error:
            if len(groups) > 1 and not isinstance(error, StoreError):
                for group in groups:  # one faulty request must not fail those that shared its commit
                    await self._commit([group])
            else:
                _fail(requests, error)
            return
        start = 0
        for count, (statements, future, _) in enumerate(requests, 1):
            if count % ANSWERS_AT_ONCE == 0:
                await asyncio.sleep(0)  # other work gets a turn between the slices of a burst
            if not future.done():
                future.set_result(results[start : start + len(statements)])
            start += len(statements)

    async def _insist(self, statements: list[Statement], must_sync: bool) -> list[Rows]:
        began = time.monotonic()
        while True:
            try:
                results = await self._execute(statements, must_sync)
            except StoreUnavailable as error:
                if time.monotonic() - began > self.patience:
                    raise
                if self.trouble is None:
                    log.error("%s; nothing is acknowledged until the store works again", error)
                self.trouble = str(error)
                await asyncio.sleep(0.25)
            else:
                if self.trouble is not None:
                    log.info("the store works again")
                    self.trouble = None
                return results


def _fail(requests: list[_Request], error: Exception) -> None:
    if not isinstance(error, StoreError):
        cause = str(error).partition("\n")[0]  # the lines after it can quote the row
        error = StoreError(f"the store refused a request: {type(error).__name__}: {cause}")
        log.error("%s", error)
    for _, future, _ in requests:
        if not future.done():
            future.set_exception(error)
            future.exception()  # reported already; asyncio need not repeat it for a request that nobody awaits
