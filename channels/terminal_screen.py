"""The terminal chat on a TTY: a line editor, with the answer so far shown above it."""

import signal
from collections import defaultdict
from itertools import chain

from prompt_toolkit import PromptSession
from prompt_toolkit.application import in_terminal
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.renderer import print_formatted_text
from prompt_toolkit.styles import Style
from prompt_toolkit.utils import get_cwidth

from ..hooks.channel import Chunk, Span

_PROMPT = ("bold ansigreen", "> ")
_STYLES = {
    "bold": "bold",
    "italic": "italic",
    "strike": "strike",
    "spoiler": "reverse",
    "code": "ansicyan",
    "pre": "ansicyan",
    "link": "underline",
    "quote": "italic",
}


class Screen:
    def __init__(self) -> None:
        keys = KeyBindings()
        keys.add("c-c")(_interrupt)
        self._draft = Chunk()
        # Erased when done, or pressing Enter would leave half an answer on the screen.
        self._session = PromptSession[str](self._above_input, key_bindings=keys, erase_when_done=True)

    async def read(self) -> str | None:
        try:
            line = await self._session.prompt_async(handle_sigint=False, set_exception_handler=False)
        except EOFError:
            return None
        await self._print([_PROMPT, ("", f"{line}\n")])
        return line

    async def show(self, chunk: Chunk) -> None:
        self._draft = Chunk()
        await self._print([*_styled(chunk), ("", "\n\n")])

    def preview(self, chunk: Chunk) -> None:
        self._draft = chunk
        self._session.app.invalidate()

    async def _print(self, text: StyleAndTextTuples) -> None:
        async with in_terminal():
            print_formatted_text(self._session.output, text, Style([]))

    def _above_input(self) -> StyleAndTextTuples:
        """Only as much of the draft's end as fits: what scrolls off the screen could not be redrawn."""
        if not self._draft.text:
            return [_PROMPT]
        size = self._session.output.get_size()
        lines: list[StyleAndTextTuples] = [[]]
        used = 0
        # The editor would cut long lines here, not wrap them.
        for style, text, *_ in _styled(self._draft, max(0, len(self._draft.text) - size.rows * size.columns)):
            for character in text:
                width = get_cwidth(character)
                if character == "\n" or used + width >= size.columns:
                    lines.append([("", "\n")])
                    used = 0
                if character != "\n":
                    lines[-1].append((style, character))
                    used += width
        return [*chain.from_iterable(lines[-max(1, size.rows - 4) :]), ("", "\n\n"), _PROMPT]


def _interrupt(event: object) -> None:
    """The editor takes Ctrl-C as a key, but the host stops on the signal."""
    signal.raise_signal(signal.SIGINT)


def _styled(chunk: Chunk, start: int = 0) -> StyleAndTextTuples:
    """The text from `start`, with each link's address after its words."""
    edges: defaultdict[int, list[Span]] = defaultdict(list, {len(chunk.text): []})
    for span in chunk.spans:
        if span.end > start:
            edges[max(span.start, start)].append(span)
            edges[span.end].append(span)
    pieces: StyleAndTextTuples = []
    active: set[Span] = set()
    for edge in sorted(edges):
        pieces.append(
            (" ".join(_STYLES[span.style] for span in active), chunk.text[start:edge].expandtabs(4))
        )
        for span in edges[edge]:
            if span in active and span.style == "link" and span.detail != chunk.text[span.start : span.end]:
                pieces.append(("", f" ({span.detail})"))
            active ^= {span}
        start = edge
    return pieces
