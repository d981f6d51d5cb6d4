"""Asks owners about each group that waits, with buttons, and answers those."""

import json
import logging
import time
from collections import defaultdict, deque
from collections.abc import Sequence

from ....dispatcher.payloads import Notice
from ....hooks.language import _, in_language, join, ngettext, translate
from ....hooks.messages import Button, Presentation, ReplyPayload
from ....hooks.pairing import Person, deciders
from ....hooks.tracing import note
from ...cluster import Cluster
from ...config.resolved import TERMINAL
from ...inbound.accounts.routes import Routes
from ...inbound.active import ActiveMessage
from ...inbound.builtin_commands import OWNERS_ONLY
from ...inbound.conversations import Conversations
from ...runtime.errors import OperatorError
from ...store.groups import REQUEST_SECONDS, TOLD_SCOPE, Group
from ..operator import Operator

log = logging.getLogger("replylane.pairing")

BUTTON = "group"
SINGLE_NOTICES = 3  # to one owner in any FLOOD_SECONDS; more wait, and become a digest
FLOOD_SECONDS = 60
DIGEST_ROWS = 5
LABELS = {"allow": _("Allow"), "leave": _("Leave")}


class GroupNotices:
    def __init__(
        self, operator: Operator, cluster: Cluster, routes: Routes, conversations: Conversations
    ) -> None:
        self._operator = operator
        self._store = operator.store
        self._cluster = cluster
        self._routes = routes
        self._conversations = conversations
        self._latest: defaultdict[Person, deque[float]] = defaultdict(lambda: deque(maxlen=SINGLE_NOTICES))

    async def announce(self, pending: Sequence[Group]) -> None:
        """Each owner hears of each group once, across crashes and hosts."""
        owners = await self._owners()
        for owner in owners:
            theirs = [each for each in pending if owner in deciders(each.conversation, owners)]
            try:
                if theirs and await self._untold(owner, theirs):
                    await self._tell(owner, theirs)
            except Exception as error:
                log.warning("%s cannot be asked about groups yet: %r", owner.key, error)

    async def press(self, active: ActiveMessage) -> ReplyPayload:
        verb, _space, handle = active.arguments.partition(" ")
        decisions = self._operator.groups
        group = next((each for each in await decisions.groups() if each.handle == handle), None)
        if not active.item.is_owner or (
            group and active.person not in deciders(group.conversation, await self._owners())
        ):
            return Notice(OWNERS_ONLY)
        self._conversations.remove_buttons(active.message.conversation, f"{BUTTON} {handle}")
        if group is None or verb not in LABELS:
            return Notice(_("That button no longer works."))
        if group.standing != "pending":
            return _plain(_("That was already decided, by {person}.", person=str(group.by)))
        decide = decisions.allow if verb == "allow" else decisions.leave
        try:
            await decide(group.key, by=active.person.key)
        except OperatorError as error:
            return _plain(str(error))
        note("button", verb, "ran")
        for route in self._routes:  # so that it holds for the very next message
            await route.groups.load()
        if verb == "allow":
            return _plain(_("I now answer in {group}.", group=_named(group)))
        return _plain(_("I will not answer in {group}, and am leaving it.", group=_named(group)))

    async def _owners(self) -> list[Person]:
        return [each for each in await self._operator.pairing.owners() if each.channel != TERMINAL]

    async def _untold(self, owner: Person, groups: Sequence[Group]) -> list[Group]:
        told = await self._store.state.items(TOLD_SCOPE, bool, f"{owner.key} ")
        return [each for each in groups if _mark(owner, each) not in told]

    async def _tell(self, owner: Person, groups: Sequence[Group]) -> None:
        latest, now = self._latest[owner], time.monotonic()
        room = SINGLE_NOTICES - sum(now - at < FLOOD_SECONDS for at in latest)
        if not room:
            return
        chat = await self._routes.direct_chat(owner)
        language = await self._store.languages.of(owner, self._routes.of(owner).language)
        async with self._cluster.exclusive(f"groups {owner.key}"):
            due = await self._untold(owner, groups)
            with self._store.db.atomic():
                for batch in [due] if len(due) > room else [[each] for each in due]:
                    latest.append(now)
                    tag = None if batch[1:] else f"{BUTTON} {batch[0].handle}"
                    self._conversations.post(chat, _question(batch, language), tag=tag, language=language)
                marks = [
                    self._store.state.set(TOLD_SCOPE, _mark(owner, each), True, REQUEST_SECONDS)
                    for each in due
                ]
            for written in marks:
                await written


def _question(groups: Sequence[Group], language: str) -> ReplyPayload:
    shown, is_digest = groups[-DIGEST_ROWS:], len(groups) > 1
    lines: list[str] = [
        ngettext(
            "I was added to {count} group, and will not answer there until you allow it:",
            "I was added to {count} groups, and will not answer there until you allow it. The latest:",
            len(groups),
        )
    ]
    rows: list[tuple[Button, ...]] = []
    for number, group in enumerate(shown, 1):
        lines.append(f"{number}. {_named(group)}" if is_digest else _named(group))
        suffix = f" {number}" if is_digest else ""
        rows.append(
            tuple(
                Button(translate(label, language) + suffix, f"{BUTTON}:{verb} {group.handle}")
                for verb, label in LABELS.items()
            )
        )
    if not is_digest and shown[0].by:
        lines.append(_("From: {person}", person=shown[0].by))
    if len(groups) > len(shown):
        lines.append(_("For all of them, run: replylane groups list"))
    text = in_language(join("\n", lines), language)
    return ReplyPayload(text, presentation=Presentation(tuple(rows), plain=True))


def _named(group: Group) -> str:
    """Anyone can choose the name, so it is quoted, and the id follows."""
    return f"{json.dumps(group.name, ensure_ascii=False)} ({group.key})" if group.name else group.key


def _mark(owner: Person, group: Group) -> str:
    return f"{owner.key} {group.handle} {group.at}"


def _plain(text: str) -> ReplyPayload:
    return ReplyPayload(text, presentation=Presentation(plain=True))
