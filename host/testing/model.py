"""A language model for tests: it gives scripted answers, and refuses what the real services refuse."""

import asyncio
import inspect
import itertools
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import msgspec
from aiohttp import web
from msgspec.structs import replace

from ...hooks.models import ToolCall
from .model_context import as_written
from .model_profiles import PROFILES
from .model_responses import Responses
from .model_script import Answer, Recording, Refusal, SeenRequest, call
from .model_wire import Anthropic, OpenAI
from .server import SimulatedServer, until

__all__ = ["Answer", "Recording", "SeenRequest", "SimulatedModel", "call"]

Wire = type[OpenAI | Responses | Anthropic]


class SimulatedModel(SimulatedServer):
    """Speaks chat completions, Responses and Anthropic's protocol on a loopback port, inside `async with`."""

    def __init__(
        self,
        *,
        name: str = "simulated",
        api_key: str | None = "sk-simulated-0123456789",
        context_window: int = 128_000,
        record: bool = True,
        profile: str = "plain",
    ) -> None:
        self.name = name
        self.api_key = api_key
        """Any other key gets 401. `None` accepts all."""
        self.context_window = context_window
        """A longer prompt overflows. A token is four characters."""
        self.vision = True
        self.takes_tools = True
        """False refuses any request with tools, as many small local models do."""
        self.respond: Callable[[SeenRequest], str | Answer | Awaitable[str | Answer]]
        self.respond = lambda request: f"You said: {request.prompt}"
        """Answers when nothing is queued."""
        self.transcript: str | Answer = "This is a simulated transcript."
        self.requests: list[SeenRequest] = []
        """Oldest first. With `record=False`, for benchmarks, it stays empty."""
        self.refusals: list[str] = []
        """Why requests were turned down, scripted failures aside."""
        self.recordings: list[Recording] = []
        self._record = record
        self._queue: deque[str | Answer] = deque()
        self._numbers = itertools.count(1)
        self.imitate(profile)

    def imitate(self, profile: str) -> None:
        """Follow a service's rules, such as those of `deepseek`. Call it before `settings` is read."""
        if profile not in PROFILES:
            raise ValueError(f"there is no profile {profile!r}: choose one of {', '.join(PROFILES)}")
        self._profile = PROFILES[profile]()

    @property
    def settings(self) -> dict[str, Any]:
        """The `[model]` table that reaches this server by its profile's protocol: chat completions, for most."""
        return {"provider": self._profile.provider, **self.transcription_settings, "name": self.name}

    @property
    def responses_settings(self) -> dict[str, Any]:
        return self.settings | {"provider": "openai-responses"}

    @property
    def anthropic_settings(self) -> dict[str, Any]:
        return self.settings | {"provider": "anthropic", "base_url": self.url}

    @property
    def transcription_settings(self) -> dict[str, Any]:
        return {"base_url": f"{self.url}/v1"} | ({"api_key": self.api_key} if self.api_key else {})

    def reply(self, *answers: str | Answer) -> None:
        """Queue one answer for each of the next requests. A refused request uses none."""
        self._queue.extend(answers)

    async def request(self, number: int = 1) -> SeenRequest:
        """Wait for the request with this number, counting from 1."""
        await until(lambda: len(self.requests) >= number)
        return self.requests[number - 1]

    def routes(self) -> Iterable[web.RouteDef]:
        return [
            web.post("/v1/chat/completions", self._complete),
            web.post("/v1/responses", self._complete),
            web.post("/v1/messages", self._complete),
            web.get("/v1/models", self._list_models),
            *(
                web.route("*", path, self._page)
                for path in ("/props", "/api/ps", "/api/show", "/api/v1/models")
            ),
            web.post("/v1/audio/transcriptions", self._transcribe),
        ]

    async def _complete(self, http: web.Request) -> web.StreamResponse:
        wire = _wire(http)
        try:
            self._check_key(http)
            try:
                request = as_written(wire.parse(msgspec.json.decode(await http.read())))
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise Refusal(400, f"malformed request: {error!r}") from None
            if self._record:
                self.requests.append(request)
            self._check(request, wire)
        except Refusal as refusal:
            return self._refuse(wire, refusal)
        answer = self._queue.popleft() if self._queue else self.respond(request)
        if inspect.isawaitable(answer):
            answer = await answer
        return await self._answer(http, wire, request, Answer(answer) if isinstance(answer, str) else answer)

    def _check_key(self, http: web.Request) -> None:
        if _wire(http) is Anthropic:
            if "anthropic-version" not in http.headers:
                raise Refusal(400, "anthropic-version: header is required")
            key = http.headers.get("x-api-key", "")
        else:
            key = http.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.api_key and key != self.api_key:
            status, words = self._profile.bad_key
            raise Refusal(status, words.format(key=key), "invalid_api_key" if status == 401 else None)

    def _check(self, request: SeenRequest, wire: Wire) -> None:
        if not self.takes_tools and (request.tools or request.tool_results):
            raise Refusal(400, f"{request.model} does not support tools")
        owed: set[str | None] = set()
        for message in request.messages:
            if message.role == "tool":
                if message.tool_call_id not in owed:
                    raise Refusal(
                        400, f"the tool result {message.tool_call_id} answers no call just before it"
                    )
                owed.remove(message.tool_call_id)
            elif owed:
                break
            else:
                owed = {tool_call.id for tool_call in message.tool_calls}
            if message.images and not self.vision:
                raise Refusal(400, "this model does not take image input")
        if owed:
            raise Refusal(400, f"tool calls without a result just after them: {sorted(map(str, owed))}")
        self._profile.check(request)
        if request.tokens > self.context_window and not self._profile.cuts_prompts:
            if words := self._profile.overflow:
                raise Refusal(400, words.format(tokens=request.tokens, window=self.context_window))
            raise wire.overflow(request.tokens, self.context_window)

    def _refuse(self, wire: Wire, refusal: Refusal) -> web.Response:
        if self._record:
            self.refusals.append(refusal.message)
        return web.json_response(wire.error(refusal), status=refusal.status)

    async def _answer(
        self, http: web.Request, wire: Wire, request: SeenRequest, answer: Answer
    ) -> web.StreamResponse:
        if answer.delay:
            await asyncio.sleep(answer.delay)
        if answer.status != 200 or answer.raw is not None:
            if answer.hold:
                await answer.hold.wait()
            return _fixed(wire, answer)
        calls: list[ToolCall] = [
            replace(c, id=c.id or f"call_{next(self._numbers)}") for c in answer.tool_calls
        ]
        answer = self._profile.shape(request, replace(answer, tool_calls=calls), self.context_window)
        if answer.raw is not None:
            return _fixed(wire, answer)
        headers = {wire.request_id_header: f"req_{next(self._numbers)}"}
        if not (answer.stream and request.raw.get("stream")):
            if answer.hold:
                await answer.hold.wait()
            return web.json_response(wire.whole(request, answer), headers=headers)
        head, deltas, tail = wire.events(request, answer)
        headers["Content-Type"] = "text/event-stream"
        if not (answer.gap or answer.hold or answer.cut):
            return web.Response(body=b"".join([head, *deltas, tail]), headers=headers)
        response = web.StreamResponse(headers=headers)
        try:
            await response.prepare(http)
            await response.write(head)
            for sent, data in enumerate([*deltas, b"" if answer.cut else tail]):
                if answer.hold and sent == min(answer.hold_after, len(deltas)):
                    await answer.hold.wait()
                await response.write(data)
                await asyncio.sleep(answer.gap if sent < len(deltas) else 0)
        except ConnectionError:
            pass  # the client gave up, as it may
        return response

    async def _list_models(self, http: web.Request) -> web.Response:
        try:
            self._check_key(http)
        except Refusal as refusal:
            return self._refuse(_wire(http), refusal)
        model = {"id": self.name, "object": "model", "type": "model", "created": 0, "owned_by": "replylane"}
        if field := self._profile.window_field:
            model[field] = self.context_window
        return web.json_response({"object": "list", "data": [model], "has_more": False})

    async def _page(self, http: web.Request) -> web.Response:
        page = self._profile.page(http.path, self.name, self.context_window)
        return web.json_response(page, status=200 if page else 404)

    async def _transcribe(self, http: web.Request) -> web.Response:
        form = await http.post()
        try:
            self._check_key(http)
            if not isinstance(file := form.get("file"), web.FileField) or "model" not in form:
                raise Refusal(400, "file and model are required")
            if file.filename.rpartition(".")[2] not in _AUDIO_FORMATS:
                raise Refusal(400, f"Invalid file format. Supported formats: {_AUDIO_FORMATS}")
        except Refusal as refusal:
            return self._refuse(OpenAI, refusal)
        self.recordings.append(Recording(file.filename, file.content_type, file.file.read()))
        answer = Answer(self.transcript) if isinstance(self.transcript, str) else self.transcript
        if answer.status != 200 or answer.raw is not None:
            return _fixed(OpenAI, answer)
        return web.json_response({"text": answer.text})


_AUDIO_FORMATS = ["flac", "m4a", "mp3", "mp4", "mpeg", "mpga", "oga", "ogg", "wav", "webm"]


def _wire(http: web.Request) -> Wire:
    if http.path == "/v1/responses":
        return Responses
    return Anthropic if http.path == "/v1/messages" or "anthropic-version" in http.headers else OpenAI


def _fixed(wire: Wire, answer: Answer) -> web.Response:
    headers = {} if answer.retry_after is None else {"retry-after": f"{answer.retry_after:g}"}
    if answer.raw is not None:
        return web.Response(body=answer.raw, status=answer.status, headers=headers)
    body = wire.error(Refusal(answer.status, answer.error or "a scripted failure"))
    return web.json_response(body, status=answer.status, headers=headers)
