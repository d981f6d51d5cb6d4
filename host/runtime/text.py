"""Measures and cuts text that is meant for a model."""

BYTES_PER_TOKEN = 3  # on the safe side for English, about right for code and CJK


def tokens_in(text: str) -> int:
    return (len(text) if text.isascii() else len(text.encode(errors="replace"))) // BYTES_PER_TOKEN


def shorten(text: str, characters: int) -> str:
    if len(text) <= characters:
        return text
    half = max(1, characters // 2)
    return f"{text[:half]}\n[… {len(text) - 2 * half} characters left out …]\n{text[-half:]}"


def one_line_name(name: str | None) -> str:
    """A name cannot start a line of its own and pass for another speaker."""
    return " ".join((name or "").replace("[", "(").replace("]", ")").split())[:100]


def beginning(text: str, tokens: int) -> str:
    """As much as `tokens` hold, up to the end of a line if one is near."""
    size = tokens * BYTES_PER_TOKEN
    head = text[:size].encode(errors="replace")[:size].decode(errors="ignore")
    line_end = head.rfind("\n") + 1
    return head[:line_end] if len(head) < len(text) and line_end > len(head) // 2 else head
