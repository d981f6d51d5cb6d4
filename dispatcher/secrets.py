"""Masks the host's own secrets, wherever text leaves."""

from collections import deque
from collections.abc import Iterable

from msgspec.structs import replace

from ..hooks.messages import Button, ReplyPayload

MASK = "[secret]"
SHORTEST_SECRET = 12  # anything shorter is a placeholder, such as a local server's "none"


class Secrets:
    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values: list[str] = []
        self._codes: deque[str] = deque(maxlen=1000)
        self.add(values)

    def add_code(self, code: str) -> None:
        """A pairing code may be sent to a chat, but a plugin's error must not bring it into the log."""
        self._codes.append(code)

    def mask_log(self, text: str) -> str:
        for code in tuple(self._codes):
            text = text.replace(code, MASK)
        return self.mask(text)

    def add(self, values: Iterable[str]) -> None:
        known = {*self._values, *(value for value in values if len(value) >= SHORTEST_SECRET)}
        self._values = sorted(known, key=len, reverse=True)

    def mask(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MASK)
        return text

    def mask_unfinished(self, text: str) -> str:
        """Also hold back an ending that more text could turn into a secret."""
        text = self.mask(text)
        starts = (
            start
            for value in self._values
            for start in range(max(0, len(text) - len(value)), len(text))
            if value.startswith(text[start:])
        )
        return text[: min(starts, default=len(text))]

    def mask_payload(self, payload: ReplyPayload) -> ReplyPayload:
        if payload.text and (text := self.mask(payload.text)) != payload.text:
            payload = replace(payload, text=text)
        if (media := tuple(map(self.mask, payload.media))) != payload.media:
            payload = replace(payload, media_url=None, media_urls=media)
        if shown := payload.presentation:
            rows = tuple(tuple(map(self._mask_button, row)) for row in shown.buttons)
            payload = replace(payload, presentation=replace(shown, buttons=rows))
        return payload

    def _mask_button(self, button: Button) -> Button:
        data, url = (text and self.mask(text) for text in (button.data, button.url))
        return Button(self.mask(button.label), data, url)
