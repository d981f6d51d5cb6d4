import aiohttp
import pytest
from aiohttp import web

from replylane.host.config.models import TranscriptionSettings
from replylane.host.models.transcription import transcribe
from replylane.host.testing.server import SimulatedServer


class Echo(SimulatedServer):
    def routes(self):
        return [web.post("/v1/audio/transcriptions", self.answer)]

    async def answer(self, request):
        fields = await request.post()
        return web.json_response({"text": " ".join(f"{k}={v}" for k, v in fields.items() if k != "file")})


@pytest.mark.parametrize(
    ("keys", "sent"),
    [
        ({}, "model=gpt-transcribe languages[]=de"),
        ({"base_url": "http://localhost:8000/v1"}, "model=whisper-1 language=de"),
        ({"name": "own"}, "model=own language=de"),
    ],
)
async def test_the_default_model_suits_the_server(keys, sent):
    async def to_the_echo(request, handler):
        request.url = type(request.url)(echo.url).with_path(request.url.path)
        return await handler(request)

    async with Echo() as echo, aiohttp.ClientSession(middlewares=[to_the_echo]) as http:
        assert (
            await transcribe(TranscriptionSettings(language="de", **keys), http, b"x", None, "audio/ogg")
            == sent
        )
