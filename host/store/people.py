"""The directory: what people and group chats are called. People choose their names, so a name proves nothing."""

import re
import time
import unicodedata
import zlib
from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ...hooks.messages import Conversation, InboundMessage
from ...hooks.pairing import Person
from .database import Database, Rows, Written

Kind = Literal["person", "chat"]

MAX_NAME = 100
MAX_QUERY = 300
MAX_WORDS = 8
SEEN_SECONDS = 3600
"""How exact `Contact.seen` is. Within that time, only a change of name costs a write."""
REMEMBERED_CHATS = 10_000

NUMERIC_IDS = ("telegram", "discord")
UNLISTED = ("store", "people unlisted")
"""The state that a store has from its upgrade until `EarlierPeople` has been through it."""
SPEAKER = re.compile(r"(?:\[In reply to .*\](?:\n> .*)*\n\n)?([^\[\n]{1,100}?): ")
"""How a line in a group's transcript begins."""

_SHARED = re.compile(r"agent:[^:]+:(?:main(?::thread:.*)?|[^:]+:[^:]+:(?:group|channel):.*)")
_WRAPPED = re.compile(
    r"<[@#]!?(\d+)>|tg://user\?id=(\d+)|(?:https?://)?t\.me/(\w+)/?|agent:[^:]+:(?:(.+?):)?(?:direct|group|channel):(.+)"
)
_COLUMNS = "kind, key, channel, account_id, id, name, username, chat_id, is_admitted, seen"
_SAVE = f"""INSERT INTO names ({_COLUMNS}, handle, words, mark)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13) ON CONFLICT (kind, key) DO UPDATE SET
chat_id = coalesce(excluded.chat_id, names.chat_id), seen = excluded.seen, mark = excluded.mark,
is_admitted = CASE WHEN excluded.is_admitted = 1 THEN 1 ELSE names.is_admitted END"""
_SAVE_NAMED = f"""{_SAVE},
name = excluded.name, username = excluded.username, handle = excluded.handle, words = excluded.words"""


class Contact(NamedTuple):
    """A person or a group chat, on one bot account."""

    kind: Kind
    key: str
    """That of the `Person`, or of the `Conversation`."""
    channel: str
    account_id: str
    id: str
    name: str = ""
    username: str = ""
    chat_id: str | None = None
    """A person's direct chat, once they have written there."""
    is_admitted: bool = False
    """Whether they were ever let in. It says nothing of their access now."""
    seen: float = 0

    @classmethod
    def of(cls, person: Person) -> "Contact":
        return cls("person", person.key, person.channel, person.account_id, person.sender_id)

    @property
    def person(self) -> Person:
        return Person(self.channel, self.account_id, self.id)

    @property
    def conversation(self) -> Conversation | None:
        if self.kind == "chat":
            return Conversation(
                self.channel, self.account_id, self.id, self.key.partition(":thread:")[2] or None
            )
        return Conversation(self.channel, self.account_id, self.chat_id) if self.chat_id else None

    @property
    def forms(self) -> list[str]:
        """The keys that stand for it."""
        direct = self.conversation
        return [self.key, f"{self.channel}:{self.id}", *([direct.key] if direct else ())]

    @property
    def label(self) -> str:
        """Empty where only the id is known."""
        username = self.username and f"@{self.username.removeprefix('@')}"
        return f"{self.name} ({username})" if self.name and username else self.name or username

    def __str__(self) -> str:
        return f"{self.label}, {self.key}" if self.label else self.key


def folded(text: str) -> str:
    """As it is searched: without case, accents or runs of spaces."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return " ".join("".join(each for each in letters if not unicodedata.combining(each)).casefold().split())


def _printable(text: object) -> str:
    """One line, without the controls that would move a terminal's cursor or turn the text after it around."""
    return "".join(each for each in " ".join(str(text or "").split()) if each.isprintable())[:MAX_NAME]


def plain_id(who: str) -> str:
    """Takes the id or username out of a mention, a link or a session's key."""
    who = (
        _printable(who) if len(who) <= MAX_NAME else "".join(filter(str.isprintable, who[:MAX_QUERY])).strip()
    )
    if not (found := _WRAPPED.fullmatch(who)):
        return who
    mention, link, username, account, place = found.groups()
    return mention or link or (f"@{username}" if username else f"{account}:{place}" if account else place)


def is_shared(session_key: str) -> bool:
    """Whether several people write in the session."""
    return bool(_SHARED.fullmatch(session_key))


def is_main(session_key: str) -> bool:
    """Whether it is the one that all direct chats share, under `dm_scope = "main"`."""
    return session_key.split(":")[2:3] == ["main"]


def _contacts(rows: Rows) -> list[Contact]:
    return [each._replace(is_admitted=bool(each.is_admitted)) for each in map(Contact._make, rows)]


class Directory:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._chat_marks: dict[Conversation, int] = {}

    def note(self, message: InboundMessage, is_admitted: bool, known: int | None) -> int:
        """Record who wrote, and where, unless `known` shows that nothing is new. Gives the person's mark."""
        sender, chat, now = message.sender, message.conversation, time.time()
        chat = replace(chat, chain_id=None) if chat.chain_id else chat
        state = f"{is_admitted}{now // SEEN_SECONDS}"
        mark = _mark(f"{sender.name}\n{sender.username}\n{message.is_group}{state}")
        if mark != known and sender.id:
            person = Contact.of(Person(chat.channel, chat.account_id, sender.id))
            chat_id = None if message.is_group else chat.chat_id
            self.save(
                Contact(*person[:5], sender.name or "", sender.username or "", chat_id, is_admitted, now),
                mark,
            )
        if message.is_group and self._chat_marks.get(chat) != (
            chat_mark := _mark(f"{message.chat_name}{state}")
        ):
            if len(self._chat_marks) >= REMEMBERED_CHATS:
                self._chat_marks.clear()
            self._chat_marks[chat] = chat_mark
            group = Contact(
                "chat", chat.key, chat.channel, chat.account_id, chat.chat_id, message.chat_name or ""
            )
            self.save(group._replace(is_admitted=is_admitted, seen=now))
        return mark

    def save(self, contact: Contact, mark: int = 0) -> Written:
        """One that has no name, as from a reaction, leaves the known name as it is."""
        name, username = _printable(contact.name), _printable(contact.username)
        row = contact._replace(name=name, username=username, is_admitted=int(contact.is_admitted))
        handle = folded(username).removeprefix("@")
        return self._db.write(_SAVE_NAMED if name or username else _SAVE, *row, handle, folded(name), mark)

    async def get(self, keys: Iterable[str], kind: Kind = "person") -> dict[str, Contact]:
        sql = f"SELECT {_COLUMNS} FROM names WHERE kind = $1 AND key = $2"
        found = await self._db.run(*((sql, (kind, key)) for key in set(keys)))
        return {each.key: each for rows in found for each in _contacts(rows)}

    async def named(self, keys: Iterable[str]) -> dict[str, Contact]:
        """For keys of people, conversations and sessions, and for identities. A direct chat gives its person."""
        sql = f"""SELECT {_COLUMNS} FROM names WHERE id IN ($1, $2)
        UNION ALL SELECT {_COLUMNS} FROM names WHERE chat_id = $2"""
        plain = {key: plain_id(key).partition(":chain:")[0] for key in keys}
        places = [key.partition(":thread:")[0] for key in plain.values()]
        found = await self._db.run(
            *((sql, (place.partition(":")[2], place.split(":", 2)[-1])) for place in places)
        )
        named: dict[str, Contact] = {}
        for (key, whole), place, rows in zip(plain.items(), places, found, strict=True):
            forms = {form: each for each in _contacts(rows) for form in each.forms}
            if contact := forms.get(whole) or forms.get(place):
                named[key] = contact
        return named

    async def identify(self, given: Person) -> list[Person]:
        """Whom an id or a username means on an account. Nobody, if it is unknown and cannot be an id."""
        if (given.sender_id.isascii() and given.sender_id.isdigit()) or await self.get([given.key]):
            return [given]
        sql = f"""SELECT {_COLUMNS} FROM names
        WHERE kind = 'person' AND channel = $1 AND account_id = $2 AND handle = $3 AND handle <> ''"""
        is_username = bool(re.fullmatch(r"@[^:]*", given.sender_id))
        if not (is_username or given.channel in NUMERIC_IDS):
            return [given]
        handle = folded(_printable(given.sender_id)).removeprefix("@")
        return [
            each.person
            for each in _contacts(await self._db.fetch(sql, given.channel, given.account_id, handle))
        ]

    async def with_id(self, text: str, kind: Kind | None = None) -> list[Contact]:
        """A direct chat's id gives its person."""
        sql = f"""SELECT {_COLUMNS} FROM names WHERE (id IN ($1, $2, $3) OR chat_id = $3) AND $4 IN ('', kind)
        ORDER BY seen DESC, key"""
        id = plain_id(text)
        last = id.partition(":thread:")[0].split(":", 2)[-1]
        rows = await self._db.fetch(sql, id, id.partition(":")[2], last, kind or "")
        return [each for each in _contacts(rows) if id in (each.id, each.chat_id, *each.forms)]

    async def resolve(
        self, who: str, kind: Kind | None = None, limit: int = 50, *, in_part: bool = False
    ) -> list[Contact]:
        """Whom `who` means: by id if any has it, else by `@username`, else by whole words of a name or a username.

        More than one is a question for whoever asked. Strangers are among them, so check access before acting.
        With `in_part`, parts of words count where nothing else does.
        """
        if found := await self.with_id(who, kind):
            return found[:limit]
        ranked = await self._ranked(who, kind, limit)
        best = min((rank for rank, _ in ranked), default=0)
        return [contact for rank, contact in ranked if rank == best and (in_part or rank < 3)]

    async def search(self, text: str, kind: Kind | None = None, limit: int = 50) -> list[Contact]:
        """Also by parts of words. The best match comes first, then who wrote last. No text finds all."""
        if not text.strip():
            sql = f"SELECT {_COLUMNS} FROM names WHERE $1 IN ('', kind) ORDER BY seen DESC, key LIMIT $2"
            return _contacts(await self._db.fetch(sql, kind or "", limit))
        by_name = (contact for _, contact in await self._ranked(text, kind, limit))
        return list(dict.fromkeys([*await self.with_id(text, kind), *by_name]))[:limit]

    async def _ranked(self, text: str, kind: Kind | None, limit: int) -> list[tuple[int, Contact]]:
        """1 is for the username, 2 for whole words and 3 for parts of them."""
        who = folded(plain_id(text))
        scope, at, handle = who.rpartition("@")
        words = [re.sub(r"[\\%_]", r"\\\g<0>", word) for word in who.split()[:MAX_WORDS]]
        if not words:
            return []

        def has_all(condition: str, first: int) -> str:
            return " AND ".join(condition.format(f"${number}") for number in range(first, first + len(words)))

        is_username = """handle = $1 AND handle <> ''
        AND $2 IN ('', channel || ':', channel || ':' || account_id || ':')"""
        has_parts = has_all("words || ' @' || handle LIKE {} ESCAPE '\\'", 5)
        has_words = has_all("' ' || words || ' ' || handle || ' ' LIKE {} ESCAPE '\\'", 5 + len(words))
        sql = f"""SELECT CASE WHEN {is_username} THEN 1 WHEN $1 = '' AND {has_words} THEN 2 ELSE 3 END AS rank,
        {_COLUMNS} FROM names WHERE ({has_parts} OR {is_username}) AND $3 IN ('', kind)
        ORDER BY rank, seen DESC, key LIMIT $4"""
        patterns = (form.format(word) for form in ("%{}%", "% {} %") for word in words)
        rows = await self._db.fetch(sql, handle if at else "", scope, kind or "", limit, *patterns)
        return list(zip((row[0] for row in rows), _contacts([row[1:] for row in rows]), strict=True))


def _mark(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))
