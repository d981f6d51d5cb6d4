"""Visible text with its styles: what the parser gives and the splitter cuts."""

from bisect import bisect_right

from ...hooks.channel import Span

EMPHASIS = ("bold", "italic", "strike")

_RANK = {"quote": 0, "pre": 1}


class StyledText:
    def __init__(self, text: str = "") -> None:
        self._parts = [text]
        self.size = len(text)
        self.spans: list[Span] = []

    @property
    def text(self) -> str:
        return "".join(self._parts)

    def write(self, text: str) -> None:
        self._parts.append(text)
        self.size += len(text)

    def extend(self, other: "StyledText") -> None:
        offset = self.size
        self.spans += [
            Span(span.style, span.start + offset, span.end + offset, span.detail) for span in other.spans
        ]
        self.write(other.text)


def in_order(spans: list[Span]) -> list[Span]:
    """By start, and outer before inner."""
    return sorted(spans, key=lambda span: (span.start, -span.end, _RANK.get(span.style, 2)))


def emphasis_around(
    holes: list[tuple[int, int]], spans: list[Span], styles: tuple[str, ...] = EMPHASIS
) -> list[Span]:
    """Interrupt emphasis at each hole. Holes are in order and do not overlap."""
    ends = [end for _, end in holes]
    result: list[Span] = []
    for span in spans:
        start = span.start
        if span.style in styles:
            index = bisect_right(ends, start)
            while index < len(holes) and holes[index][0] < span.end:
                if start < holes[index][0]:
                    result.append(Span(span.style, start, holes[index][0]))
                start = ends[index]
                index += 1
        if start < span.end:
            result.append(span if start == span.start else Span(span.style, start, span.end))
    return result
