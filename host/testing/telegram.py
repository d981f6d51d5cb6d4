"""A simulated Telegram, strict about the Bot API's limits. This is the side that a test plays: the users."""

import itertools
import re
import time
from typing import Any

from .contents import Content, Forward
from .platform import Upload
from .server import until
from .telegram_api import BotApi
from .telegram_contents import content_fields
from .telegram_rules import Json, utf16_length

_ENTITY = re.compile(
    r"(?P<url>https?://\S+)|(?P<email>[\w.+-]{1,64}@[\w-]+\.[\w.]+)"
    r"|(?<![\w/])(?P<bot_command>/\w{1,64}(@\w{3,32})?)(?![\w/])|(?<!\w)(?P<mention>@\w{4,32})(?!\w)",
    re.ASCII,
)


class SimulatedTelegram(BotApi):
    """Privacy mode starts off, unlike a new bot's. Message ids are unique across chats."""

    channel = "telegram"

    @property
    def settings(self) -> dict[str, Any]:
        return {"token": self.token, "api_root": self.url}

    @property
    def connected(self) -> bool:
        return self.updates.poll_is_waiting or bool(self.updates.webhook_url)

    @property
    def is_received(self) -> bool:
        return not self.updates.pending  # an update is acknowledged once it is stored or ignored

    def group(self, name: str | None = None) -> int:
        chat = -4_000_000_000 - next(self._ids)
        self._groups[chat] = {"id": chat, "type": "group", "title": name or f"Group {-chat}"}
        return chat

    def add_bot(self, user: int, group: int, *, admin: bool = False) -> None:
        """From now on, only as an admin does the bot get this group's reactions, or pass privacy mode."""
        self._change_status(group, "administrator" if admin else "member", _user(user))

    def remove_bot(self, user: int, group: int) -> None:
        self._change_status(group, "left", _user(user))

    def thread(self, group: int, name: str | None = None) -> int:
        """The bot counts as the topic's opener: the case that most looks like a reply to it."""
        if group < 0:
            self._groups[group] = self._groups[group] | {"type": "supergroup", "is_forum": True}
        topic = next(self._ids)
        created = {"forum_topic_created": {"name": name or f"Topic {topic}", "icon_color": 0x6FB9F0}}
        self._topics[group, topic] = self._envelope(topic, self.bot, group, topic) | created
        return topic

    def say(
        self,
        user: int,
        text: str,
        *,
        chat: int | None = None,
        thread: int | None = None,
        mention: bool = False,
        reply_to: int | None = None,
        uploads: tuple[Upload, ...] = (),
        name: str | None = None,
        is_bot: bool = False,
        content: Content | None = None,
        language: str | None = None,
        fields: Json | None = None,
    ) -> int:
        """`fields` go into the message as they are, such as `sender_chat` or `sticker`."""
        chat = chat or user
        if mention:
            handle = f"@{self.bot['username']}"
            command = re.match(r"/\w+", text)
            text = f"{command[0]}{handle}{text[command.end() :]}" if command else f"{handle} {text}".strip()
        shared: Json = dict(fields or {})
        if reply_to and (quoted := self._find(chat, reply_to)):
            shared["reply_to_message"] = {key: quoted[key] for key in quoted if key != "reply_to_message"}
            if chat < 0 and not thread:
                shared["message_thread_id"] = quoted.get("message_thread_id", reply_to)
        elif thread:
            shared["reply_to_message"] = self._topics[chat, thread]
        if len(uploads) > 1:
            shared["media_group_id"] = str(next(self._ids))
        contents = [self._attach(upload) for upload in uploads] or [{}]
        contents[0] |= _written(text, caption=bool(uploads))
        if isinstance(content, Forward):  # each item of an album says so
            shared |= content_fields(content, {}, self._keep)
        elif content:
            contents[0] |= content_fields(content, contents[0], self._keep)
        sender = _user(user, name, is_bot) | ({"language_code": language} if language else {})
        messages = [self._envelope(next(self._ids), sender, chat, thread) | shared | c for c in contents]
        for message in messages:
            self._said[message["message_id"]] = message
            self._announce("message", message)
        return messages[0]["message_id"]

    def paste(self, user: int, text: str, *, chat: int | None = None) -> list[int]:
        """Send a long text as the apps do, cut into messages of 4,096 characters."""
        return [self.say(user, text[at : at + 4096], chat=chat) for at in range(0, len(text), 4096)]

    def edit(self, message_id: int, text: str) -> None:
        old = self._said[message_id]
        kept = {key: value for key, value in old.items() if not key.endswith("entities")}
        message = kept | _written(text, caption="text" not in old) | {"edit_date": int(time.time())}
        self._said[message_id] = message
        self._announce("edited_message", message)

    def press(self, user: int, label: str, *, chat: int | None = None) -> None:
        chat = chat or user
        for message in reversed(self.messages(chat)):
            for button in message.buttons:
                if button.label == label and button.data:
                    press = str(next(self._ids))
                    self.unanswered_presses.add(press)
                    query = {
                        "id": press,
                        "from": _user(user),
                        "chat_instance": str(chat),
                        "data": button.data,
                    }
                    self.push({"callback_query": query | {"message": self._as_json(chat, message)}})
                    return
        raise AssertionError(f"chat {chat} has no button {label!r}")

    def react(
        self, user: int, message_id: int, emoji: str, *, chat: int | None = None, remove: bool = False
    ) -> None:
        """As for a user without Premium, a new reaction replaces their last."""
        message = self._find(chat or user, message_id)
        assert message, f"chat {chat or user} has no message {message_id}"
        old = self._user_reactions.get((user, message_id), [])
        new = [] if remove else [{"type": "emoji", "emoji": emoji}]
        self._user_reactions[user, message_id] = new
        if self.bot_status.get(message["chat"]["id"], "administrator") != "administrator":
            return
        change = {"chat": message["chat"], "message_id": message_id, "user": _user(user)}
        self.push(
            {
                "message_reaction": change
                | {"date": int(time.time()), "old_reaction": old, "new_reaction": new}
            }
        )

    def stop_draft(self, user: int) -> None:
        """Press the stop button of the draft in this user's direct chat."""
        draft_id = self._stoppable_drafts.pop(user, None)
        assert draft_id and self.drafts.pop(user, None), f"chat {user} has no draft with a stop button"
        chat = {"id": user, "type": "private", "first_name": _user(user)["first_name"]}
        self.push({"stopped_message_generation": {"chat": chat, "draft_id": draft_id}})

    def delete(self, message_id: int) -> None:
        """Delete a message from `say`. Telegram does not tell the bot."""
        del self._said[message_id]

    def migrate(self, group: int, *, announce: bool = True) -> int:
        """Make a group a supergroup and return its new id. Unannounced, the bot learns it from a send."""
        new = self._moved[group] = group - 10**12
        self._groups[new] = self._groups[group] | {"id": new, "type": "supergroup"}
        if announce:
            for chat, notice in (
                (group, {"migrate_to_chat_id": new}),
                (new, {"migrate_from_chat_id": group}),
            ):
                self.push({"message": self._envelope(next(self._ids), _user(1), chat) | notice})
        return new

    def push(self, update: Json) -> None:
        """Queue an update as it is, however malformed, under the next `update_id`."""
        self.updates.push(update)

    def redeliver(self, message_id: int) -> None:
        """Deliver a message from `say`, or its last edit, once more."""
        message = self._said[message_id]
        self.push({"edited_message" if "edit_date" in message else "message": message})

    async def restart_update_ids(self, first: int = 1) -> None:
        """As after a silent week: once all is acknowledged, the poll ends empty and ids begin anew."""
        await until(lambda: not self.updates.pending)
        self.updates.ids = itertools.count(first)
        if self.updates.poll_is_waiting:
            self.updates.wake()
            await until(lambda: self.updates.poll_is_waiting)

    def hang_polls(self, count: int = 1) -> None:
        """The next polls get no answer at all. The one that is waiting ends first, as usual."""
        self.updates.hang_polls = count
        self.updates.wake()

    def _announce(self, kind: str, message: Json) -> None:
        status = self.bot_status.get(message["chat"]["id"])
        if status == "left":
            return
        if self.privacy_mode and message["chat"]["id"] < 0 and status != "administrator":
            answers_bot = message.get("reply_to_message", {}).get("from") is self.bot
            if not (
                answers_bot or re.match(rf"/\w+(@{self.bot['username']})?(\s|$)", message.get("text", ""))
            ):
                return
        self.push({kind: message})

    def _attach(self, upload: Upload) -> Json:
        file = self._keep(upload.data)
        if upload.mime_type in ("image/jpeg", "image/png"):
            thumbnail = self._keep(upload.data[:4]) | {"width": 90, "height": 60}
            return {"photo": [thumbnail, file | {"width": 1280, "height": 853}]}
        file["mime_type"] = upload.mime_type
        if upload.mime_type == "audio/ogg":
            return {"voice": file | {"duration": 1}}
        family = upload.mime_type.partition("/")[0]
        file["file_name"] = upload.name
        if family == "audio":
            return {"audio": file | {"duration": 1}}
        if family == "video":
            return {"video": file | {"duration": 1, "width": 1280, "height": 720}}
        return {"document": file}

    def _keep(self, data: bytes) -> Json:
        file_id = f"file{next(self._ids)}"
        self._files[file_id] = data
        return self._file_json(file_id)


def _user(user: int, name: str | None = None, is_bot: bool = False) -> Json:
    return {"id": user, "is_bot": is_bot, "first_name": name or f"User {user}"}


def _written(text: str, *, caption: bool) -> Json:
    """A text or a caption, with the entities that Telegram finds in it by itself."""
    if not text:
        return {}
    written: Json = {"caption" if caption else "text": text}
    if "@" in text or "/" in text:
        written["caption_entities" if caption else "entities"] = [
            {"type": m.lastgroup, "offset": utf16_length(text[: m.start()]), "length": utf16_length(m[0])}
            for m in _ENTITY.finditer(text)
        ]
    return written
