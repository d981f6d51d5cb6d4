"""Who is meant, and how things stand with them."""

import asyncio
import time
from collections.abc import Sequence
from typing import NamedTuple

from ...hooks.pairing import Person
from ...pairing.settings import EVERYONE
from ..agent.sessions.keys import identity_of
from ..config import Config
from ..runtime.errors import OperatorError
from ..store import Store
from ..store.people import Contact, plain_id
from ..store.personal import PersonalState, Subject
from ..store.sessions import Session
from ..store.traces import StoredTrace

MOST_NAMED = 8
MOST_SEARCHED = 10


class NobodyFound(OperatorError):
    pass


class Listed(NamedTuple):
    contact: Contact
    standing: str
    """`owner`, `approved`, `allowed` by the config, `blocked`, `pending`, `guest` of a group, or `stranger`."""


class People:
    def __init__(self, store: Store, config: Config) -> None:
        self._store = store
        self._config = config

    async def search(self, text: str, limit: int, skip: int = 0) -> list[Listed]:
        return await self.listed((await self.matching(text, skip + limit))[skip:])

    async def matching(self, text: str, limit: int) -> list[Contact]:
        """People whom only the config names come first, or with no text after those who have written."""
        unlisted = await self._unlisted(text)
        found = await self._store.people.search(text, "person", limit)
        return ([*unlisted, *found] if text.strip() else [*found, *unlisted])[:limit]

    async def listed(self, contacts: list[Contact]) -> list[Listed]:
        standings, pending = await asyncio.gather(
            self._store.pairing.standings([each.person for each in contacts]),
            self._store.pairing.pending(time.time()),
        )
        asking = {request.person for request in pending}
        return [
            Listed(each, self._standing(each, standings.get(each.person), each.person in asking))
            for each in contacts
        ]

    async def one(self, who: str) -> Subject:
        """Raises `OperatorError` unless it means exactly one human."""
        settings, directory = self._config.settings.session, self._store.people
        if not plain_id(who):
            raise OperatorError("say whom: give a name, a @username or an id")
        peers = settings.identity_links.get(who.strip(), [who])
        found = [each for peer in peers for each in await self._with_id(peer)]
        found = found or await directory.resolve(who, "person")
        found = found or await self._known_to_plugins(peers)
        humans = {identity_of(each.person, settings): each for each in found}
        if not humans:
            near = await directory.search(who, "person", MOST_NAMED)
            hint = f". Did you mean {' or '.join(map(str, near))}?" if near else ""
            raise NobodyFound(f"nobody is known as {who.strip()[:100]!r}{hint}")
        if len(humans) > 1:
            raise OperatorError(f"say which one: {' or '.join(map(str, [*humans.values()][:MOST_NAMED]))}")
        [identity] = humans
        own = list(settings.identity_links.get(identity, [identity]))
        found += [each for peer in own for each in await self._with_id(peer)]
        contacts = list({each.key: each for each in found}.values())
        subject = Subject(contacts, list(dict.fromkeys([identity, *own])), self._config.state_dir)
        for key in self._configured().keys() & subject.keys:
            subject.out_of_reach.add(f"The config still names {key}.")
        return subject

    async def traces(
        self,
        limit: int,
        *,
        id: int | None = None,
        before: int | None = None,
        chat: str = "",
        sender: str = "",
    ) -> list[StoredTrace]:
        """Given alone, `chat` or `sender` may be anything that a search takes."""
        found = await self._store.traces.find(limit, id=id, before=before, chat=chat, sender=sender)
        if found or id is not None or bool(chat) == bool(sender):
            return found
        return await self._store.traces.of(await self._meant(chat or sender), limit, before)

    async def search_traces(self, text: str, limit: int, before: int | None = None) -> list[StoredTrace]:
        """Of whoever, or whichever chat, the text names. Failing that it is the id of a trace, a chat or a sender."""
        table, id = self._store.traces, plain_id(text)
        if contacts := await self._meant(text):
            return await table.of(contacts, limit, before)
        if id.isascii() and id.isdigit() and int(id) < 2**63 and (found := await table.find(1, id=int(id))):
            return found
        return await table.find(limit, before=before, chat=id) if id else []

    async def sessions(self, text: str, limit: int) -> list[Session]:
        """By a session's own id or key, or else as `search_traces`."""
        return (await self._store.sessions.find(text))[:limit] or await self.sessions_of(
            await self._meant(text), limit
        )

    async def sessions_of(self, contacts: list[Contact], limit: int) -> list[Session]:
        table = self._store.sessions
        reads = [table.of_person(each.key, limit) for each in contacts if each.kind == "person"]
        reads += [
            table.under(
                f"agent:{agent}:{chat.channel}:{chat.account_id}:{kind}:{chat.key.split(':', 2)[2]}", limit
            )
            for chat in contacts
            if chat.kind == "chat"
            for agent in self._config.agents
            for kind in ("group", "channel")
        ]
        found = {session.id: session for sessions in await asyncio.gather(*reads) for session in sessions}
        return sorted(found.values(), key=lambda session: -session.updated)[:limit]

    async def _meant(self, text: str) -> list[Contact]:
        directory, links = self._store.people, self._config.settings.session.identity_links
        linked = [each for peer in links.get(text, ()) for each in await directory.resolve(peer)]
        return linked or await directory.resolve(text, limit=MOST_SEARCHED, in_part=True)

    async def _with_id(self, id: str) -> list[Contact]:
        return [*await self._store.people.with_id(id, "person"), *await self._unlisted(id)]

    async def _unlisted(self, text: str) -> list[Contact]:
        """Those in the config who never wrote, and whose id is the text, if there is one."""
        wanted = plain_id(text)
        matching = {
            each.key: each
            for each in self._configured().values()
            if not wanted or wanted in (each.id, *each.forms)
        }
        known = await self._store.people.get(matching)
        return [each for key, each in matching.items() if key not in known]

    def _configured(self) -> dict[str, Contact]:
        named = [
            Contact.of(Person(*account, id))
            for account, access in self._config.access.items()
            for rules in (
                access.owners,
                access.allow_from,
                *(group.allow_from for group in access.groups.values()),
            )
            for id in rules
            if id != EVERYONE
        ]
        return {each.key: each for each in named}

    async def _known_to_plugins(self, peers: Sequence[str]) -> list[Contact]:
        """Notes outlast everything else, and have only an identity."""
        possible = [
            Contact.of(Person(channel, account_id, peer.removeprefix(prefix)))
            for peer in map(plain_id, peers)
            for channel, account_id in self._config.access
            for prefix in (f"{channel}:{account_id}:", f"{channel}:", "")
            if peer.startswith(prefix)
        ]
        settings, state = self._config.settings.session, PersonalState(self._store.db)
        return [each for each in possible if await state.export([identity_of(each.person, settings)])]

    def _standing(self, contact: Contact, standing: str | None, is_asking: bool) -> str:
        access = self._config.access.get((contact.channel, contact.account_id))
        if access and contact.id in access.owners:
            return "owner"
        if standing:
            return standing
        if access and access.dm_policy != "disabled" and {contact.id, EVERYONE} & set(access.allow_from):
            return "allowed"
        if is_asking:
            return "pending"
        return "guest" if contact.is_admitted and not contact.chat_id else "stranger"
