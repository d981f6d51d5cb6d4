"""The other end of a channel that you wrote: its users, and what they see."""

import asyncio
import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Literal

from aiohttp import web

from ...hooks.messages import Button
from .platform import BotMessage, Fault, SimulatedPlatform, Upload, UserEvent


class CustomPlatform(SimulatedPlatform):
    """Set `channel` and `plugins`, write `settings` and `say`, and call `posted` for each message of the bot's.

    An HTTP service goes in `routes`. For any other, extend `__aenter__` and `__aexit__`.
    `say`, `press` and `react` may be `async def`, and a message's id may be a string.
    For the abilities that the channel declares, write `press`, call `deleted` and `typed`, and keep `reactions`.
    """

    plugins: Mapping[str, object] = {}
    """What registers the channel, by plugin id. `Bot` loads it."""

    def __init__(self) -> None:
        super().__init__()
        self._message_ids = itertools.count(1)
        self._actions: list[asyncio.Task[Any]] = []
        self._record_user_events()

    @property
    def is_received(self) -> bool:
        while self._actions and self._actions[0].done():
            self._actions.pop(0).result()  # a call that failed must fail the test
        return not self._actions and super().is_received

    @property
    def connected(self) -> bool:
        return True

    def routes(self) -> Iterable[web.RouteDef]:
        return ()

    def sender_id(self, user: int) -> str:
        """The `Sender.id` that the channel gives this user."""
        return str(user)

    def next_fault(self, chat: int) -> Fault | None:
        """Ask before taking a send, and act out the answer.

        `cut_before` drops the connection, `cut_after` posts first, and `hang` never answers.
        """
        return self._next_fault(chat)

    def posted(
        self,
        chat: int,
        text: str,
        message_id: int | str | None = None,
        *,
        buttons: Iterable[Button] = (),
        upload: Upload | None = None,
    ) -> Any:
        """Record a message of the bot's and give its id. Under a `message_id` that it had before, it is an edit."""
        message_id = message_id or next(self._message_ids)
        self.chats[chat][message_id] = BotMessage(message_id, text, buttons=list(buttons), upload=upload)
        self._show(chat, text)
        return message_id

    def deleted(self, chat: int, message_id: int | str) -> None:
        self.chats[chat].pop(message_id, None)

    def typed(self, chat: int, *, is_typing: bool = True) -> None:
        """Record that the bot showed its typing sign, or took it away."""
        self.typing[chat] += is_typing
        (self.typing_now.add if is_typing else self.typing_now.discard)(chat)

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
        """Wrap the subclass's calls, since a test may make them without going through `Bot`."""

        def record(name: str, describe: Callable[..., UserEvent]) -> None:
            setattr(self, name, partial(self._act, getattr(self, name), describe))

        def said(user: int, text: str, *more: Any, **details: Any) -> UserEvent:
            return UserEvent("message", text=text, sender_id=self.sender_id(user))

        def did(kind: Literal["press", "reaction"], user: int, *more: Any, **details: Any) -> UserEvent:
            return UserEvent(kind, sender_id=self.sender_id(user))

        record("say", said)
        record("press", partial(did, "press"))
        record("react", partial(did, "reaction"))

    def _act(
        self, action: Callable[..., Any], describe: Callable[..., UserEvent], /, *args: Any, **details: Any
    ) -> Any:
        """An `async def` starts by itself, after those before it. Await what it gives for the result."""
        outcome = action(*args, **details)
        event = describe(*args, **details)
        self.in_transit.add(event)

        def name_event(result: Any) -> Any:
            if event.kind == "message":
                event.id = str(result)
            return result

        async def in_turn(before: list[asyncio.Task[Any]]) -> Any:
            if before:
                await asyncio.wait(before)
            return name_event(await outcome)

        if not inspect.isawaitable(outcome):
            return name_event(outcome)
        self._actions.append(asyncio.create_task(in_turn(self._actions[-1:])))
        return self._actions[-1]
