"""Text as FTS5 is given it. Its tokenizer needs spaces, so scripts without them become pairs of characters."""

import unicodedata

import regex

TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* Co M*'"
MAX_TERMS = 32

_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}]+")
_WORD = regex.compile(r"[\p{L}\p{N}\p{M}]+")
_COMPOUND = regex.compile(r"[a-z0-9]+(?:[-_.][a-z0-9]+)+")
# Questions are full of these and manuals are not, so they would pass for rare and telling words.
_FILLERS = regex.compile(
    "an?|about|am|and|are|at|be|but|by|can|could|did|do|does|for|from|get|has|have|how|i|if|in|into|is|it|me|my|of"
    "|on|or|our|please|s|should|so|t|that|the|there|this|to|want|was|we|what|when|where|which|who|why|will|with"
    "|would|you|your"
)


def searchable(text: str) -> str:
    """A run's last character stands alone too, so that each character starts a token."""
    if text.isascii():
        return text
    return _UNSPACED.sub(lambda run: f" {' '.join(_pairs(run[0]))} {run[0][-1]} ", _normal(text))


def terms_of(query: str) -> list[str]:
    """As FTS5 expressions. Each is quoted, so nothing in a query is syntax."""
    query = _normal(query).lower()
    words = _WORD.findall(_UNSPACED.sub(" ", query))
    runs = _UNSPACED.findall(query)
    telling = [word for word in words if not _FILLERS.fullmatch(word)] or ([] if runs else words)
    terms = [*map(_inflected, telling), *(f'"{name}"' for name in _COMPOUND.findall(query))]
    for run in runs:
        terms += [f'"{pair}"' for pair in _pairs(run)] or [f'"{run}"*']
    return list(dict.fromkeys(terms))[:MAX_TERMS]


def _inflected(word: str) -> str:
    """The stemmer knows only English. In other alphabets, any ending will do."""
    return f'"{word}"' if word.isascii() or len(word) < 6 else f'"{word[:-2]}"*'


def _normal(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]
