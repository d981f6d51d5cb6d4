"""The bodies of the requests that post a message or register commands."""

import base64
import logging
import re
from collections.abc import Container, Mapping
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from discord import Locale

from ...hooks.channel import Chunk, Refused
from ...hooks.language import _, closest_language, translate
from ...hooks.messages import Button, is_url
from .. import voice

log = logging.getLogger(__name__)

MAX_UPLOAD = 20 * 2**20
MAX_COMMANDS = 100
NO_PINGS: dict[str, Any] = {"parse": [], "replied_user": False}
REPEAT_PAD = "\u2063"
"""Tells apart buttons with the same data, since a `custom_id` must be unique in its message."""
SUPPRESS_EMBEDS = 1 << 2
IS_VOICE_MESSAGE = 1 << 13
_FLAT_WAVEFORM = base64.b64encode(bytes([96]) * 64).decode()  # the real one would take a decoder
_IMAGES = {".gif", ".jpeg", ".jpg", ".png", ".webp"}


def message_body(chunk: Chunk) -> dict[str, Any]:
    taken: set[str] = set()
    rows = [{"type": 1, "components": [_button(button, taken) for button in row]} for row in chunk.buttons]
    body = {"content": chunk.text, "components": rows, "allowed_mentions": NO_PINGS}
    shows_embeds = chunk.link_previews or (chunk.media and is_url(chunk.media))  # which goes as an embed
    return body if shows_embeds else body | {"flags": SUPPRESS_EMBEDS}


def _button(button: Button, taken: set[str]) -> dict[str, Any]:
    label = shorten(button.label, 80)  # an emoji counts twice
    if button.url:
        return {"type": 2, "style": 5, "label": label, "url": button.url}
    custom_id = button.data or label
    while custom_id in taken:
        custom_id += REPEAT_PAD
    taken.add(custom_id)
    return {"type": 2, "style": 2, "label": label, "custom_id": custom_id}


def shorten(text: str, units: int) -> str:
    return text.encode("utf-16-le")[: units * 2].decode("utf-16-le", "ignore")


def embed(url: str) -> dict[str, Any]:
    """Discord fetches the URL, so the host never does."""
    path = PurePosixPath(urlsplit(url).path)
    if path.suffix.lower() in _IMAGES:
        return {"image": {"url": url}}
    return {"title": shorten(path.name or url, 256), "url": url}


def file_field(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_UPLOAD + 1)
    except OSError as error:
        raise Refused(f"cannot read {path.name}: {error.strerror}") from None
    if len(data) > MAX_UPLOAD:
        raise Refused(f"{path.name} is larger than Discord's limit of {MAX_UPLOAD >> 20} MiB")
    name = re.sub(r"[\x00-\x1f\x7f]", "_", path.name)  # it goes into a header
    return {"name": "files[0]", "value": data, "filename": name, "content_type": "application/octet-stream"}


def voice_fields(file: dict[str, Any]) -> dict[str, Any]:
    """What makes a message of this one file a voice message."""
    about = {"duration_secs": voice.seconds_of(file["value"]), "waveform": _FLAT_WAVEFORM}
    return {"flags": IS_VOICE_MESSAGE, "attachments": [{"id": 0, "filename": file["filename"], **about}]}


def slash_commands(
    commands: Mapping[str, str], language: str, translations: Mapping[str, Mapping[str, str]]
) -> list[Any]:
    """One bad name would make Discord refuse them all. Those left out still work when typed as a message."""
    names = [name for name in commands if re.fullmatch(r"[-\w]{1,32}", name) and name == name.lower()]
    del names[MAX_COMMANDS:]
    if left_out := commands.keys() - names:
        log.warning("Discord's menu cannot list these commands: %s", ", ".join(sorted(left_out)))
    locales = _locales(translations)
    hint = _("What follows the command")
    option = {
        "type": 3,
        "name": "text",
        "description": translate(hint, language),
        "description_localizations": {locale: translate(hint, each) for locale, each in locales.items()},
    }
    return [
        {
            "name": name,
            "description": _description(commands, name),
            "description_localizations": {
                locale: _description(translations[each], name) for locale, each in locales.items()
            },
            "options": [option],
            # Only in servers that have the bot, and in its own direct chats: it cannot post elsewhere.
            "integration_types": [0],
            "contexts": [0, 1],
        }
        for name in names
    ]


def _description(commands: Mapping[str, str], name: str) -> str:
    return shorten(commands[name].strip() or name, 100)


def _locales(available: Container[str]) -> dict[str, str]:
    """Each of Discord's locales that one of these languages serves, with that language."""
    served = {locale.value: closest_language(locale.value) for locale in Locale}
    return {locale: language for locale, language in served.items() if language and language in available}


def menu_of(commands: list[Any]) -> dict[str, object]:
    """What to compare, since Discord returns commands with more fields than it was given."""
    return {
        command["name"]: [
            (each["name"], each["description"], each.get("description_localizations") or {})
            for each in (command, *command.get("options", ()))
        ]
        for command in commands
    }
