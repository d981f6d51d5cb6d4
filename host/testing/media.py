"""Speech and image endpoints for tests. They refuse what OpenAI's refuse."""

import asyncio
import base64
import io
from collections.abc import Iterable
from typing import Any

from aiohttp import web

from .server import SimulatedServer

_PACKET = b"\xf8\xff\xfe"  # 20 ms of silence
_PRE_SKIP = 312


class SimulatedMedia(SimulatedServer):
    """Serves `/v1/audio/speech`, spoken chat completions and `/v1/images/generations`, inside `async with`."""

    def __init__(self) -> None:
        self.api_key = "sk-simulated-media-0123456789"
        self.spoken: list[str] = []
        self.drawn: list[str] = []
        self.failure: tuple[int, str] | None = None
        """A status and a message, for every request."""
        self.hold: asyncio.Event | None = None
        """Each answer waits for it."""
        self.sound = silence(seconds=2)
        self.transcript: str | None = None
        """What a chat model says in place of its text."""
        self.picture = _png()

    @property
    def speech_settings(self) -> dict[str, Any]:
        return {"base_url": f"{self.url}/v1", "api_key": self.api_key}

    @property
    def image_settings(self) -> dict[str, Any]:
        return self.speech_settings | {"name": "gpt-image-simulated"}

    def routes(self) -> Iterable[web.RouteDef]:
        return [
            web.post("/v1/audio/speech", self._speak),
            web.post("/v1/chat/completions", self._read_aloud),
            web.post("/v1/images/generations", self._draw),
        ]

    async def _speak(self, request: web.Request) -> web.Response:
        body = await request.json()
        if not (body.get("model") and body.get("voice") and 0 < len(body.get("input", "")) <= 4096):
            return _error(400, "model, voice and an input of up to 4096 characters are required")
        return await self._answer(request, self.spoken, body["input"], web.Response(body=self.sound))

    async def _read_aloud(self, request: web.Request) -> web.Response:
        body = await request.json()
        if body.get("modalities") != ["text", "audio"] or not {"voice", "format"} <= {*body.get("audio", ())}:
            return _error(
                400, "This model requires that either input content or output modality contain audio."
            )
        text = body["messages"][-1]["content"]
        audio = {"id": "audio_1", "expires_at": 0, "data": base64.b64encode(self.sound).decode()}
        message = {
            "role": "assistant",
            "content": None,
            "audio": audio | {"transcript": self.transcript or text},
        }
        usage = {
            "prompt_tokens": 50,
            "completion_tokens": 60,
            "completion_tokens_details": {"audio_tokens": 40},
        }
        answer = {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}], "usage": usage}
        return await self._answer(request, self.spoken, text, web.json_response(answer))

    async def _draw(self, request: web.Request) -> web.Response:
        body = await request.json()
        if not (body.get("model") and body.get("prompt")):
            return _error(400, "model and prompt are required")
        is_gpt = body["model"].startswith("gpt-image")
        if is_gpt and "response_format" in body:
            return _error(400, "Unknown parameter: 'response_format'.")
        answer: dict[str, Any] = {
            "created": 0,
            "data": [{"b64_json": base64.b64encode(self.picture).decode()}],
        }
        if is_gpt:
            answer["usage"] = {"input_tokens": 10, "output_tokens": 272, "total_tokens": 282}
        return await self._answer(request, self.drawn, body["prompt"], web.json_response(answer))

    async def _answer(
        self, request: web.Request, seen: list[str], text: str, answer: web.Response
    ) -> web.Response:
        if request.headers.get("Authorization") != f"Bearer {self.api_key}":
            return _error(401, "Incorrect API key provided.")
        seen.append(text)
        if self.hold:
            await self.hold.wait()
        return _error(*self.failure) if self.failure else answer


def _error(status: int, message: str) -> web.Response:
    error = {"message": message, "type": "invalid_request_error", "param": None, "code": None}
    return web.json_response({"error": error}, status=status)


def silence(seconds: int) -> bytes:
    """A voice note that a player accepts: Opus in Ogg."""
    head = b"OpusHead\x01\x01" + _PRE_SKIP.to_bytes(2, "little") + (48_000).to_bytes(4, "little") + bytes(3)
    pages = [_page(2, 0, 0, [head]), _page(0, 1, 0, [b"OpusTags" + bytes(8)])]
    for second in range(1, seconds + 1):
        pages.append(_page(4 if second == seconds else 0, second + 1, second * 48_000, [_PACKET] * 50))
    return b"".join(pages)


def _page(flags: int, number: int, samples: int, packets: list[bytes]) -> bytes:
    head = (
        b"OggS\0" + bytes([flags]) + samples.to_bytes(8, "little") + bytes(4) + number.to_bytes(4, "little")
    )
    rest = bytes([len(packets), *map(len, packets)]) + b"".join(packets)
    checksum = 0
    for byte in head + bytes(4) + rest:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = (checksum << 1) ^ (0x104C11DB7 if checksum >> 31 else 0)
    return head + checksum.to_bytes(4, "little") + rest


def _png() -> bytes:
    from PIL import Image

    file = io.BytesIO()
    Image.new("RGB", (64, 64), "teal").save(file, "PNG")
    return file.getvalue()
