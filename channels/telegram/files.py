"""Describes the files in a Telegram message, for a later download."""

from typing import Any

from ...hooks.messages import Attachment

MAX_DOWNLOAD = 20 * 2**20
PHOTO_TYPES = ("image/jpeg", "image/png", "image/webp")
FILE_FIELDS = ("animation", "video", "video_note", "photo", "voice", "audio", "document")
"""An animation also fills `document`, so it comes first."""


def unreadable(field: str) -> Attachment:
    return Attachment("other", "", name=field.replace("_", " "))


def attachment_of(field: str, file: Any) -> Attachment:
    """`file` is the JSON of one of `FILE_FIELDS`."""
    if not file or field in ("animation", "video"):
        return unreadable(field)
    if field == "photo":
        file = max(file, key=lambda size: (size.get("file_size", 0) <= MAX_DOWNLOAD, size["width"]))
    ref = file["file_id"]
    size = file.get("file_size")
    mime_type = file.get("mime_type")
    match field:
        case "photo":
            return Attachment("image", ref, "image/jpeg", size=size)
        case "voice":
            return Attachment("audio", ref, mime_type, "voice.ogg", size)
        case "video_note":  # transcription services take the sound from an MP4
            return Attachment("audio", ref, "video/mp4", "video_note.mp4", size)
        case "audio":
            return Attachment("audio", ref, mime_type, file.get("file_name"), size)
        case _:
            kind = "image" if mime_type in PHOTO_TYPES else "document"
            return Attachment(kind, ref, mime_type, file.get("file_name"), size)
