"""Tells each owner the news in their direct chat, and answers the buttons under it."""

import asyncio
import contextlib
import logging
import time
from typing import NamedTuple

from msgspec.json import Decoder

from ....dispatcher.backoff import backoff_seconds
from ....dispatcher.lane import Delivery
from ....dispatcher.outbox import Origin, OutboundMessage
from ....dispatcher.payloads import Notice, as_payload
from ....hooks.channel import Refused
from ....hooks.language import ENGLISH, _, ngettext
from ....hooks.messages import Conversation
from ....hooks.pairing import Person
from ....hooks.tracing import note
from ...cluster import Cluster
from ...config import Config
from ...config.resolved import TERMINAL
from ...inbound.accounts.routes import Routes
from ...inbound.active import ActiveMessage
from ...inbound.builtin_commands import OWNERS_ONLY
from ...inbound.conversations import Conversations
from ...runtime.errors import OperatorError
from ...runtime.tasks import Tasks
from ...store.alerts import TOLD_SCOPE, Situation
from ..operator import Operator
from . import wording
from .news import UNTOLD, Told, catch_up

log = logging.getLogger("replylane.alerts")

OWNERS_SECONDS = 30
FIRST_RETRY_SECONDS = 2
LONGEST_RETRY_SECONDS = 300
EVERYTHING = 1_000_000

_told = Decoder(Told).decode


class _Unreached(NamedTuple):
    failures: int
    not_before: float
    is_refused: bool


class Announcer:
    def __init__(
        self, operator: Operator, cluster: Cluster, routes: Routes, conversations: Conversations, tasks: Tasks
    ) -> None:
        self._operator = operator
        self._store = operator.store
        self._cluster = cluster
        self._routes = routes
        self._conversations = conversations
        self._tasks = tasks
        self._owners: list[Person] = []
        self._owners_until = 0.0
        self._owners_config: Config | None = None
        self._telling: set[Person] = set()
        self._unreached: dict[Person, _Unreached] = {}

    async def look(self, situation: Situation) -> None:
        """Each owner has a task of their own, so one who cannot be reached delays no other."""
        if not any(situation):
            return
        if time.monotonic() > self._owners_until or self._owners_config is not self._operator.config:
            self._owners_config = self._operator.config
            self._owners = [
                each for each in await self._operator.pairing.owners() if each.channel != TERMINAL
            ]
            self._owners_until = time.monotonic() + OWNERS_SECONDS
        for owner in filter(self._may_try, self._owners):
            told = _told_to(owner, situation)
            news = catch_up(told, situation.alerts, situation.held, time.time())
            if told != _told_to(owner, situation):
                self._telling.add(owner)
                task = self._tasks.spawn(self._tell(owner, news is not None), f"alerts for {owner.key}")
                task.add_done_callback(lambda task, owner=owner: self._telling.discard(owner))

    def refused_owners(self) -> list[Person]:
        """Those with whom the platform will not open a direct chat."""
        return [each for each in self._owners if each in self._unreached and self._unreached[each].is_refused]

    async def press(self, active: ActiveMessage) -> Notice:
        verb, _space, what = active.arguments.partition(" ")
        if not active.item.is_owner or verb not in ("retry", "drop"):
            return Notice(OWNERS_ONLY)
        done = 0
        for id in await self._meant(active.person, what):
            with contextlib.suppress(OperatorError):  # someone else was quicker
                decide = self._operator.retry if verb == "retry" else self._operator.drop
                await decide(id, by=active.person.key)
                done += 1
        note("button", verb, f"ran on {done} held")
        self._conversations.remove_buttons(active.message.conversation, wording.tag_of(what))
        if not done:
            return Notice(_("That is no longer held."))
        if verb == "retry":
            return Notice(ngettext("Queued {count} item again.", "Queued {count} items again.", done))
        return Notice(ngettext("Dropped {count} item.", "Dropped {count} items.", done))

    def _may_try(self, owner: Person) -> bool:
        is_resting = owner in self._unreached and time.monotonic() < self._unreached[owner].not_before
        has_route = self._routes.get(owner.channel, owner.account_id) is not None
        return has_route and not is_resting and owner not in self._telling

    async def _meant(self, owner: Person, what: str) -> list[int]:
        """A digest's buttons reach what it told of, and nothing that was held later."""
        situation = await self._store.alerts.situation()
        batches = _told_to(owner, situation).held
        return sorted(
            id
            for key, id in situation.held.items()
            if what in (str(id), f"{wording.BATCH}{batches.get(key)}")
        )

    async def _tell(self, owner: Person, has_news: bool) -> None:
        store = self._store
        chat = await self._chat_of(owner) if has_news else None
        if has_news and chat is None:
            return
        route = self._routes.get(owner.channel, owner.account_id)
        language = await store.languages.of(owner, route.language if route else ENGLISH)
        async with self._cluster.exclusive(f"alerts {owner.key}"):
            situation, owners = await asyncio.gather(
                store.alerts.situation(), self._operator.pairing.owners()
            )
            if owner not in owners:
                self._owners_until = 0
                return
            told = _told_to(owner, situation)
            items = await self._untold_items(told, situation)
            news = catch_up(told, situation.alerts, situation.held, time.time())
            if news and chat is None:
                return  # it has just come due, and the next look finds the chat
            with store.db.atomic():
                if news and chat:
                    held = sorted(items[key] for key in news.held if key in items)
                    for notice, tag in wording.messages(news, held, language):
                        message = OutboundMessage(
                            chat,
                            as_payload(notice, language),
                            origin=Origin(is_alert=True, language=language),
                            is_notice=True,
                            tag=tag,
                        )
                        self._conversations.deliver(Delivery(message, trace=None))
                saved = (
                    store.state.delete(TOLD_SCOPE, owner.key)
                    if told == Told()
                    else store.state.set(TOLD_SCOPE, owner.key, told)
                )
            await saved

    async def _chat_of(self, owner: Person) -> Conversation | None:
        try:
            chat = await self._routes.direct_chat(owner)
        except Exception as error:
            failures = self._unreached[owner].failures + 1 if owner in self._unreached else 1
            if failures == 1:
                log.warning("the owner %s cannot be alerted yet: %r", owner.key, error)
            wait = backoff_seconds(failures, FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS)
            self._unreached[owner] = _Unreached(failures, time.monotonic() + wait, isinstance(error, Refused))
            return None
        self._unreached.pop(owner, None)
        return chat

    async def _untold_items(self, told: Told, situation: Situation) -> dict[str, wording.HeldItem]:
        """Those among them that are undelivered alerts are marked in `told`, and left out."""
        keys = {id: key for key, id in situation.held.items() if key not in told.held}
        if not keys:
            return {}
        rows, unanswered = await asyncio.gather(
            self._store.outbox.rows("held", EVERYTHING), self._store.inbox.held(EVERYTHING)
        )
        told.held |= {keys[row.id]: UNTOLD for row in rows if row.message.origin.is_alert and row.id in keys}
        items = [*map(wording.held_reply, rows), *map(wording.held_message, unanswered)]
        return {keys[item.id]: item for item in items if item.id in keys}


def _told_to(owner: Person, situation: Situation) -> Told:
    return _told(situation.told.get(owner.key, "{}"))
