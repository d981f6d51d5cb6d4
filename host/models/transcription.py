"""Speech to text through an OpenAI-compatible endpoint."""

import aiohttp
import msgspec
from yarl import URL

from ..config.models import TranscriptionSettings
from ..runtime.http import read_up_to
from .http import check_status, endpoint, safe_name, sorting_failures
from .stream import MAX_EVENT_BYTES

# OpenAI tells the format from the file name, and Telegram's voice notes come with none.
_SUFFIXES = {
    "audio/ogg": "ogg",
    "audio/mpeg": "mp3",
    "audio/mp4": "m4a",
    "audio/x-m4a": "m4a",
    "audio/wav": "wav",
    "audio/x-wav": "wav",
    "audio/flac": "flac",
    "audio/webm": "webm",
    "video/mp4": "mp4",
}


class _Transcript(msgspec.Struct):
    text: str


async def transcribe(
    settings: TranscriptionSettings,
    http: aiohttp.ClientSession,
    data: bytes,
    name: str | None,
    mime_type: str | None,
) -> str:
    """Make one call, with no retries. Raises `ModelError`."""
    key = settings.api_key.get_secret_value() if settings.api_key else ""
    mime_type = (mime_type or "").partition(";")[0].strip().lower()
    suffix = _SUFFIXES.get(mime_type) or safe_name((name or "").rpartition(".")[2])
    # OpenAI is retiring whisper-1, but other servers take that name for whatever they run.
    model = settings.name or (
        "gpt-transcribe" if URL(settings.base_url).host == "api.openai.com" else "whisper-1"
    )
    form = aiohttp.FormData({"model": model})
    if settings.language:
        form.add_field("languages[]" if model.startswith("gpt-transcribe") else "language", settings.language)
    form.add_field(
        "file", data, filename=f"audio.{suffix}", content_type=mime_type if mime_type in _SUFFIXES else None
    )
    with sorting_failures(key, "transcription"):
        async with http.post(
            endpoint(settings.base_url, "audio/transcriptions"),
            data=form,
            headers={"Authorization": f"Bearer {key}"} if key else None,
            timeout=aiohttp.ClientTimeout(total=settings.timeout_ms / 1000),
            allow_redirects=False,
        ) as response:
            await check_status(response)
            body = await read_up_to(response, MAX_EVENT_BYTES)
            return msgspec.json.decode(body, type=_Transcript).text.strip()
