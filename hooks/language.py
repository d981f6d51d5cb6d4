"""The host's own words for a chat. They read as English everywhere, until `translate` is asked for a language."""

import functools
import io
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Self

from .messages import Record

if TYPE_CHECKING:
    from gettext import GNUTranslations

ENGLISH = "en"
LOCALES = Path(__file__).with_name("locales")


class Phrase(Record, frozen=True):
    """A message of the catalogs with its values, in a form that can be stored."""

    template: str
    values: "dict[str, str | int | float | Phrase]" = {}
    plural: str | None = None
    """The English for more than one. The value `count` chooses the form."""
    language: str | None = None
    """Overrules the language that is asked for."""


class Text(str):
    """English that can still be translated. An f-string or `+` gives a bare string, so combine with `join`."""

    phrase: Phrase

    def __new__(cls, phrase: Phrase) -> Self:
        text = super().__new__(cls, _render(phrase, ENGLISH))
        text.phrase = phrase
        return text

    def __getnewargs__(self) -> tuple[Phrase]:  # pyright: ignore[reportIncompatibleMethodOverride]
        return (self.phrase,)


def _(template: str, /, **values: str | float) -> Text:
    """Marks a literal for the catalogs. The values fill its `{names}`, and are translated if they are `Text`."""
    return Text(Phrase(template, _stored(values)))


def ngettext(singular: str, plural: str, /, count: int, **values: str | float) -> Text:
    return Text(Phrase(singular, _stored({"count": count, **values}), plural))


def join(separator: str, parts: Iterable[str]) -> Text:
    values = _stored({f"part{place}": part for place, part in enumerate(parts)})
    return Text(Phrase(separator.join(f"{{{name}}}" for name in values), values))


def either(choices: Iterable[str]) -> str:
    return functools.reduce(
        lambda first, second: _("{first} or {second}", first=first, second=second), choices
    )


def text_of_error(error: BaseException) -> str:
    """As `str(error)`, but still a `Text` if it was raised with one."""
    return error.args[0] if error.args and isinstance(error.args[0], Text) else str(error)


def translate(text: str, language: str, spell: Callable[[str], str] = str) -> str:
    """`language` is one of `languages()`. Anything but a `Text` is somebody's own words, and stays as it is.

    `spell` rewrites the host's words, and not the values that fill them.
    """
    return _render(text.phrase, language, spell) if isinstance(text, Text) else text


def in_language(text: Text, language: str) -> Text:
    """For a reader whose language the sender knows better than the chat does."""
    return Text(Phrase(text.phrase.template, text.phrase.values, text.phrase.plural, language))


@functools.cache
def languages() -> frozenset[str]:
    return frozenset({ENGLISH, *(file.stem for file in LOCALES.glob("*.po"))})


@functools.lru_cache(maxsize=256)
def closest_language(tag: str | None) -> str | None:
    """The one of `languages()` that serves a tag such as `pt-BR`, if any."""
    base, *rest = re.split("[-_]", tag or "")
    choices = (f"{base.lower()}_{''.join(rest[-1:]).upper()}", base.lower())
    return next((each for each in choices if each in languages()), None)


def _stored(values: dict[str, str | float]) -> dict[str, str | int | float | Phrase]:
    return {name: value.phrase if isinstance(value, Text) else value for name, value in values.items()}


class _Number:
    """Takes a language's separators wherever the template gives a format, as in `{count:,}`."""

    def __init__(self, value: float, language: str) -> None:
        self._value = value
        self._language = language

    def __format__(self, spec: str) -> str:
        digits = format(self._value, spec)
        if not spec or self._language == ENGLISH:
            return digits
        sample = translate(_("1,234.5"), self._language)
        return digits.translate({ord(","): sample[1], ord("."): sample[5]})


def _render(phrase: Phrase, language: str, spell: Callable[[str], str] = str) -> str:
    language = phrase.language or language
    count, template = phrase.values.get("count"), phrase.template
    catalog = _catalog(language) if language != ENGLISH and language in languages() and template else None
    if phrase.plural is None or not isinstance(count, int):
        template = catalog.gettext(template) if catalog else template
    elif catalog:
        template = catalog.ngettext(template, phrase.plural, count)
    elif count != 1:
        template = phrase.plural
    values = {name: _shown(value, language, spell) for name, value in phrase.values.items()}
    return spell(template).format_map(values)


def _shown(value: str | float | Phrase, language: str, spell: Callable[[str], str]) -> str | _Number:
    if isinstance(value, Phrase):
        return _render(value, language, spell)
    return value if isinstance(value, str) else _Number(value, language)


@functools.cache
def _catalog(language: str) -> "GNUTranslations":
    """Compiled in memory, so that no `.mo` file can fall behind its source."""
    from gettext import GNUTranslations

    import polib

    return GNUTranslations(io.BytesIO(polib.pofile(str(LOCALES / f"{language}.po")).to_binary()))
