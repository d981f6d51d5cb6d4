"""Ranks short texts by the words that they share with a query."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import TypeVar

Key = TypeVar("Key")

MAX_QUERY_CHARACTERS = 1000

_UNSPACED = "\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af"  # Thai, Lao, Japanese, Chinese, Korean
_TERMS = rf"(?=([{_UNSPACED}]{{2}}))|([^\W{_UNSPACED}]{{2,5}})[^\W{_UNSPACED}]*"


def terms_of(query: str) -> list[str]:
    """A term is a word's first five letters, or two neighbouring characters of a script without spaces."""
    query = query[:MAX_QUERY_CHARACTERS].casefold()
    return sorted({pair or stem for pair, stem in re.findall(_TERMS, query)} or query.split())


def ranked(texts: Mapping[Key, str], query: str) -> list[Key]:
    """The keys of the texts that share terms with the query, best first, then last first. Rare terms count for more."""
    folded = {key: texts[key].casefold() for key in reversed(list(texts))}
    scores = Counter(dict.fromkeys(folded, 0))
    for term in terms_of(query):
        having = [key for key, text in folded.items() if term in text]
        for key in having:
            scores[key] += 10**6 * len(term) // len(having)
    return [key for key, score in scores.most_common() if score]
