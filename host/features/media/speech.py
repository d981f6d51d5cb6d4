"""Makes a cleared reply's voice note, within the daily caps."""

import time

import aiohttp
import regex

from ....channels.formatting.parse import parse
from ....dispatcher.outbox import OutboxItem, Payer
from ....dispatcher.speaking import NotSpoken
from ....hooks.language import _
from ....hooks.messages import ReplyPayload
from ....hooks.models import ModelError
from ....hooks.tracing import note
from ...agent.request import TurnFailed
from ...agent.spending import Allowance
from ...config.media import SpeechSettings
from ...config.schema import LimitSettings
from ...models.media import as_voice_note, synthesize
from ...store import Store
from ...store.usage import Spent
from .spool import Spool

ALERT = "speech fails"
TOO_LONG = _("That is too long for a voice note, so you have it as text alone.")
CAPPED = _("The daily allowance is used up, so you have that as text alone.")
_UNSPEAKABLE = regex.compile(
    r"https?://[^\s<>]*[^\s<>.,;:!?)]|[\p{Extended_Pictographic}\p{Emoji_Modifier}\p{RI}\ufe0f•]"
)


def spoken_text(payload: ReplyPayload) -> str:
    """Its words, without markup, code blocks, tables, spoilers, addresses and emoji."""
    styled = parse(payload.text or "", lambda label, url: True, plain=False)
    characters = list(styled.text)
    for span in styled.spans:
        if span.style in ("pre", "spoiler"):
            characters[span.start : span.end] = " " * (span.end - span.start)
    lines = (" ".join(line.split()) for line in _UNSPEAKABLE.sub("", "".join(characters)).splitlines())
    return "\n".join(line for line in lines if any(map(str.isalnum, line)))


class Speech:
    def __init__(
        self,
        settings: SpeechSettings,
        limits: LimitSettings,
        store: Store,
        http: aiohttp.ClientSession,
        spool: Spool,
    ) -> None:
        self._settings = settings
        self._allowance = Allowance(store, limits)
        self._store = store
        self._http = http
        self._spool = spool

    async def voice_note(self, row: OutboxItem) -> str | None:
        text, payer = spoken_text(row.message.payload), row.message.origin.spoken_for
        if not (text and payer):
            note("speech", "", "skipped: there are no words to say")
            return None
        path = self._spool.path(str(row.id), "voice.ogg")
        if not path.exists():  # else it is from before a restart, and paid for
            try:
                await self._spool.write(path, await self._make(text, payer))
            except OSError as error:
                raise NotSpoken(f"its file cannot be written: {error.strerror}") from None
        return str(path)

    async def _make(self, text: str, payer: Payer) -> bytes:
        settings, began = self._settings, time.perf_counter()
        if len(text) > settings.max_characters:
            raise NotSpoken(f"it has {len(text)} characters, more than speech.max_characters", TOO_LONG)
        try:
            caps = await self._allowance.check(payer.identity if payer.has_own_cap else None, Spent())
        except TurnFailed as capped:
            raise NotSpoken(str(capped), CAPPED) from None
        try:
            sound, usage, says_the_text = await synthesize(settings, self._http, text)
            self._allowance.warn(settings.name, usage, caps)
            self._store.usage.add(payer.identity, settings.name, usage)
            sound = await as_voice_note(sound)
        except ModelError as error:
            words = _("Speech fails, so replies go as text alone. `replylane doctor` shows why.")
            self._store.alerts.open(ALERT, words, seconds=86400)
            # The server's own words may quote the reply, which no trace or log holds.
            raise NotSpoken(f"{error.kind} (HTTP {error.status})" if error.status else str(error)) from None
        self._store.alerts.close(ALERT)
        if not says_the_text:
            raise NotSpoken("the speech model did not read it out as written")
        note("speech", settings.name, f"{len(text)} characters", (time.perf_counter() - began) * 1000)
        return sound
