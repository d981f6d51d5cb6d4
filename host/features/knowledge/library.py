"""One agent's docs: keeps their index up to date, and searches it. Files and SQLite are touched on threads alone."""

import asyncio
import contextlib
import logging
import sqlite3
import time
from collections.abc import Sequence

from ....hooks.models import ModelError
from ....hooks.tracing import note
from ...config import Config
from ...documents.formats import utf8_text
from ...documents.process import Unreadable, read_document
from .embedding import INDEXER, Embed
from .folders import File, Folders
from .index import Hit, Index, Page
from .passages import split
from .vectors import Vector

log = logging.getLogger("replylane.knowledge")

LOOK_SECONDS = 2
LOOK_SHARE = 0.01
"""Of one core. A large folder is looked at less often."""
RETRY_SECONDS = 30
FIRST_BUILD_SECONDS = 20
QUERY_SECONDS = 5
BATCH_SECONDS = 180
FILES_AT_ONCE = 50
TEXTS_AT_ONCE = 32
MAX_QUERY_CHARACTERS = 1000
_REFUSED = ("rejected", "overflow")


class Library:
    def __init__(self, config: Config, agent_id: str, embed: Embed) -> None:
        self.folders = Folders(config, config.agents[agent_id].knowledge)
        self.index = Index(config.state_dir, agent_id)
        self.is_built = asyncio.Event()
        self._embeddings = config.settings.embeddings
        self._call = embed
        self._needs_vectors = asyncio.Event()
        self._pause = 0.0
        self._words_only_until = 0.0
        self._dimensions = 0

    async def follow_files(self) -> None:
        while True:
            await self.refresh()
            await asyncio.sleep(max(LOOK_SECONDS, self._pause))

    async def follow_passages(self) -> None:
        """Apart from the files, so that a slow endpoint never keeps an edit out of the index."""
        while True:
            await self._needs_vectors.wait()
            self._needs_vectors.clear()
            try:
                await self.add_vectors()
            except ModelError as error:
                log.warning("the docs cannot be embedded now, so some are found by words alone: %s", error)
                await asyncio.sleep(RETRY_SECONDS)
                self._needs_vectors.set()

    async def refresh(self) -> None:
        try:
            changed, gone = await asyncio.to_thread(self._changes)
            if gone:
                await asyncio.to_thread(self.index.update, (), gone)
            for start in range(0, len(changed), FILES_AT_ONCE):
                others = await asyncio.to_thread(self._add_texts, changed[start : start + FILES_AT_ONCE])
                for name, file in others:
                    await asyncio.to_thread(self.index.update, [await _parsed(name, file)])
        except sqlite3.DatabaseError as error:
            self._discard_if_damaged(error)
            raise
        if changed or not self.is_built.is_set():
            self._needs_vectors.set()
        self.is_built.set()

    async def add_vectors(self) -> None:
        """Raises `ModelError`."""
        if not self._embeddings:
            return
        await self._embed_query("docs", BATCH_SECONDS, INDEXER)
        after = 0
        while rows := await asyncio.to_thread(self.index.without_vector, after, TEXTS_AT_ONCE):
            after = rows[-1][0]
            found = await self._embed([text for _, _, text in rows])
            by_digest = {digest: vector for (_, digest, _), vector in zip(rows, found, strict=True)}
            await asyncio.to_thread(self.index.add_vectors, self._model, by_digest)

    async def search(self, query: str, payer: str) -> list[Hit]:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(FIRST_BUILD_SECONDS):
                await self.is_built.wait()
        query = query[:MAX_QUERY_CHARACTERS]
        meaning = await self._meaning_of(query, payer) if self._embeddings and query.strip() else None
        try:
            return await asyncio.to_thread(self.index.search, query, meaning)
        except sqlite3.DatabaseError as error:
            self._discard_if_damaged(error)
            raise

    async def _meaning_of(self, query: str, payer: str) -> Vector | None:
        if time.monotonic() > self._words_only_until:
            try:
                return await self._embed_query(query, QUERY_SECONDS, payer)
            except ModelError as error:
                self._words_only_until = time.monotonic() + RETRY_SECONDS
                log.warning("the docs are searched by words alone for %d s: %s", RETRY_SECONDS, error)
        note("docs", "", "searched by words alone: the embeddings endpoint fails")
        return None

    async def _embed_query(self, query: str, seconds: float, payer: str) -> Vector:
        """Its length also shows when a server has another model under the same name."""
        assert self._embeddings
        [vector] = await self._call([self._embeddings.query_prefix + query], seconds, payer)
        if len(vector) != self._dimensions:
            self._dimensions = len(vector)
            await asyncio.to_thread(self.index.use_model, self._model)
            self._needs_vectors.set()
        return vector

    @property
    def _model(self) -> str:
        assert self._embeddings
        return f"{self._embeddings.name} {self._dimensions} {self._embeddings.passage_prefix}"

    async def _embed(self, texts: Sequence[str]) -> Sequence[Vector]:
        """Servers limit a batch and a text in ways that they do not tell, so what is refused is halved."""
        assert self._embeddings
        try:
            prefixed = [self._embeddings.passage_prefix + text for text in texts]
            return await self._call(prefixed, BATCH_SECONDS, INDEXER)
        except ModelError as error:
            is_too_much = error.kind in _REFUSED or "too large" in str(error)  # llama.cpp says it with a 500
            if not is_too_much or sum(map(len, texts)) < 100:
                raise
        if half := len(texts) // 2:
            return [*await self._embed(texts[:half]), *await self._embed(texts[half:])]
        return await self._embed([texts[0][: len(texts[0]) // 2]])

    def _changes(self) -> tuple[list[tuple[str, File]], set[str]]:
        started = time.thread_time()
        files, stamps = self.folders.scan(), self.index.stamps()
        if not stamps:  # the file is new, and knows no model
            self._dimensions = 0
        changed = [(name, file) for name, file in sorted(files.items()) if stamps.get(name) != file.stamp]
        self._pause = (time.thread_time() - started) / LOOK_SHARE
        return changed, stamps.keys() - files.keys()

    def _add_texts(self, files: Sequence[tuple[str, File]]) -> list[tuple[str, File]]:
        """Gives those that need a parser, and so a process each."""
        pages: list[Page] = []
        others: list[tuple[str, File]] = []
        for name, file in files:
            try:
                text = utf8_text(file.read(), name)
            except OSError as error:
                pages.append(_unread(name, file, error))
                continue
            if text is None:
                others.append((name, file))
            else:
                pages.append(Page(name, file.stamp, split(text, name)))
        self.index.update(pages)
        return others

    def _discard_if_damaged(self, error: sqlite3.DatabaseError) -> None:
        if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            log.warning("%s is damaged, and is built again", self.index.file)
            self.is_built.clear()
            self.index.discard()


async def _parsed(name: str, file: File) -> Page:
    try:
        document = await read_document(await asyncio.to_thread(file.read), name)
    except (Unreadable, OSError) as error:
        return _unread(name, file, error)
    if document.is_image or not document.text.strip():
        return _unread(name, file, "it holds no text")
    return Page(name, file.stamp, await asyncio.to_thread(split, document.text, name))


def _unread(name: str, file: File, why: object) -> Page:
    log.warning("%s is left out of the docs: %s", file.path, why)
    return Page(name, file.stamp, problem=str(why))
