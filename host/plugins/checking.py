"""Checks on what a plugin passes in."""

from ...hooks.messages import Conversation
from ..store.values import checked

MAX_VALUE_BYTES = 2**20
MAX_KEY_LENGTH = 500


def checked_key(key: object, what: str = "a state key") -> str:
    if not isinstance(key, str) or len(key) > MAX_KEY_LENGTH or "\0" in key:
        raise ValueError(f"{what} is a string of at most {MAX_KEY_LENGTH} characters, with no NUL")
    return key


def checked_name(name: object, what: str) -> str:
    if not name:
        raise ValueError(f"{what} must not be empty")
    return checked_key(name, what)


def checked_conversation(given: object) -> Conversation:
    if not isinstance(given, Conversation):
        raise TypeError(f"expected a Conversation, such as ctx.conversation, not {type(given).__name__}")
    try:
        return checked(given, Conversation)
    except TypeError as error:
        raise TypeError(f"a Conversation's ids must be strings: {error}") from None
