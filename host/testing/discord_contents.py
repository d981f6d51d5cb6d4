"""Discord's fields for each kind of `Content`."""

from collections.abc import Callable

from .contents import Content, Embed, Forward, Link, Mention, Poll, Sticker
from .discord_gateway import Json
from .platform import Upload


def content_fields(content: Content, message: Json, link: Callable[[Upload], str]) -> Json:
    """Gives the changes to `message`. `link` stores a file and gives its address."""
    text = message["content"]
    match content:
        case Forward():
            snapshot = {
                "content": text,
                "attachments": message["attachments"],
                "mentions": message["mentions"],
            }
            emptied: Json = {"content": "", "attachments": [], "mentions": []}
            return emptied | {"message_snapshots": [{"message": snapshot}], "message_reference": {"type": 1}}
        case Link(words, url):
            return {"content": text.replace(words, f"[{words}]({url})", 1)}
        case Mention(user, name):
            member = {"id": str(user), "username": f"user{user}", "global_name": name}
            return {
                "content": text.replace(f"@{name}", f"<@{user}>"),
                "mentions": [*message["mentions"], member],
            }
        case Poll(question, options):
            answers = [{"answer_id": n, "poll_media": {"text": each}} for n, each in enumerate(options, 1)]
            return {"poll": {"question": {"text": question}, "answers": answers}}
        case Sticker(emoji):
            return {"sticker_items": [{"id": "1", "name": emoji, "format_type": 1}]}
        case Embed(title, description, fields, image):
            embed: Json = {"type": "rich", "title": title, "description": description}
            embed["fields"] = [{"name": name, "value": value} for name, value in fields.items()]
            if image:
                embed["image"] = {"url": f"https://example.org/{image.name}", "proxy_url": link(image)}
            return {"embeds": [embed]}
        case _:
            raise AssertionError(f"Discord has no {type(content).__name__}")
