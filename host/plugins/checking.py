"""Checks on what a plugin passes in."""

from typing import TypeVar

from ...hooks.messages import Conversation
from ..store.values import checked

T = TypeVar("T")

MAX_VALUE_BYTES = 2**20
MAX_KEY_LENGTH = 500


def checked_argument(value: object, type: type[T], rule: str) -> T:
    """`rule` says what was expected."""
    try:
        return checked(value, type)
    except TypeError as error:
        raise TypeError(f"{rule}: {error}") from None


def checked_text(text: object, name: str) -> str:
    return checked_argument(text, str, f"`{name}` takes a string")


def checked_seconds(seconds: object) -> float:
    if not isinstance(seconds, int | float):
        raise TypeError(f"`seconds` takes a number, not {type(seconds).__name__}")
    return seconds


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
    return checked_argument(given, Conversation, "a Conversation's ids must be strings")
