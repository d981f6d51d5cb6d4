"""A Telegram message's typed text, with what its entities add to the meaning."""

import re

from telegram import Message, MessageEntity

_MARKS = {"strikethrough": ("~~", "~~"), "pre": ("```\n", "\n```")}
_QUOTES = ("blockquote", "expandable_blockquote")
_BOT_NAME = re.compile(r"@\w+bot[,:\s]", re.I | re.A)


def plain_text(message: Message) -> str:
    return message.text or message.caption or ""


def marked_text(message: Message) -> str:
    """Struck, quoted and preformatted words mean something else than plain ones, so they get Markdown's marks."""
    text = plain_text(message)
    entities = [e for e in message.entities or message.caption_entities if e.type in (*_MARKS, *_QUOTES)]
    if not entities or text.startswith("/"):
        return text
    units = text.encode("utf-16-le")
    inserts: list[tuple[int, str]] = []
    for entity in entities:
        start = 2 * entity.offset
        end = start + 2 * entity.length
        if entity.type in _QUOTES:
            breaks = [at + 2 for at in range(start, end - 2, 2) if units[at : at + 2] == b"\n\0"]
            inserts += ((at, "> ") for at in (start, *breaks))
        elif entity.type != "pre" or end - start < len(units):  # alone, it may be a pasted pairing code
            opening, closing = _MARKS[entity.type]
            inserts += [(start, opening), (end, closing)]
    for at, mark in sorted(inserts, key=lambda insert: insert[0])[
        ::-1
    ]:  # equals keep their order in the text
        units = units[:at] + mark.encode("utf-16-le") + units[at:]
    return units.decode("utf-16-le", "replace")


def names_bot(message: Message, bot_id: int, username: str) -> bool:
    """Only Telegram's own entities count, so an e-mail address or a URL names nobody."""

    def is_bot(entity: MessageEntity) -> bool:
        if entity.type not in ("mention", "bot_command"):
            return entity.user is not None and entity.user.id == bot_id
        words = message.parse_entity(entity) if message.text else message.parse_caption_entity(entity)
        return words.lower().endswith(f"@{username.lower()}")

    return any(map(is_bot, message.entities or message.caption_entities))


def opens_with_a_bot(message: Message) -> bool:
    """A bot's username ends in "bot"."""
    return _BOT_NAME.match(plain_text(message)) is not None


def without_address(text: str, username: str) -> str:
    """Drops an `@bot` that opens the text or goes with a command. Elsewhere it is a part of the sentence."""
    handle = rf"(?i:@{re.escape(username)})"
    rest = re.sub(rf"^\s*{handle}(?:[,:]|\s)\s*", "", text)
    if rest.startswith("/"):
        rest = re.sub(rf" ?{handle}\b", "", rest)
    return rest or text  # a bare mention stays, so that there is something to answer
