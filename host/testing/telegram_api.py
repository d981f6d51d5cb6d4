"""The side of the simulated Telegram that a bot talks to: the Bot API's methods."""

import asyncio
import itertools
import json
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from aiohttp import web
from telegram.constants import ReactionEmoji

from . import telegram_rules as rules
from .platform import BotMessage, SimulatedPlatform, Upload
from .telegram_rules import ApiError, Json, require
from .telegram_updates import UpdateQueue

_WRITES = {"sendMessage", "sendPhoto", "sendVoice", "sendDocument", "editMessageText", "editMessageCaption"}
_NESTED = {
    "entities",
    "caption_entities",
    "reply_markup",
    "reply_parameters",
    "allowed_updates",
    "commands",
    "reaction",
}
_ADMIN_RIGHTS = (
    *("can_be_edited", "is_anonymous", "can_manage_chat", "can_delete_messages", "can_manage_video_chats"),
    *("can_restrict_members", "can_promote_members", "can_change_info", "can_invite_users"),
    *("can_post_stories", "can_edit_stories", "can_delete_stories"),
)


class BotApi(SimulatedPlatform):
    def __init__(self, *, bot_id: int = 7_000_000_001, username: str = "lane_bot") -> None:
        super().__init__()
        self.menus: dict[str, dict[str, str]] = {}
        """The translations of `commands`, by language."""
        self.bot: Json = {"id": bot_id, "is_bot": True, "first_name": "Lane", "username": username}
        self.token = f"{bot_id}:simulated-token-of-a-simulated-bot0"
        """The one token that is accepted. Change it to revoke the old one."""
        self.takes_no_voice: set[int] = set()
        """The chats whose person has turned voice notes off."""
        self.privacy_mode = False
        """Whether groups deliver only the commands and replies that are meant for the bot."""
        self.admins: defaultdict[int, set[int]] = defaultdict(set)
        """The people among each group's administrators."""
        self.bot_status: dict[int, str] = {}
        """By group, from `add_bot` on: `member`, `administrator` or `left`."""
        self.updates = UpdateQueue()
        self.calls = Counter[str]()
        """How often each Bot API method was called, whatever came of it."""
        self.drafts: dict[int, str] = {}
        self._stoppable_drafts: dict[int, int | None] = {}
        self.unanswered_presses: set[str] = set()
        self.unfetchable: set[str] = set()
        """Media URLs that Telegram fails to get. Any other counts as fetched; none is really requested."""
        self.local_folder: Path | None = None
        """Set it to act as a self-hosted server in `--local` mode, which names files on its disk."""
        self._ids = itertools.count(2)  # 1 is the General topic's
        self._groups: dict[int, Json] = {}
        self._topics: dict[tuple[int, int], Json] = {}
        self._moved: dict[int, int] = {}
        self._said: dict[int, Json] = {}
        self._user_reactions: dict[tuple[int, int], list[Json]] = {}
        self._files: dict[str, bytes] = {}
        self._flood = rules.FloodControl()
        self._methods: dict[str, Callable[[Json], object]] = {
            "getMe": lambda _: self.bot | {"can_read_all_group_messages": not self.privacy_mode},
            "setWebhook": self.updates.set_webhook,
            "deleteWebhook": self.updates.set_webhook,
            "getWebhookInfo": lambda _: self.updates.webhook_info(),
            "sendMessage": self._send,
            "sendPhoto": lambda request: self._send(request, "photo"),
            "sendVoice": lambda request: self._send(request, "voice"),
            "sendDocument": lambda request: self._send(request, "document"),
            "editMessageText": self._edit,
            "editMessageCaption": lambda request: self._edit(request, caption=True),
            "deleteMessage": self._delete,
            "setMessageReaction": self._react,
            "sendMessageDraft": self._draft,
            "sendChatAction": self._chat_action,
            "answerCallbackQuery": self._answer_press,
            "setMyCommands": self._set_commands,
            "getFile": self._get_file,
            "getChatAdministrators": self._administrators,
            "getChatMember": lambda request: self._bot_as(
                self.bot_status.get(self._chat_id(request), "administrator")
            ),
            "leaveChat": lambda request: self._change_status(self._chat_id(request), "left", self.bot),
        }

    def routes(self) -> Iterable[web.RouteDef]:
        return [
            web.route("*", "/bot{token}/{method}", self._serve),
            web.get("/file/bot{token}/files/{file_id}", self._serve_file),
        ]

    async def __aexit__(self, *error: object) -> None:
        await self.updates.close()
        await super().__aexit__(*error)

    async def _serve(self, http: web.Request) -> web.Response:
        method = http.match_info["method"]
        self.calls[method] += 1
        try:
            request = await _parameters(http)
            if http.match_info["token"] != self.token:
                raise ApiError(401, "Unauthorized")
            if method == "getUpdates":
                return web.json_response({"ok": True, "result": await self.updates.get_updates(request)})
            if method not in self._methods:
                raise ApiError(404, "Not Found")
            fault = self._next_fault(self._chat_id(request)) if method in _WRITES else None
            match fault and fault.kind:
                case "rate_limit" if fault:
                    raise rules.too_many_requests(fault.retry_after)
                case "unavailable":
                    return web.Response(status=502, text="<h1>502 Bad Gateway</h1>", content_type="text/html")
                case "refused":
                    raise ApiError(403, "Forbidden: bot was blocked by the user")
                case "hang":
                    return await asyncio.Future[web.Response]()
                case "cut_before":
                    return _cut(http)
                case _:
                    result = self._methods[method](request) or True
            return _cut(http) if fault else web.json_response({"ok": True, "result": result})
        except ApiError as error:
            self.rate_limited += error.status == 429
            return web.json_response(error.body, status=error.status)

    async def _serve_file(self, http: web.Request) -> web.Response:
        data = self._files.get(http.match_info["file_id"])
        if http.match_info["token"] != self.token or data is None:
            return web.json_response(ApiError(404, "Not Found").body, status=404)
        self.downloads += 1
        return web.Response(body=data)

    def _send(self, request: Json, media: str | None = None) -> Json:
        chat = self._chat_id(request)
        text = rules.checked_text(request, caption=media is not None)
        require(media or text.strip(), "message text is empty")
        thread = int(request.get("message_thread_id", 0)) or None
        require(thread is None or (chat, thread) in self._topics, "message thread not found")
        reply: Json = request.get("reply_parameters", {})
        reply_to = reply.get("message_id")
        if reply_to and self._find(chat, reply_to) is None:
            require(reply.get("allow_sending_without_reply"), "message to be replied not found")
            reply_to = None
        buttons = rules.checked_buttons(request)
        require(media != "voice" or chat not in self.takes_no_voice, "VOICE_MESSAGES_FORBIDDEN")
        upload = self._upload(request[media], photo=media == "photo") if media else None
        self._spend(chat)
        message = BotMessage(next(self._ids), text, thread, reply_to, buttons, upload, request)
        self.chats[chat][message.id] = message
        self.drafts.pop(chat, None)
        self._show(chat, text)
        return self._as_json(chat, message)

    def _upload(self, source: Upload | str, *, photo: bool) -> Upload:
        if isinstance(source, Upload):
            rules.check_upload(source.data, photo=photo)
            return source
        require(source.startswith(("http://", "https://")), "wrong file identifier/HTTP URL specified")
        require(source not in self.unfetchable, "failed to get HTTP URL content")
        mime_type = "image/jpeg" if photo else "application/octet-stream"
        return Upload(source.rpartition("/")[2], mime_type, url=source)

    def _edit(self, request: Json, *, caption: bool = False) -> Json:
        chat = self._chat_id(request)
        require(int(request["message_id"]) in self.chats[chat], "message to edit not found")
        message = self.chats[chat][int(request["message_id"])]
        missing = "caption" if caption else "text"
        require(caption == (message.upload is not None), f"there is no {missing} in the message to edit")
        text, buttons = rules.checked_text(request, caption=caption), rules.checked_buttons(request)
        require(caption or text.strip(), "message text is empty")
        restyled = any(request.get(key) != message.raw.get(key) for key in ("entities", "caption_entities"))
        require(restyled or (text, buttons) != (message.text, message.buttons), "message is not modified")
        self._spend(chat)
        message.text, message.buttons, message.raw = text, buttons, request
        self._show(chat, text)
        return self._as_json(chat, message)

    def _delete(self, request: Json) -> None:
        deleted = self.chats[self._chat_id(request)].pop(int(request["message_id"]), None)
        require(deleted, "message to delete not found")

    def _react(self, request: Json) -> None:
        message_id = int(request["message_id"])
        require(self._find(self._chat_id(request), message_id), "message to react not found")
        chosen = [each.get("emoji") for each in request.get("reaction", ())]
        require(len(chosen) < 2, "REACTIONS_TOO_MANY")
        require(set(chosen) <= {each.value for each in ReactionEmoji}, "REACTION_INVALID")
        self.reactions[message_id] = set(chosen)

    def _draft(self, request: Json) -> None:
        chat = self._chat_id(request)
        require(chat > 0, "TEXTDRAFT_PEER_INVALID")
        require(int(request.get("draft_id", 0)), "RANDOM_ID_INVALID")
        text = rules.checked_text(request)
        self._spend(chat)
        self.drafts[chat] = text
        self._stoppable_drafts[chat] = int(request["draft_id"]) if request.get("can_stop") else None
        if text:
            self._show(chat, text)

    def _chat_action(self, request: Json) -> None:
        self.typing[self._chat_id(request)] += 1

    def _answer_press(self, request: Json) -> None:
        press = request["callback_query_id"]
        require(press in self.unanswered_presses, "query is too old or query ID is invalid")
        self.unanswered_presses.remove(press)

    def _set_commands(self, request: Json) -> None:
        language = request.get("language_code") or ""
        rules.require(len(language) in (0, 2), "invalid language code specified")
        if language:
            self.menus[language] = rules.checked_commands(request)
        else:
            self.commands = rules.checked_commands(request)

    def _get_file(self, request: Json) -> Json:
        file_id = request.get("file_id", "")
        require(file_id in self._files, "invalid file_id")
        if self.local_folder:
            path = self.local_folder / self.token / "documents" / file_id
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self._files[file_id])
            return self._file_json(file_id) | {"file_path": str(path)}
        require(len(self._files[file_id]) <= rules.MAX_DOWNLOAD, "file is too big")
        return self._file_json(file_id) | {"file_path": f"files/{file_id}"}

    def _administrators(self, request: Json) -> list[Json]:
        people = (
            {"id": id, "is_bot": False, "first_name": "Admin"} for id in self.admins[self._chat_id(request)]
        )
        return [{"status": "administrator", "user": each} for each in (*people, self.bot)]

    def _bot_as(self, status: str) -> Json:
        rights = dict.fromkeys(_ADMIN_RIGHTS if status == "administrator" else (), False)
        return {"status": status, "user": self.bot} | rights

    def _change_status(self, chat: int, status: str, by: Json) -> None:
        old = self._bot_as(self.bot_status.get(chat, "member" if status == "left" else "left"))
        self.bot_status[chat] = status
        change = {"chat": self._groups[chat], "from": by, "date": int(time.time()), "old_chat_member": old}
        self.updates.push({"my_chat_member": change | {"new_chat_member": self._bot_as(status)}})

    def _file_json(self, file_id: str) -> Json:
        return {"file_id": file_id, "file_unique_id": file_id, "file_size": len(self._files[file_id])}

    def _chat_id(self, request: Json) -> int:
        """Every positive number is a user who has started the bot."""
        given = str(request.get("chat_id"))
        chat = int(given) if given.removeprefix("-").isdecimal() else 0
        if chat in self._moved:
            upgraded = "Bad Request: group chat was upgraded to a supergroup chat"
            raise ApiError(400, upgraded, migrate_to_chat_id=self._moved[chat])
        require(chat > 0 or chat in self._groups, "chat not found")
        if self.bot_status.get(chat) == "left":
            raise ApiError(403, "Forbidden: bot is not a member of the group chat")
        return chat

    def _spend(self, chat: int) -> None:
        if self.enforce_rate_limits and (wait := self._flood.admit(chat)):
            raise rules.too_many_requests(wait)

    def _find(self, chat: int, message_id: int) -> Json | None:
        if message := self.chats[chat].get(message_id):
            return self._as_json(chat, message)
        said = self._said.get(message_id)
        return said if said and said["chat"]["id"] == chat else None

    def _as_json(self, chat: int, message: BotMessage) -> Json:
        body = {"caption" if message.upload else "text": message.text}
        return self._envelope(message.id, self.bot, chat, message.thread) | body

    def _envelope(self, message_id: int, sender: Json, chat: int, thread: int | None = None) -> Json:
        where = self._groups[chat] if chat < 0 else {"id": chat, "type": "private"}
        message: Json = {"message_id": message_id, "from": sender, "chat": where, "date": int(time.time())}
        return message | {"message_thread_id": thread, "is_topic_message": True} if thread else message


async def _parameters(http: web.Request) -> Json:
    if http.content_type == "application/json":
        return json.loads(await http.read() or b"{}")
    request: Json = {}
    for name, value in (*http.query.items(), *(await http.post()).items()):
        if isinstance(value, web.FileField):
            with value.file as file:
                request[name] = Upload(value.filename, value.content_type, file.read())
        else:
            request[name] = json.loads(value) if name in _NESTED or name == "drop_pending_updates" else value
    return request


def _cut(http: web.Request) -> web.Response:
    if http.transport:
        http.transport.abort()
    return web.Response()
