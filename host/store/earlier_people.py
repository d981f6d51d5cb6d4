"""Release 0.1.0 kept no directory, and did not note whose a session or a line is. This works it out, once."""

import bisect
import contextlib
import re
from collections import defaultdict
from collections.abc import AsyncIterator
from typing import Any

import msgspec

from ...hooks.messages import Conversation, InboundMessage
from ...hooks.pairing import Person
from .database import Database
from .people import SPEAKER, Contact, Directory, is_main, is_shared, plain_id
from .traces import TraceStep
from .values import time_of

PAGE = 1000

_steps = msgspec.json.Decoder(TraceStep).decode_lines
_NAME_AND_USERNAME = re.compile(r"(.*?) ?(?:\(@([^()]+)\))?")
_DATING = "UPDATE people SET at = $4 WHERE channel = $1 AND account_id = $2 AND sender_id = $3"

_Turn = tuple[float, float, str]
"""When its model last answered, when its trace ends, and whose it was."""


class EarlierPeople:
    """It can be cut short and run again, also by several hosts at once."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._people: dict[str, Contact] = {}
        self._turns = defaultdict[str, list[_Turn]](list)
        """By conversation. Those in direct chats are under "" too."""

    async def list_all(self) -> None:
        await self._read_pairing()
        await self._read_traces()
        async for (job,) in self._pages("inbox", "id", 0, "job", "job IS NOT NULL"):
            with contextlib.suppress(msgspec.DecodeError):
                message = msgspec.convert(msgspec.json.decode(job)["message"], InboundMessage)
                chat, sender = message.conversation, message.sender
                person = Person(chat.channel, chat.account_id, sender.id)
                direct = None if message.is_group else chat.chat_id
                self._add(
                    person, name=sender.name, username=sender.username, chat_id=direct, is_admitted=True
                )
        await self._read_sessions()
        directory = Directory(self._db)
        for written in [directory.save(contact) for contact in self._people.values()]:
            await written

    def _add(self, person: Person, seen: float = 0, **known: Any) -> None:
        contact = self._people.get(person.key) or Contact.of(person)
        news = {field: value for field, value in known.items() if value}
        self._people[person.key] = contact._replace(seen=max(seen, contact.seen), **news)

    async def _read_pairing(self) -> None:
        for table in ("pairing_requests", "people"):
            for (body,) in await self._db.fetch(f"SELECT body FROM {table}"):
                row = msgspec.json.decode(body)
                person = Person(**row["person"])
                if table == "people":
                    self._db.write(_DATING, person.channel, person.account_id, person.sender_id, row["at"])
                named = _NAME_AND_USERNAME.fullmatch(row.get("name") or "")
                self._add(
                    person,
                    row.get("at") or row["expires"] - 3600,
                    name=named and named[1],
                    username=named and named[2],
                    chat_id=row.get("conversation", {}).get("chat_id"),
                    is_admitted=row.get("standing") in ("approved", "owner"),
                )
        async for (body,) in self._pages("audit", "id", 0, "body"):  # of those who were denied or revoked
            entry = msgspec.json.decode(body)
            named = _NAME_AND_USERNAME.fullmatch(entry.get("name") or "")
            if named and entry["subject"].count(":") > 1:
                self._add(
                    Person(*entry["subject"].split(":", 2)), entry["at"], name=named[1], username=named[2]
                )

    async def _read_traces(self) -> None:
        async for id, key, sender, body in self._pages(
            "traces", "id", 0, "id, conversation, sender, steps", "sender <> ''"
        ):
            channel, account_id, chat_id = key.split(":", 2)
            person, steps = Person(channel, account_id, sender), _steps(body)
            is_admitted = any(step.outcome.startswith("admitted") for step in steps)
            self._add(person, time_of(id), is_admitted=is_admitted, chat_id=chat_id == sender and chat_id)
            if answered := [step.at for step in steps if step.step == "model"]:
                self._turns[key].append((max(answered), max(step.at for step in steps), person.key))

    async def _read_sessions(self) -> None:
        creators: dict[str, Person] = {}
        for id, creator in await self._db.fetch("SELECT id, creator FROM schedules"):
            creators[id] = Person(*creator.split(":", 2))
            self._add(creators[id], is_admitted=True)
        sessions: list[tuple[str, str, Conversation | None]] = []
        async for id, key, updated, body in self._pages(
            "sessions", "id", "", "id, key, updated, body", "person IS NULL"
        ):
            chat = msgspec.convert(msgspec.json.decode(body).get("conversation"), Conversation | None)
            sessions.append((id, key, chat))
            if chat and ":direct:" in key and (sender := self._sender_in(key, chat)):
                self._add(sender, updated, chat_id=chat.chat_id, is_admitted=True)
        owners = {(each.channel, each.account_id, each.chat_id): each.key for each in self._people.values()}
        groups = {plain_id(key) for _, key, _ in sessions if is_shared(key)}
        self._turns[""] = [turn for key, turns in self._turns.items() if key not in groups for turn in turns]
        for id, key, chat in sessions:
            creator = creators.get(key.partition(":cron:")[2])
            person = (
                creator.key if creator else chat and owners.get((chat.channel, chat.account_id, chat.chat_id))
            )
            if person and not is_shared(key):
                self._db.write("UPDATE sessions SET person = $2 WHERE id = $1", id, person)
            elif chat:
                is_group = not is_main(key)
                await self._attribute(id, sorted(self._turns[chat.key if is_group else ""]), is_group)

    def _sender_in(self, key: str, chat: Conversation) -> Person | None:
        """A linked identity's key has its name in place of an id."""
        place, _, peer = key.partition(":thread:")[0].partition(":direct:")
        if place.count(":") > 1 or peer.startswith(f"{chat.channel}:"):
            return Person(chat.channel, chat.account_id, peer.removeprefix(f"{chat.channel}:"))
        if turns := self._turns.get(chat.key):
            return self._people[turns[0][2]].person
        return Person(chat.channel, chat.account_id, chat.chat_id) if chat.channel == "telegram" else None

    async def _attribute(self, session_id: str, turns: list[_Turn], is_group: bool) -> None:
        """A turn's entries were written just after its model's last answer. Older ones have lost their traces."""
        sql = "SELECT seq, at, message FROM transcript WHERE session_id = $1 AND at >= $2 AND sender IS NULL"
        for seq, at, body in await self._db.fetch(sql, session_id, turns[0][0]) if turns else ():
            _, ended, person = turns[bisect.bisect(turns, at, key=lambda turn: turn[0]) - 1]
            if at < ended + 1:
                claim = "UPDATE transcript SET sender = $3 WHERE session_id = $1 AND seq = $2"
                self._db.write(claim, session_id, seq, person)
                entry, contact = msgspec.json.decode(body), self._people[person]
                speaker = entry["role"] == "user" and SPEAKER.match(entry.get("content", ""))
                if speaker and not contact.name and is_group:
                    self._add(contact.person, name=speaker[1])

    async def _pages(
        self, table: str, key: str, last: object, columns: str, condition: str = "1 = 1"
    ) -> AsyncIterator[list[Any]]:
        sql = f"""SELECT {key}, {columns} FROM {table} WHERE {key} > $1 AND {condition}
        ORDER BY {table}.{key} LIMIT {PAGE}"""
        while rows := await self._db.fetch(sql, last):
            for _, *row in rows:
                yield row
            last = rows[-1][0]
