"""A hand-off from start to end: tells staff, carries a direct chat's messages both ways, and hands back."""

import asyncio
import json
import mimetypes
import re
import secrets
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from ....hooks import (
    Attachment,
    Conversation,
    InboundMessage,
    Person,
    PluginApi,
    Presentation,
    ReplyPayload,
    SentMessage,
)
from ....hooks.channel import NotSent, Refused
from ....hooks.language import Text, _, join, translate
from .cases import Case, Cases, place_of
from .settings import HandoffSettings

LOOK_SECONDS = 20
SEND_SECONDS = 10
PIECE_CHARACTERS = 1400  # one platform message, so that each has the id that a reply to it needs

NOBODY = _("I cannot reach a person right now. Please try again later.")
BACK = _("The bot is answering here again.")
FILE_LOST = _("A file could not be passed on.")


class CannotHandOff(Exception):
    def __init__(self, why: Text) -> None:
        super().__init__(why)
        self.why = why


class Desk:
    def __init__(self, api: PluginApi, settings: HandoffSettings) -> None:
        self.cases = Cases(api)
        self._api = api
        self._settings = settings

    async def open(self, message: InboundMessage, identity: str, question: str) -> None:
        """Raises `CannotHandOff`."""
        chat = message.conversation
        if await self.cases.covering(chat, identity):
            raise CannotHandOff(_("Staff have been told already. Send /bot to talk to the bot again."))
        if not await self.cases.may_ask(identity):
            raise CannotHandOff(_("You have asked for a person several times. Please try again later."))
        asker = Person(chat.channel, chat.account_id, message.sender.id)
        case = Case(
            secrets.token_hex(4), identity, asker, chat, not message.is_group, place_of(chat), self._due()
        )
        notices = await self._tell_staff(case, await self._request(case, message, question), has_button=True)
        await self.cases.save(case)
        if not await _any_goes_out(notices):
            await self.cases.close(case)
            await self._api.alert("staff", "someone asked for a person, and staff could not be told")
            raise CannotHandOff(NOBODY)
        await self._api.clear_alert("staff")
        if (
            case.is_direct
            and message.attachments
            and not await self._pass_files(chat, message.attachments, await self._staff_chats(), case)
        ):
            await self._tell_asker(case, FILE_LOST)
        words = _(
            "I have told the staff, and will keep quiet until a person hands back or you press the button."
        )
        await self._tell_asker(case, words, has_button=True)

    async def to_staff(self, case: Case, message: InboundMessage) -> Text | None:
        """Gives what its sender must be told."""
        text = message.text
        for start in range(0, len(text), PIECE_CHARACTERS):
            words = join(":\n", [_named(message), text[start : start + PIECE_CHARACTERS]])
            if not await _any_goes_out(await self._tell_staff(case, words)):
                return NOBODY
        is_whole = not message.attachments or await self._pass_files(
            case.conversation, message.attachments, await self._staff_chats(), case
        )
        return None if is_whole else FILE_LOST

    async def to_asker(
        self, case: Case, text: str, source: Conversation, files: Sequence[Attachment]
    ) -> Text:
        """Gives what the member of staff is told."""
        await self.cases.save(replace(case, until=self._due()))
        if not await self._pass_files(source, files, [case.conversation]):
            return FILE_LOST
        if text.strip():
            words = translate(_("From the staff: {text}", text=text), await self._api.language_of(case.asker))
            outcome = await (await self._api.post(case.conversation, words)).outcome(SEND_SECONDS)
            if outcome.status != "delivered":
                return _("That has not reached them: {reason}", reason=outcome.reason or outcome.status)
        return _("Sent.")

    async def hand_back(self, case: Case, news: Text) -> None:
        if await self.cases.close(case):
            await self._tell_asker(case, BACK)
            await self._tell_staff(case, news)

    async def watch_the_clock(self) -> None:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            for case in await self.cases.all():
                if case.until < time.time():
                    await self.hand_back(case, _("The time is up, so the bot has taken over again."))

    def _due(self) -> float:
        return time.time() + self._settings.minutes * 60

    async def _request(self, case: Case, message: InboundMessage, question: str) -> Text:
        lines: list[str] = [_("{person} asks for a person.", person=_named(message))]
        if case.is_direct:
            lines.append(_("Reply to this message to answer them, or write /answer {id} TEXT.", id=case.id))
        else:
            link = await self._api.message_link(case.conversation, message.message_id)
            lines.append(link or message.chat_name or case.conversation.key)
        if question:
            lines += ["", question[:PIECE_CHARACTERS] + "…" * (len(question) > PIECE_CHARACTERS)]
        return join("\n", lines)

    async def _staff_chats(self) -> dict[Conversation, Person | None]:
        """Each with its one reader, if it has one."""
        if chat := self._settings.staff_conversation:
            return {chat: None}
        chats: dict[Conversation, Person | None] = {}
        for owner in await self._api.pairing.owners():
            try:
                chats[await self._api.direct_chat(owner)] = owner
            except (NotSent, Refused, LookupError) as error:
                self._api.log.warning("%s cannot be told of a hand-off: %r", owner.key, error)
        return chats

    async def _tell_staff(self, case: Case, words: Text, *, has_button: bool = False) -> list[SentMessage]:
        label = _("Hand back") if has_button else None
        posts: list[SentMessage] = []
        for chat, reader in (await self._staff_chats()).items():
            try:
                posts.append(await self._say(chat, reader, join(" ", [f"#{case.id}", words]), case, label))
            except LookupError as error:
                self._api.log.error("staff_chat: %s", error)
        return posts

    async def _tell_asker(self, case: Case, words: Text, *, has_button: bool = False) -> None:
        await self._say(
            case.conversation, case.asker, words, case, _("Back to the bot") if has_button else None
        )

    async def _say(
        self, chat: Conversation, reader: Person | None, words: Text, case: Case, label: Text | None
    ) -> SentMessage:
        """Plain, so that an asker's words cannot hide a link, and out of the history that staff's model reads."""
        language = await self._api.language_of(reader or Person(chat.channel, chat.account_id, ""))
        buttons = ((self._api.button(translate(label, language), "back", case.id),),) if label else ()
        payload = ReplyPayload(translate(words, language), presentation=Presentation(buttons, plain=True))
        return await self._api.post(chat, payload, in_history=False)

    async def _pass_files(
        self,
        source: Conversation,
        files: Sequence[Attachment],
        chats: Iterable[Conversation],
        case: Case | None = None,
    ) -> bool:
        for file in files:
            try:
                data = await self._api.download(source, file)
            except (NotSent, Refused) as error:
                self._api.log.warning("a file in a hand-off cannot be fetched: %s", error)
                return False
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, _file_name(file))
                await asyncio.to_thread(path.write_bytes, data)
                payload = ReplyPayload(case and f"#{case.id}", str(path), trusted_local_media=True)
                posts = [await self._api.post(chat, payload, in_history=False) for chat in chats]
                if "delivered" not in [(await each.outcome(3 * SEND_SECONDS)).status for each in posts]:
                    return False
        return True


async def _any_goes_out(posts: Sequence[SentMessage]) -> bool:
    """One that waits for the platform will."""
    outcomes = await asyncio.gather(*(each.outcome(SEND_SECONDS) for each in posts))
    return any(each.status in ("delivered", "pending") for each in outcomes)


def _named(message: InboundMessage) -> str:
    """In quotes, so that a name cannot pass for the bot's words."""
    sender = message.sender
    name = json.dumps(sender.name or sender.username or "", ensure_ascii=False)
    return f"{name} ({message.conversation.channel} {sender.id})"


def _file_name(file: Attachment) -> str:
    name = re.sub(r"[^\w.-]", "_", file.name or "")[-60:].strip(".")
    return name or f"file{mimetypes.guess_extension(file.mime_type or '') or ''}"
