"""The open hand-offs. Each is filed under the person who asked, so it is forgotten with them."""

import time

import msgspec

from ....hooks import Conversation, Person, PluginApi

PREFIX = "case "
MOST_AN_HOUR = 5


class Case(msgspec.Struct, frozen=True):
    id: str
    identity: str
    asker: Person
    conversation: Conversation
    is_direct: bool
    place: str
    until: float


def is_own_thread(chat: Conversation) -> bool:
    """A Discord thread is about one matter. A Telegram topic is a room that everyone shares."""
    return chat.thread_id is not None and chat.channel == "discord"


def place_of(chat: Conversation) -> str:
    """Where the bot goes quiet: in a thread for everyone, or else in the whole chat for this sender."""
    return chat.key if is_own_thread(chat) else _whole(chat)


def _whole(chat: Conversation) -> str:
    return Conversation(chat.channel, chat.account_id, chat.chat_id).key


class Cases:
    def __init__(self, api: PluginApi) -> None:
        self._api = api

    async def covering(self, chat: Conversation, identity: str) -> Case | None:
        place = place_of(chat)
        if is_own_thread(chat) and await self._api.state.get(place):
            return next((case for case in await self.all() if case.place == place), None)
        stored = await self._api.state_of(identity).get(PREFIX + _whole(chat))
        return stored and msgspec.convert(stored, Case)

    async def named(self, id: str) -> Case | None:
        return next((case for case in await self.all() if case.id == id.removeprefix("#")), None)

    async def all(self) -> list[Case]:
        return [
            msgspec.convert(stored, Case)
            for identity in await self._api.people_with_state()
            for stored in (await self._api.state_of(identity).items(PREFIX)).values()
        ]

    async def save(self, case: Case) -> None:
        if is_own_thread(case.conversation):  # tells others' messages there to look for it
            await self._api.state.set(case.place, True, seconds=max(case.until - time.time(), 1))
        await self._api.state_of(case.identity).set(PREFIX + case.place, case)

    async def close(self, case: Case) -> bool:
        """False if someone else was first, perhaps on another host."""
        seen: list[object] = []
        await self._api.state_of(case.identity).update(PREFIX + case.place, seen.append)
        if is_own_thread(case.conversation):
            await self._api.state.delete(case.place)
        return seen[-1] is not None

    async def may_ask(self, identity: str) -> bool:
        """Counts this request. Each one rings staff's phones."""
        hour = f"asked {time.time() // 3600:.0f}"
        count = await self._api.state_of(identity).update(hour, lambda n: n + 1, default=0, seconds=3600)
        return count <= MOST_AN_HOUR
