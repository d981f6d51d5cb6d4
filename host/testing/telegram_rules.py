"""What the simulated Telegram refuses, in the Bot API's words."""

import math
import re
import time
from collections import defaultdict, deque
from typing import Any

from ...hooks.messages import Button

Json = dict[str, Any]

MAX_DOWNLOAD = 20 * 2**20

_STYLES = {
    "bold",
    "italic",
    "underline",
    "strikethrough",
    "spoiler",
    "code",
    "pre",
    "blockquote",
    "text_link",
}
_LINK = re.compile(r"tg://\S+|https?://[^\s/]+\.[^\s/]+(/.*)?", re.IGNORECASE)
_IMAGE = re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8|RIFF....WEBP", re.DOTALL)


class ApiError(Exception):
    def __init__(self, status: int, description: str, **parameters: float) -> None:
        self.status = status
        self.body: Json = {"ok": False, "error_code": status, "description": description}
        if parameters:
            self.body["parameters"] = parameters


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise ApiError(400, f"Bad Request: {complaint}")


def too_many_requests(seconds: float) -> ApiError:
    return ApiError(429, f"Too Many Requests: retry after {seconds}", retry_after=seconds)


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def checked_text(request: Json, *, caption: bool = False) -> str:
    """Also drops the entities past the hundredth, as Telegram does without a word."""
    text: str = request.get("caption" if caption else "text", "")
    require("parse_mode" not in request, "this simulator reads entities, but no parse_mode")
    units = text.encode("utf-16-le")
    if caption:
        require(len(units) <= 2 * 1024, "message caption is too long")
    else:
        require(len(units) <= 2 * 4096, "message is too long")
    entities: list[Json] = request.get("caption_entities" if caption else "entities", [])
    del entities[100:]
    for entity in entities:
        start = 2 * int(entity["offset"])
        end = start + 2 * int(entity["length"])
        require(entity["type"] in _STYLES, "can't parse MessageEntity: Unsupported type specified")
        require(
            0 <= start <= end <= len(units), "can't parse entities: entity ends after the end of the text"
        )
        cuts_a_pair = any(edge < len(units) and 0xDC <= units[edge + 1] <= 0xDF for edge in (start, end))
        require(not cuts_a_pair, "can't parse entities: entity is in a middle of a UTF-16 symbol")
        if entity["type"] == "text_link":
            require(
                _LINK.fullmatch(entity["url"]), f"entity URL '{entity['url']}' is invalid: Wrong HTTP URL"
            )
    return text


def checked_buttons(request: Json) -> list[Button]:
    rows: list[list[Json]] = request.get("reply_markup", {}).get("inline_keyboard", [])
    buttons = [Button(key["text"], key.get("callback_data"), key.get("url")) for row in rows for key in row]
    require(len(buttons) <= 100 and all(len(row) <= 8 for row in rows), "reply markup is too long")
    for button in buttons:
        if button.url is None:
            require(1 <= len((button.data or "").encode()) <= 64, "BUTTON_DATA_INVALID")
        else:
            require(_LINK.fullmatch(button.url), "BUTTON_URL_INVALID")
    return buttons


def check_upload(data: bytes, *, photo: bool) -> None:
    if len(data) > 50 * 2**20:
        raise ApiError(413, "Request Entity Too Large")
    require(data, "file must be non-empty")
    if photo:
        require(len(data) <= 10 * 2**20, f"file of size {len(data)} bytes is too big for a photo")
        require(_IMAGE.match(data), "IMAGE_PROCESS_FAILED")


def checked_commands(request: Json) -> dict[str, str]:
    commands: dict[str, str] = {entry["command"]: entry["description"] for entry in request["commands"]}
    require(len(commands) <= 100, "BOT_COMMANDS_TOO_MUCH")
    # Undocumented: bot authors report refusals from about 5,000 characters in all.
    require(sum(map(len, commands.values())) <= 5000, "BOT_COMMANDS_TOO_MUCH")
    for name, description in commands.items():
        require(re.fullmatch(r"[a-z0-9_]{1,32}", name), "BOT_COMMAND_INVALID")
        require(1 <= len(description) <= 256, "BOT_COMMAND_DESCRIPTION_INVALID")
    return commands


class FloodControl:
    """One message a second in a chat, with bursts of three; 20 a minute in a group; 30 a second in all."""

    def __init__(self) -> None:
        self._recent: defaultdict[int | None, deque[float]] = defaultdict(lambda: deque(maxlen=30))

    def admit(self, chat: int) -> int:
        """Count a message and return 0, or return the seconds to wait."""
        now = time.monotonic()
        limits = [(chat, 3, 3), (None, 30, 1), *([(chat, 20, 60)] if chat < 0 else [])]
        waits = [
            self._recent[key][-count] + seconds - now
            for key, count, seconds in limits
            if len(self._recent[key]) >= count
        ]
        if (wait := max(waits, default=0)) > 0:
            return math.ceil(wait)
        self._recent[chat].append(now)
        self._recent[None].append(now)
        return 0
