"""What the host knows of one model at one server: its window, and what its refusals have taught."""

import logging
import math
import time
import zlib
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from ...hooks.language import Text, _
from ...hooks.tracing import note
from ..config.models import ModelSettings
from ..store import Store

log = logging.getLogger("replylane.models")

SCOPE = "model"
HOUR = 3600
DAY = 24 * HOUR
MONTH = 30 * DAY
ASSUMED_WINDOW = 128_000

# The names of some lessons. Those about a request's form are in `forms.py`.
ANSWER_TOKENS = "answer tokens"
CUTS_AT = "cuts prompts at"
PROMPT_LIMIT = "prompt limit"
STARTS_IN_REASONING = "starts in reasoning"

WindowSource = Literal["configured", "from the server", "from the price list", "measured", "assumed"]


class Lesson(Struct, frozen=True):
    value: int
    until: float
    is_loss: bool = False
    """The model gets less because of it. Such a lesson is put to the test again soon, and on a reload."""


class Facts:
    """With no store, as in `doctor`, it starts from nothing and alerts nobody."""

    def __init__(self, settings: ModelSettings, store: Store | None = None) -> None:
        self._settings = settings
        self._store = store
        server = zlib.crc32(f"{settings.provider} {settings.base_url}".encode())
        self.key = f"{settings.name} at {server:08x}"
        self.lessons: dict[str, Lesson] = {}
        """Lapsed ones too, until they are forgotten."""
        self.reports: dict[str, str] = {}
        """What has been given up, by cause."""
        self.found_window: tuple[int, WindowSource] = (ASSUMED_WINDOW, "assumed")

    @property
    def window(self) -> int:
        return self._window()[0]

    @property
    def window_source(self) -> WindowSource:
        return self._window()[1]

    @property
    def answer_tokens(self) -> int:
        """The part of the window to keep free for the answer."""
        settings = self._settings
        if settings.max_output_tokens:
            return settings.max_output_tokens
        # Anthropic needs a limit in each request, and its models think within it, asked or not.
        most = 32_000 if settings.provider == "anthropic" else 8192
        budget = settings.thinking if isinstance(settings.thinking, int) else 0
        usual = max(1, min(most, self.window // 4)) + budget
        return min(usual, self.get(ANSWER_TOKENS) or usual)

    @property
    def room(self) -> int:
        """The rest of the window, which is for the prompt."""
        return self.window - self.answer_tokens

    def get(self, name: str) -> int | None:
        lesson = self.lessons.get(name)
        return lesson.value if lesson and lesson.until > time.time() else None

    def current(self) -> dict[str, int]:
        return {name: value for name in self.lessons if (value := self.get(name))}

    def recall(self, stored: Mapping[str, Lesson], *, doubts_losses: bool) -> None:
        for name, lesson in stored.items():
            is_doubted = doubts_losses and lesson.is_loss
            self.lessons[name] = Lesson(lesson.value, 0, is_loss=True) if is_doubted else lesson
        for name in {CUTS_AT, PROMPT_LIMIT} & stored.keys() if doubts_losses else ():
            self.forget(name)  # no single request would disprove it

    def learn(self, name: str, value: int = 1, *, seconds: float = MONTH, is_loss: bool = False) -> None:
        now, known = time.time(), self.lessons.get(name)
        if not (known and known.value == value and known.until > now + seconds / 2):
            self.lessons[name] = Lesson(value, math.ceil(now + seconds), is_loss)
            self._save()

    def forget(self, name: str) -> None:
        """The model takes again what it once refused."""
        self.lessons.pop(name, None)
        self.reports.pop(name, None)
        self._save()
        if self._store:
            self._store.alerts.close(self._cause(name))

    def report(self, cause: str, text: Text, *, seconds: float = 7 * DAY) -> None:
        """Tell the trace, the log and the owners of something given up. `text` follows the model's name."""
        note("model", self._settings.name, str(text))
        text = _("The model {name} {does}", name=self._settings.name, does=text)
        if self.reports.get(cause) != text:
            self.reports[cause] = str(text)
            log.warning("%s", text)
        if self._store:
            self._store.alerts.open(self._cause(cause), text, seconds=seconds)

    def _cause(self, name: str) -> str:
        return f"{name} of {self.key}"

    def _window(self) -> tuple[int, WindowSource]:
        configured = self._settings.context_window
        stated: tuple[int, WindowSource] = (configured, "configured") if configured else self.found_window
        cuts_at = self.get(CUTS_AT)
        return (cuts_at, "measured") if cuts_at and cuts_at < stated[0] else stated

    def _save(self) -> None:
        if self._store:
            self._store.state.set(SCOPE, self.key, self.lessons, MONTH)
