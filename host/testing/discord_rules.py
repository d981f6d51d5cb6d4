"""What Discord checks in a request, and the errors with which it answers."""

import re
from typing import Any

import msgspec
from aiohttp import web

from ...hooks.messages import Button
from .discord_gateway import Json

MAX_UPLOAD = 20 * 2**20


def answer(body: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    """With no charset, as Discord sends it."""
    data = msgspec.json.encode(body)
    return web.Response(body=data, status=status, headers=headers, content_type="application/json")


class ApiError(Exception):
    def __init__(self, status: int, code: int, message: str) -> None:
        self.response = answer({"code": code, "message": message}, status)


class TooManyRequests(ApiError):
    def __init__(self, retry_after: float, *, is_global: bool = False) -> None:
        headers = {"Retry-After": str(int(retry_after) + 1), "Via": "1.1 google"}
        headers |= {"X-RateLimit-Global": "true"} if is_global else {"X-RateLimit-Scope": "user"}
        body = {"message": "You are being rate limited.", "retry_after": retry_after, "global": is_global}
        self.response = answer(body, 429, headers)


def require(condition: object, field: str) -> None:
    if not condition:
        raise ApiError(400, 50035, f"Invalid Form Body: {field}")


def _fits(text: object, most: int, least: int = 1) -> bool:
    """Counts UTF-16 units, the strictest reading of Discord's "characters"."""
    return isinstance(text, str) and least <= len(text.encode("utf-16-le")) // 2 <= most


def check_message(body: Json, *, has_file: bool) -> None:
    content: str = body.get("content") or ""
    require(_fits(content, 2000, 0), "content")
    require(len(str(body.get("nonce", ""))) <= 25, "nonce")
    for embed in body.get("embeds", ()):
        require(_fits(embed.get("title", ""), 256, 0), "embeds.title")
    if body.get("flags", 0) & 1 << 13:  # a voice message
        if content or body.get("embeds") or body.get("components"):
            raise ApiError(400, 50159, "Voice messages do not support additional content")
        if not has_file or len(body.get("attachments", ())) != 1:
            raise ApiError(400, 50160, "Voice messages must have a single audio attachment")
        if not {"duration_secs", "waveform"} <= set(body["attachments"][0]):
            raise ApiError(400, 50161, "Voice messages must have supporting metadata")
    if not (content.strip() or has_file or body.get("embeds") or body.get("components")):
        raise ApiError(400, 50006, "Cannot send an empty message")


def buttons_of(body: Json) -> list[Button]:
    rows: list[Json] = body.get("components") or []
    require(len(rows) <= 5 and all(1 <= len(row["components"]) <= 5 for row in rows), "components")
    buttons: list[Button] = []
    for button in (button for row in rows for button in row["components"]):
        data, url = button.get("custom_id"), button.get("url")
        require(_fits(button.get("label"), 80), "components.label")
        if button["style"] == 5:
            require(
                data is None and _fits(url, 512) and re.match("(https?|discord)://", url), "components.url"
            )
        else:
            unique = all(other.data != data for other in buttons)
            require(url is None and _fits(data, 100) and unique, "components.custom_id")
        buttons.append(Button(button["label"], data, url))
    return buttons


_LOCALES = {
    *(
        "bg",
        "cs",
        "da",
        "de",
        "el",
        "en-GB",
        "en-US",
        "es-419",
        "es-ES",
        "fi",
        "fr",
        "hi",
        "hr",
        "hu",
        "id",
        "it",
    ),
    *(
        "ja",
        "ko",
        "lt",
        "nl",
        "no",
        "pl",
        "pt-BR",
        "ro",
        "ru",
        "sv-SE",
        "th",
        "tr",
        "uk",
        "vi",
        "zh-CN",
        "zh-TW",
    ),
}


def check_commands(commands: list[Json]) -> None:
    require(len(commands) <= 100, "commands")
    for entry in (entry for command in commands for entry in (command, *command.get("options", ()))):
        name = entry["name"]
        require(re.fullmatch(r"[-\w]{1,32}", name) and name == name.lower(), "name")
        require(_fits(entry.get("description"), 100), "description")
        translations: Json = entry.get("description_localizations") or {}
        for locale, text in translations.items():
            require(locale in _LOCALES and _fits(text, 100), "description_localizations")


def menus_by_locale(commands: list[Json]) -> dict[str, dict[str, str]]:
    menus: dict[str, dict[str, str]] = {}
    for command in commands:
        translations: Json = command.get("description_localizations") or {}
        for locale, text in translations.items():
            menus.setdefault(locale, {})[command["name"]] = text
    return menus


def without_localizations(entries: list[Json]) -> list[Json]:
    """Discord lists commands so, unless it is asked `with_localizations`."""
    return [
        {
            key: without_localizations(value) if key == "options" else value
            for key, value in entry.items()
            if not key.endswith("_localizations")
        }
        for entry in entries
    ]


def pings(body: Json, replied_to: Json | None) -> list[str]:
    """The mentions that would notify someone. Without `allowed_mentions`, all do."""
    allowed: dict[str, Any] = body.get("allowed_mentions") or {
        "parse": ["everyone", "users", "roles"],
        "replied_user": True,
    }
    found: list[str] = []
    for mention in re.finditer(r"@everyone|@here|<@[!&]?(\d+)>", body.get("content") or ""):
        kind = "everyone" if not mention[1] else "roles" if "&" in mention[0] else "users"
        if kind in allowed.get("parse", ()) or mention[1] in allowed.get(kind, ()):
            found.append(mention[0])
    if replied_to and allowed.get("replied_user"):
        found.append(f"<@{replied_to['author']['id']}>")
    return found
