"""The index of one agent's docs: a SQLite file of its own, which can always be built again. Every call blocks."""

import contextlib
import hashlib
import sqlite3
import uuid
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from . import vectors
from .passages import Passage
from .terms import TOKENIZER, searchable, terms_of
from .vectors import Vector

VERSION = 1
"""In the file's name. Raise it when the schema, the splitting or `searchable` changes."""
PAGES = 5
MORE_PASSAGES = 2
RANKED = 50
MEANING_WEIGHT = 2
CANDIDATES = 200
MAX_MATCHES = 8000
"""Ranking takes time for each match, so the commonest words of a query are left out beyond this."""

_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS pages (name TEXT PRIMARY KEY, stamp TEXT, problem TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, page TEXT, part INT, digest INT, heading TEXT, text TEXT);
CREATE INDEX IF NOT EXISTS passages_page ON passages (page, part);
CREATE INDEX IF NOT EXISTS passages_digest ON passages (digest);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (title, text, content = '', tokenize = "{TOKENIZER}");
CREATE TABLE IF NOT EXISTS vectors (digest INTEGER PRIMARY KEY, signs BLOB, numbers BLOB);
CREATE INDEX IF NOT EXISTS vectors_signs ON vectors (signs);
CREATE TABLE IF NOT EXISTS embedding (model TEXT, revision TEXT);
INSERT INTO embedding (model, revision) SELECT '', '' WHERE NOT EXISTS (SELECT 1 FROM embedding);
PRAGMA user_version = 1;
COMMIT;
"""


class Page(NamedTuple):
    name: str
    stamp: str
    passages: Sequence[Passage] = ()
    problem: str | None = None


class Hit(NamedTuple):
    page: str
    part: int
    heading: str
    text: str


class Index:
    def __init__(self, state_dir: Path, agent_id: str) -> None:
        self.file = state_dir / "knowledge" / f"{agent_id}-{VERSION}.db"
        self._signs: tuple[str, dict[int, int]] = "", {}

    @contextlib.contextmanager
    def _open(self, *, writes: bool = False) -> Generator[sqlite3.Connection]:
        """A connection for each call, so that threads and processes share nothing but the file."""
        self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.closing(sqlite3.connect(self.file, timeout=30, isolation_level=None)) as db:
            if not db.execute("PRAGMA user_version").fetchone()[0]:
                db.executescript(_SCHEMA)
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            with db:
                yield db

    def discard(self) -> None:
        for suffix in ("", "-wal", "-shm"):
            Path(f"{self.file}{suffix}").unlink(missing_ok=True)

    def stamps(self) -> dict[str, str]:
        with self._open() as db:
            return dict(db.execute("SELECT name, stamp FROM pages"))

    def problems(self) -> dict[str, str]:
        if not self.file.exists():
            return {}
        with self._open() as db:
            return dict(db.execute("SELECT name, problem FROM pages WHERE problem IS NOT NULL"))

    def update(self, pages: Sequence[Page], gone: Iterable[str] = ()) -> None:
        with self._open(writes=True) as db:
            digests = [each for name in (*gone, *(page.name for page in pages)) for each in _remove(db, name)]
            for page in pages:
                _add(db, page)
            # Only now, so that a passage that an edit left as it was keeps its vector.
            unused = "DELETE FROM vectors WHERE digest = ?1 AND NOT EXISTS (SELECT 1 FROM passages WHERE digest = ?1)"
            if db.executemany(unused, zip(digests)).rowcount > 0:
                _revise(db)

    def use_model(self, model: str) -> None:
        """Vectors of different models cannot be compared."""
        with self._open(writes=True) as db:
            if db.execute("UPDATE embedding SET model = ?1 WHERE model <> ?1", (model,)).rowcount:
                db.execute("DELETE FROM vectors")
                _revise(db)

    def without_vector(self, after: int, count: int) -> list[tuple[int, int, str]]:
        """The id, the digest and the text to embed, of the passages past this id."""
        sql = """SELECT id, digest, page, heading, text FROM passages
        WHERE id > ? AND digest NOT IN (SELECT digest FROM vectors) ORDER BY id LIMIT ?"""
        with self._open() as db:
            return [(id, digest, _meaning(*rest)) for id, digest, *rest in db.execute(sql, (after, count))]

    def add_vectors(self, model: str, by_digest: Mapping[int, Vector]) -> None:
        rows = [
            (digest, vectors.signs(each), vectors.packed(each), model) for digest, each in by_digest.items()
        ]
        with self._open(writes=True) as db:
            db.executemany(
                "INSERT OR REPLACE INTO vectors (digest, signs, numbers) SELECT ?, ?, ? FROM embedding WHERE model = ?",
                rows,
            )
            _revise(db)

    def read(self, page: str, part: int, count: int) -> list[Hit]:
        sql = "SELECT page, part, heading, text FROM passages WHERE page = ? AND part >= ? ORDER BY part LIMIT ?"
        with self._open() as db:
            return [Hit(*row) for row in db.execute(sql, (page, part, count))]

    def search(self, query: str, meaning: Vector | None = None) -> list[Hit]:
        """The best passage of each of the best pages, and then the best of the rest."""
        with self._open() as db:
            rankings = {
                1: _by_words(db, query),
                MEANING_WEIGHT: self._by_meaning(db, meaning) if meaning else [],
            }
            sql = "SELECT page, part, heading, text FROM passages WHERE id = ?"
            hits = {id: Hit(*db.execute(sql, (id,)).fetchone()) for ids in rankings.values() for id in ids}
        passages, pages = _fused({weight: [hits[id] for id in ids] for weight, ids in rankings.items()})
        best = [next(hit for hit in passages if hit.page == page) for page in pages[:PAGES]]
        return [*best, *(hit for hit in passages if hit not in best)][: PAGES + MORE_PASSAGES]

    def _by_meaning(self, db: sqlite3.Connection, query: Vector) -> list[int]:
        [revision] = db.execute("SELECT revision FROM embedding").fetchone()
        if self._signs[0] != revision:
            rows = db.execute("SELECT digest, signs FROM vectors")
            self._signs = revision, {digest: int.from_bytes(signs) for digest, signs in rows}
        near = vectors.candidates(query, self._signs[1], CANDIDATES)
        sql = f"""SELECT min(id), numbers FROM vectors JOIN passages USING (digest)
        WHERE digest IN ({",".join("?" * len(near))}) GROUP BY digest"""
        scores = {id: vectors.similarity(query, numbers) for id, numbers in db.execute(sql, near)}
        return sorted(scores, key=scores.__getitem__, reverse=True)[:RANKED]


def _by_words(db: sqlite3.Connection, query: str) -> list[int]:
    count = "SELECT count(*) FROM (SELECT 1 FROM words WHERE words MATCH ? LIMIT ?)"
    counts = {term: db.execute(count, (term, MAX_MATCHES)).fetchone()[0] for term in terms_of(query)}
    terms: list[str] = []
    matches = 0
    for term in sorted(filter(counts.get, counts), key=counts.__getitem__):
        matches += counts[term]
        if not terms or matches <= MAX_MATCHES:
            terms.append(term)
    sql = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY bm25(words, 3, 1) LIMIT ?"
    return [id for (id,) in db.execute(sql, (" OR ".join(terms), RANKED))] if terms else []


def _fused(rankings: Mapping[int, Sequence[Hit]]) -> tuple[list[Hit], list[str]]:
    """The passages and the pages, best first, by reciprocal rank, which needs no common scale. Keys are weights."""
    passages, pages = defaultdict[Hit, float](float), defaultdict[str, float](float)
    for weight, ranking in rankings.items():
        seen = Counter[str]()
        for rank, hit in enumerate(ranking, 2):
            passages[hit] += weight / rank
            pages[hit.page] += weight / rank * 0.4 ** seen[hit.page]  # or a long page would win by its length
            seen[hit.page] += 1
    return sorted(passages, key=lambda hit: -passages[hit]), sorted(pages, key=lambda page: -pages[page])


def _add(db: sqlite3.Connection, page: Page) -> None:
    db.execute(
        "INSERT INTO pages (name, stamp, problem) VALUES (?, ?, ?)", (page.name, page.stamp, page.problem)
    )
    for part, (heading, text) in enumerate(page.passages, 1):
        digest = hashlib.blake2b(_meaning(page.name, heading, text).encode(), digest_size=7).digest()
        row = (page.name, part, int.from_bytes(digest), heading, text)
        id = db.execute(
            "INSERT INTO passages (page, part, digest, heading, text) VALUES (?, ?, ?, ?, ?)", row
        ).lastrowid
        db.execute(
            "INSERT INTO words (rowid, title, text) VALUES (?, ?, ?)", (id, *_words(page.name, heading, text))
        )


def _remove(db: sqlite3.Connection, name: str) -> list[int]:
    """Gives its passages' digests."""
    db.execute("DELETE FROM pages WHERE name = ?", (name,))
    rows = db.execute(
        "DELETE FROM passages WHERE page = ? RETURNING id, digest, heading, text", (name,)
    ).fetchall()
    db.executemany(  # `words` keeps no copy of the text, so it must be told what to take out
        "INSERT INTO words (words, rowid, title, text) VALUES ('delete', ?, ?, ?)",
        [(id, *_words(name, heading, text)) for id, _, heading, text in rows],
    )
    return [digest for _, digest, _, _ in rows]


def _revise(db: sqlite3.Connection) -> None:
    db.execute("UPDATE embedding SET revision = ?", (uuid.uuid4().hex,))


def _words(page: str, heading: str, text: str) -> tuple[str, str]:
    return searchable(f"{page.rpartition('.')[0] or page} {heading}"), searchable(text)


def _meaning(page: str, heading: str, text: str) -> str:
    return f"{heading or page}\n{text}"
