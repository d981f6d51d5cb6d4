"""The first step: decides who may talk, and stores what they sent before the platform is acknowledged."""

import asyncio
import contextlib
import logging
import re
import time
from collections.abc import Awaitable, Callable, Container, Sequence

from msgspec.structs import replace

from ...hooks.channel import PRESS_COMMAND
from ...hooks.messages import Conversation, InboundMessage
from ...hooks.pairing import Person, Standing
from ...pairing import UNKNOWN_GROUP, GroupSettings, judge, needs_mention, person_of
from ..store import Store, StoreError
from ..store.database import Written
from ..store.inbox import InboxItem
from ..store.pairing import Profile
from ..store.tracer import MessageTrace, Tracer
from .accounts.routes import AccountRoute
from .chatter import Addresses, Chatter
from .conversations import Conversations
from .questions import Questions
from .roles import with_roles
from .strangers import Strangers

log = logging.getLogger("replylane.pairing")

HEAD_START_SECONDS = 0.005
"""A turn gets this long to reach its model before the sync that lets us acknowledge its message."""
NO_MENTION = "ignored: the bot was not mentioned"
_PRESS = re.compile(rf"{PRESS_COMMAND} ([0-9a-f]{{8}})")
_LANGUAGE_TAG = re.compile(r"[A-Za-z][A-Za-z0-9_-]{1,34}")
_NO_SUCH_BUTTON = "-"


class Admission:
    """One for each account."""

    def __init__(
        self,
        route: AccountRoute,
        store: Store,
        tracer: Tracer,
        conversations: Conversations,
        strangers: Strangers,
        on_language: Callable[[str], None],
    ) -> None:
        self._on_language = on_language
        self._route = route
        self._store = store
        self._tracer = tracer
        self._conversations = conversations
        self._strangers = strangers
        self._chatter = Chatter(route, store)
        self._addresses = Addresses(store)
        self._questions = Questions(route, store)
        self._in_order = asyncio.Lock()
        self._ended_at = 0.0

    async def admit(
        self, messages: Sequence[InboundMessage], write_checkpoints: Callable[[], list[Written]] | None = None
    ) -> None:
        store = self._store
        if store.db.trouble:
            raise StoreError(store.db.trouble)
        if not (messages or write_checkpoints):
            return
        # A channel that comes straight back has more to bring, and a head start would hold that up.
        is_hurried = time.monotonic() - self._ended_at < HEAD_START_SECONDS
        syncing = contextlib.nullcontext if is_hurried else store.db.unsynced
        reading = store.pairing.profiles([person_of(message) for message in messages])
        items: dict[int, tuple[InboxItem, MessageTrace]] = {}
        applications: list[Awaitable[None]] = []
        let_in: set[Conversation] = set()
        async with self._in_order:
            profiles = await reading
            standings: dict[Person, Standing | None] = {
                person: each.standing for person, each in profiles.items()
            }
            for message in messages:
                if message.is_deleted:
                    self._chatter.forget(message)
                    continue
                person, access = person_of(message), self._route.settings
                trace = self._tracer.trace(store.ids.next(), message.conversation, message.sender.id)
                if access.dm_policy != "disabled" and not message.reaction:
                    granted = await self._strangers.redeem(message, standings.get(person), trace)
                    if granted:
                        standings[person] = granted
                        self._with_language(message, profiles)
                        self._note_names(message, profiles, is_admitted=True)
                        let_in.add(message.conversation)
                        continue
                rule = self._route.groups.rule(message.conversation) if message.is_group else None
                if rule and self._lacks_roles(message):
                    message = await with_roles(self._route, message, rule)
                verdict = judge(access, message, standings.get(person), rule)
                if not (verdict.allowed or message.is_group):  # a role in `allow_from` may yet let them in
                    message = await with_roles(self._route, message, None)
                    verdict = judge(access, message, standings.get(person), None)
                with syncing():
                    self._note_names(message, profiles, is_admitted=verdict.allowed)
                if verdict.allowed:
                    let_in.add(message.conversation)
                    message = await self._as_command(message)
                is_group_talk = verdict.allowed and message.is_group and not message.reaction
                if is_group_talk and rule:
                    message = await self._as_meant(trace.id, message, rule, items)
                is_chatter = is_group_talk and needs_mention(message, rule)
                if verdict.may_pair and not (message.button or message.is_edit or message.reaction):
                    applications += self._strangers.apply(message, trace)
                elif verdict.reason == UNKNOWN_GROUP and message.was_mentioned:
                    await self._ask_about_group(message, trace)
                elif not verdict.allowed:
                    trace.note("access", "", f"ignored: {verdict.reason}")
                    if message.sender.is_bot and not message.reaction:
                        self._chatter.keep(trace.id, message, standings.get(person))
                elif is_chatter and not message.album_id:  # an album is judged whole, at intake
                    trace.note("access", "", NO_MENTION)
                    self._chatter.keep(trace.id, message, standings.get(person))
                else:
                    trace.note("access", "", f"admitted: {verdict.reason}")
                    message = self._with_language(message, profiles)
                    queue = self._route.moves.home(message.conversation).key
                    item = InboxItem(trace.id, queue, message, verdict.is_owner, is_staff=verdict.is_staff)
                    items[trace.id] = item, trace
                    if rule:
                        await self._place(item, rule, items)
            if write_checkpoints:  # they must not pass a pairing request that is not yet on disk
                await asyncio.gather(*applications)
            with store.db.atomic(), syncing():
                checkpoints = write_checkpoints() if write_checkpoints else []
                admitted = [each for item, trace in items.values() for each in self._enqueue(item, trace)]
        await asyncio.gather(*applications)
        with syncing():
            advanced = self._advance_cursors(messages, let_in)
        for trace, written in admitted:
            [added] = await written
            if not added:
                trace.note("inbox", "", "ignored: a repeat of an earlier message")
        for written in (*advanced, *checkpoints):
            await written
        if not is_hurried:
            await store.db.sync(after=HEAD_START_SECONDS if admitted else 0)
        self._ended_at = time.monotonic()

    def _note_names(
        self, message: InboundMessage, profiles: dict[Person, Profile], *, is_admitted: bool
    ) -> None:
        """What is new shares the message's commit."""
        known = profiles[person := person_of(message)]
        if (mark := self._store.people.note(message, is_admitted, known.mark)) != known.mark:
            profiles[person] = known._replace(mark=mark)

    def _with_language(self, message: InboundMessage, profiles: dict[Person, Profile]) -> InboundMessage:
        """Remember the sender's language, or fill it in: Discord gives it only with a command or a button."""
        person, given = person_of(message), message.sender.language
        known = profiles[person].language
        if not given:
            return replace(message, sender=replace(message.sender, language=known)) if known else message
        if given != known and _LANGUAGE_TAG.fullmatch(str(given)):
            profiles[person] = profiles[person]._replace(language=given)
            self._store.languages.remember(person, given)
        self._on_language(str(given))
        return message

    async def _as_meant(
        self, id: int, message: InboundMessage, rule: GroupSettings, unstored: Container[int]
    ) -> InboundMessage:
        """The mention may be in an earlier part of the same thought, or be added by an edit."""
        if message.is_edit and message.was_mentioned:
            return await self._chatter.promoted(id, message)
        if rule.threads and await self._questions.is_addressed(message, rule):
            return replace(message, was_mentioned=True)
        if not needs_mention(message, rule):
            return message
        queue = self._route.moves.home(message.conversation).key
        return replace(message, was_mentioned=bool(await self._addresses.begun_in(message, queue, unstored)))

    async def _place(self, item: InboxItem, rule: GroupSettings, unstored: Container[int]) -> None:
        """Settle the conversation of an admitted group message."""
        message, chat = item.message, item.message.conversation
        item.parent_ids = self._route.groups.remember_parents(chat.chat_id)
        if rule.threads:
            begun = await self._addresses.begun_in(message, item.queue, unstored)
            if (own := await self._questions.conversation_for(message, begun)) != chat:
                item.message = replace(message, conversation=own)
                item.queue = self._route.moves.home(own).key
                item.asked_in = chat
                item.owes_thread = own.chain_id is None and not message.is_edit
        if message.was_mentioned:
            self._addresses.add(item)

    def _lacks_roles(self, message: InboundMessage) -> bool:
        """Discord names no roles when a reaction is taken back."""
        is_bare = bool(message.reaction and message.reaction.removed)
        return not message.sender.role_ids and (is_bare or not self._route.channel.gives_roles)

    async def _ask_about_group(self, message: InboundMessage, trace: MessageTrace) -> None:
        groups, chat = self._route.groups, message.conversation
        name = message.chat_name and message.chat_name.partition(" > ")[0]
        by = person_of(message).key
        outcome = await groups.request(groups.outermost(chat.chat_id), name, by, has_joined=False)
        trace.note("access", "", "; ".join(filter(None, [f"ignored: {UNKNOWN_GROUP}", outcome])))

    async def _as_command(self, message: InboundMessage) -> InboundMessage:
        """Turn a typed button into its press, and the channel's command prefix into a slash."""
        prefix = self._route.channel.command_prefix
        if not str(message.text).startswith((prefix, "/")):  # a malformed text is refused later
            return message
        typed = _PRESS.fullmatch(message.text.removeprefix(prefix).removeprefix("/").strip())
        if typed is None or message.is_edit:
            return replace(message, text=self._route.with_slash(message.text))
        press = await self._store.outbox.press(message.conversation, typed[1])
        return replace(
            message,
            text="",
            button=press.data if press else _NO_SUCH_BUTTON,
            message_id=(press and press.message_id) or message.message_id,
            was_mentioned=True,
        )

    def _advance_cursors(
        self, messages: Sequence[InboundMessage], let_in: set[Conversation]
    ) -> list[Written]:
        """Only an admitted conversation gets a cursor, or strangers could make each catch-up as long as they like."""
        cursors = self._store.cursors
        latest = {each.conversation: (each.cursor, each) for each in messages if each.cursor is not None}
        return [
            cursors.advance(chat, position, None if message.is_group else message.sender.id)
            if chat in let_in
            else cursors.skip(chat, position)
            for chat, (position, message) in latest.items()
        ]

    def _enqueue(self, item: InboxItem, trace: MessageTrace) -> list[tuple[MessageTrace, Written]]:
        try:
            return [(trace, self._conversations.enqueue(item))]
        except (TypeError, ValueError) as error:  # offering it again would only hold up those behind it
            log.error(
                "%s: a malformed message was dropped: %s", self._route.account.key, type(error).__name__
            )
            trace.note("inbox", "", "ignored: the channel gave a message that is not valid text or JSON")
            return []
