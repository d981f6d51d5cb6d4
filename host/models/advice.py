"""What an operator is told of a failed call: the provider's words without anyone's text, and what to do."""

import re

from ...hooks.models import ModelRequest

RUN = 12
"""So many characters in a row that are also in the request count as a quote from it."""
MAX_CHARACTERS = 280

_QUOTED = re.compile(r"""(?<=['"`])[^'"`]+(?=['"`])""")
_ESCAPES = re.compile(r"(\\+u[0-9a-fA-F]{4} ?)+")
_FIXES = {
    "auth": "Check the model's `api_key`, and that the key may use this model.",
    "quota": "Add credit at the provider, or raise its spending limit.",
    "rate_limit": "If this is frequent, raise the provider's limits or add `fallbacks`.",
    "unavailable": "Check that the server at the model's `base_url` is up. `fallbacks` can answer meanwhile.",
    "broken_stream": "Check any proxy before the model's `base_url`.",
    "overflow": "Set the model's `context_window` to what the server really takes.",
    "rejected": "Check the model's settings. `replylane doctor` tries them.",
}
_NOT_FOUND = "Check the model's `name` and `base_url`. `replylane doctor` tries them."


def advice(kind: str, words: str) -> str:
    return _NOT_FOUND if words.startswith("HTTP 404") else _FIXES.get(kind, "")


def without_quotes(words: str, request: ModelRequest) -> str:
    """Validation and moderation errors repeat what was sent, which a trace must not hold."""
    words = _ESCAPES.sub("…", " ".join(words.split()))[:MAX_CHARACTERS]
    texts = [message.content for message in request.messages]
    texts += [call.arguments for message in request.messages for call in message.tool_calls]
    sent = " ".join(" ".join([request.system_prompt, *texts]).split())
    is_quote = [False] * len(words)
    runs = [
        (start, start + RUN) for start in range(len(words) - RUN + 1) if words[start : start + RUN] in sent
    ]
    short = [each.span() for each in _QUOTED.finditer(words) if any(text.endswith(each[0]) for text in texts)]
    for start, end in runs + short:
        is_quote[start:end] = [True] * (end - start)
    return re.sub(
        "…+", "…", "".join("…" if hidden else each for each, hidden in zip(words, is_quote, strict=True))
    )
