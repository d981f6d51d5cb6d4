"""The Bot API's fields for each kind of `Content`."""

import time
from collections.abc import Callable

from .contents import (
    Contact,
    Content,
    Forward,
    Link,
    Location,
    Mention,
    Poll,
    Rich,
    Sticker,
    Video,
    VideoNote,
)
from .telegram_rules import Json, utf16_length


def content_fields(content: Content, written: Json, keep: Callable[[bytes], Json]) -> Json:
    """`written` holds the message's text or caption. `keep` stores a file for a later download."""
    match content:
        case Forward(source):
            return {
                "forward_origin": {
                    "type": "hidden_user",
                    "sender_user_name": source,
                    "date": int(time.time()),
                }
            }
        case Link(words, url):
            return _with_entity(written, words, {"type": "text_link", "url": url})
        case Mention(user, name):
            member = {"id": user, "is_bot": False, "first_name": name}
            return _with_entity(written, f"@{name}", {"type": "text_mention", "user": member})
        case Poll(question, options):
            listed = [
                {"persistent_id": str(n), "text": text, "voter_count": 0} for n, text in enumerate(options)
            ]
            flags = (
                "is_closed",
                "is_anonymous",
                "allows_multiple_answers",
                "allows_revoting",
                "members_only",
            )
            poll = {"id": "1", "type": "regular", "question": question, "total_voter_count": 0}
            return {"poll": poll | {"options": listed} | dict.fromkeys(flags, False)}
        case Sticker(emoji):
            shape = {"type": "regular", "width": 512, "height": 512, "is_animated": False, "is_video": False}
            return {"sticker": keep(b"") | shape | {"emoji": emoji}}
        case Location(latitude, longitude, title, address):
            place = {"location": {"latitude": latitude, "longitude": longitude}}
            return place | {"venue": place | {"title": title, "address": address}} if title else place
        case Contact(name, phone):
            return {"contact": {"first_name": name, "phone_number": phone}}
        case VideoNote(data):
            return {"video_note": keep(data) | {"length": 384, "duration": 1}}
        case Video(still, is_gif):
            size = {"width": 320, "height": 180}
            video = keep(b"") | size | {"duration": 1, "thumbnail": keep(still.data) | size}
            return {"animation": video, "document": keep(b"")} if is_gif else {"video": video}
        case Rich(blocks):
            return {"rich_message": {"blocks": list(blocks)}}
        case _:
            raise AssertionError(f"Telegram has no {type(content).__name__}")


def _with_entity(written: Json, words: str, entity: Json) -> Json:
    text = written.get("text") or written["caption"]
    key = "entities" if "text" in written else "caption_entities"
    offset = utf16_length(text[: text.index(words)])
    others = [each for each in written.get(key, ()) if each["offset"] != offset]
    added = entity | {"offset": offset, "length": utf16_length(words)}
    return {key: sorted([*others, added], key=lambda each: each["offset"])}
