"""Mends the slips that models make with code fences, which would turn the rest of a reply into code."""

import re

_FENCE_LINE = re.compile(r"(?P<before>[^`]*+)```(?P<language>[\w+#.-]*+)[ \t]*+")
_CONTAINER = re.compile(r"[\s>]*(?:>|[-+*] |\d+[.)] )\s*")

Fence = tuple[int, str, str]
"""A line's number, what stands before its backticks, and the language after them."""


def mend_fences(text: str) -> str:
    """Text is changed only if it leaves a block open as written, and none once mended."""
    if "```" not in text or "````" in text or "~~~" in text:
        return text
    lines = text.split("\n")
    fences = [
        (number, found["before"], found["language"])
        for number, line in enumerate(lines)
        if "```" in line and (found := _FENCE_LINE.fullmatch(line))
    ]
    # A fence right after a list or quote marker is a proper one, whose block only the parser can follow.
    if not _leaves_a_block_open(fences) or any(_CONTAINER.fullmatch(before) for _, before, _ in fences):
        return text
    opened: list[Fence] = []
    for number, before, language in fences:
        follows_text = bool(before.strip())
        if not opened:
            if not follows_text or before.rstrip().endswith(":"):  # as in "Run this: ```sh"
                opened.append((number, before, language))
        elif language:
            if not follows_text:  # a block inside a block, as in a README
                opened.append((number, before, language))
        else:
            first, lead, name = opened.pop()
            if not opened:
                # Four backticks, so that no fence inside ends the block.
                indent = next((margin for margin in (lead, before) if not margin.strip()), "")
                lines[first] = f"{lead}\n{indent}````{name}" if lead.strip() else f"{lead}````{name}"
                lines[number] = f"{before}\n{indent}````" if follows_text else f"{before}````"
    return text if opened else "\n".join(lines)


def _leaves_a_block_open(fences: list[Fence]) -> bool:
    is_open = False
    for _, before, language in fences:
        if not before.strip() and not (is_open and language):
            is_open = not is_open
    return is_open
