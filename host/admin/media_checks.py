"""Tries the speech and transcription services. Drawing is not tried, as a picture costs real money."""

import io
import wave

import aiohttp

from ...hooks.channel import Finding
from ...hooks.models import ModelError
from ..config.schema import FileSettings
from ..models.media import as_voice_note, synthesize
from ..models.transcription import transcribe


async def check_speech(settings: FileSettings, http: aiohttp.ClientSession) -> list[Finding]:
    if settings.speech is None:
        return []
    try:
        await as_voice_note((await synthesize(settings.speech, http, "This is a test.")).sound)
    except ModelError as error:
        return [
            Finding("error", "speech", str(error), "Check its base_url, api_key, name, voice and format.")
        ]
    return [Finding("ok", "speech", f"{settings.speech.name} makes voice notes")]


async def check_transcription(settings: FileSettings, http: aiohttp.ClientSession) -> list[Finding]:
    if settings.transcription is None:
        return []
    try:
        await transcribe(settings.transcription, http, _second_of_silence(), "test.wav", "audio/wav")
    except ModelError as error:
        return [Finding("error", "transcription", str(error), "Check its base_url, api_key and name.")]
    return [Finding("ok", "transcription", "it takes a recording")]


def _second_of_silence() -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, 16_000, 0, "NONE", ""))
        sound.writeframes(bytes(32_000))
    return file.getvalue()
