"""The other end of a channel that you wrote: its users, and what they see."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from aiohttp import web

from .platform import BotMessage, Fault, SimulatedPlatform, UserEvent


class CustomPlatform(SimulatedPlatform):
    """Set `channel` and `plugins`, write `settings` and `say`, and call `posted` for each message of the bot's.

    An HTTP service goes in `routes`. For any other, extend `__aenter__` and `__aexit__`.
    """

    plugins: Mapping[str, object] = {}
    """What registers the channel, by plugin id. `Bot` loads it."""

    def __init__(self) -> None:
        super().__init__()
        self._message_ids = itertools.count(1)
        self._record_user_events()

    @property
    def connected(self) -> bool:
        return True

    def routes(self) -> Iterable[web.RouteDef]:
        return ()

    def sender_id(self, user: int) -> str:
        """The `Sender.id` that the channel gives this user."""
        return str(user)

    def next_fault(self, chat: int) -> Fault | None:
        """Ask before taking a send, and act out the answer."""
        return self._next_fault(chat)

    def posted(self, chat: int, text: str, message_id: int | None = None) -> int:
        """Record a new message of the bot's and give its id, or with `message_id` an edit."""
        message_id = message_id or next(self._message_ids)
        self.chats[chat][message_id] = BotMessage(message_id, text)
        self._show(chat, text)
        return message_id

    async def catch_up(self) -> None:
        """With a real server between, wait until the users have got all that it has accepted."""

    def group(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} has no groups")

    def thread(self, group: int) -> int:
        raise NotImplementedError(f"{type(self).__name__} has no threads")

    def edit(self, message_id: int, text: str) -> None:
        raise NotImplementedError(f"the users of {type(self).__name__} cannot edit")

    def press(self, user: int, label: str, *, chat: Any = None) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no buttons")

    def _record_user_events(self) -> None:
        """Wrap the subclass's `say` and `press`, since a test may call them without going through `Bot`."""
        say, press = self.say, self.press

        def recorded_say(user: int, text: str, *more: Any, **details: Any) -> int:
            message_id = say(user, text, *more, **details)
            self.in_transit.add(UserEvent("message", str(message_id), text, self.sender_id(user)))
            return message_id

        def recorded_press(user: int, label: str, *more: Any, **details: Any) -> None:
            press(user, label, *more, **details)
            self.in_transit.add(UserEvent("press", sender_id=self.sender_id(user)))

        self.say = recorded_say
        self.press = recorded_press
