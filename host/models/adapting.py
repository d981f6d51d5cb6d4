"""Puts each request in the form that its server takes, and learns that form from the server's refusals."""

from collections import deque
from collections.abc import Awaitable, Callable
from functools import cache, partial

import aiohttp
from msgspec.structs import replace

from ...hooks.language import Text, _, join
from ...hooks.models import ModelError, ModelReply, ModelRequest, Usage
from ...hooks.tracing import note
from ..config.models import ModelSettings
from . import forms, remedies
from .facts import ANSWER_TOKENS, HOUR, Facts
from .failures import is_botched_call
from .forms import Form
from .http import HttpProvider

MOST_TRIES = 24
BOTCHED_CALL_TRIES = 3
_RETRIED = _("It is offered again each hour, and after a reload.")


def _client(protocol: str, settings: ModelSettings, http: aiohttp.ClientSession) -> HttpProvider:
    if protocol == "openai":
        from .openai import OpenAIProvider

        return OpenAIProvider(settings, http)
    if protocol == "openai-responses":
        from .responses import ResponsesProvider

        return ResponsesProvider(settings, http)
    from .anthropic import AnthropicProvider

    return AnthropicProvider(settings, http)


class AdaptingProvider:
    def __init__(self, settings: ModelSettings, http: aiohttp.ClientSession, facts: Facts) -> None:
        self._settings = settings
        self._facts = facts
        self._clients = cache(partial(_client, settings=settings, http=http))
        self.client = self._clients(settings.provider)
        self._refused_images = deque[str](maxlen=64)
        """So that each step of a turn need not find them again."""

    async def complete(self, request: ModelRequest, on_text: Callable[[str], object]) -> ModelReply:
        known = self._facts.current() | dict.fromkeys(self._refused_images, 1)
        if not self._settings.vision:
            known[forms.NO_IMAGES] = 1
        form: Form = known
        try:
            reply = await self._send(request, on_text, form)
        except ModelError as refusal:
            search = _Search(self._settings, self._facts, self._send, known)
            reply = await search.run(request, on_text, refusal)
            form = search.form
            self._learn({name: value for name, value in form.items() if known.get(name) != value})
            for name in known.keys() - form.keys():
                self._facts.forget(name)
        if form or self._facts.lessons:
            self._account_for(request, form)
        return reply

    async def _send(self, request: ModelRequest, on_text: Callable[[str], object], form: Form) -> ModelReply:
        client = self._clients("openai-responses") if forms.RESPONSES in form else self.client
        shaped = forms.in_form(request, form) if form else request
        return await client.complete(shaped, on_text, {ANSWER_TOKENS: self._facts.answer_tokens, **form})

    def _learn(self, changes: Form) -> None:
        facts = self._facts
        for name, value in changes.items():
            if name.startswith(forms.WITHOUT_IMAGE):
                self._refused_images.append(name)
                facts.report("an image", _("refused an image, and answered without it."), seconds=HOUR)
            elif name in (forms.NO_REPLAY, forms.CALLS_AS_TEXT):
                note("model", self._settings.name, f"asked again: {name}")
            elif loss := _loss(name, value):
                facts.learn(name, value, seconds=HOUR, is_loss=True)
                facts.report(name, loss)
            else:
                facts.learn(name, value)
                note("model", self._settings.name, f"learned: {name}")

    def _account_for(self, request: ModelRequest, form: Form) -> None:
        """Note what this request went without, and forget each loss that it has disproved."""
        sent = {tool.name for tool in forms.tools_in(form, request.tools)}
        images = [image for message in request.messages for image in message.images]
        unseen = sum(forms.NO_IMAGES in form or forms.without_image(image) in form for image in images)
        missing = [tool.name for tool in request.tools if tool.name not in sent]
        if missing:
            note("model", self._settings.name, f"asked without the tools {', '.join(missing[:20])}")
        if unseen:
            note("model", self._settings.name, f"asked without {unseen} of {len(images)} images")
        for name, lesson in list(self._facts.lessons.items()):
            was_taken = {
                forms.NO_TOOLS: bool(sent),
                forms.MOST_TOOLS: len(sent) > lesson.value,
                forms.NO_IMAGES: len(images) > unseen,
            }.get(name, name.startswith(forms.WITHOUT_TOOL) and name.removeprefix(forms.WITHOUT_TOOL) in sent)
            if was_taken and not self._facts.get(name):
                self._facts.forget(name)


def _loss(name: str, value: int) -> Text | None:
    if name == forms.NO_TOOLS:
        return _(
            "refuses tools, so it answers without any. Choose another model, or set tools = [] on the agent."
        )
    if name == forms.MOST_TOOLS:
        return _(
            "takes at most {limit} tools, so the rest are left out. Narrow the agent's tools.", limit=value
        )
    if name == forms.NO_IMAGES:
        return _("refuses images, so it answers without them. Choose another model, or set vision = false.")
    if name.startswith(forms.WITHOUT_TOOL):
        loss = _("refuses the schema of the {name}, so that tool is left out.", name=name)
        return join(" ", [loss, _RETRIED])
    return None


class _Search:
    """One refused request, changed step by step until the server takes it."""

    def __init__(
        self,
        settings: ModelSettings,
        facts: Facts,
        send: Callable[[ModelRequest, Callable[[str], object], Form], Awaitable[ModelReply]],
        known: Form,
    ) -> None:
        self.form = dict(known)
        self._settings = settings
        self._facts = facts
        self._send = send
        self._tried: set[str] = set()
        self._last: remedies.Remedy | None = None
        self._botched = 0
        self._trials: list[Usage] = []

    async def run(
        self, request: ModelRequest, on_text: Callable[[str], object], refusal: ModelError
    ) -> ModelReply:
        for _try in range(MOST_TRIES):
            if refusal.kind != "rejected" or not await self._change(request, refusal):
                break
            try:
                reply = await self._send(request, on_text, self.form)
            except ModelError as error:
                refusal = error
            else:
                return replace(reply, usage=reply.usage and sum(self._trials, reply.usage))
        raise refusal

    async def _change(self, request: ModelRequest, refusal: ModelError) -> bool:
        """False if nothing is left to try."""
        if is_botched_call(refusal):
            self._botched += 1
            return self._botched < BOTCHED_CALL_TRIES
        if refusal.status is None:  # the answer had begun
            return False
        words = str(refusal)
        if self._last and self._last.change == forms.RESPONSES and refusal.status in (404, 405):
            self._toggle(forms.RESPONSES)  # a gateway quoted that advice, and has no such address itself
            self._last = None
            return True
        if self._last and self._last.hint.search(words):  # it did not help
            self._toggle(self._last.change)
        sent = forms.in_form(request, self.form)
        protocol = "openai-responses" if forms.RESPONSES in self.form else self._settings.provider
        named = remedies.named_remedies(words, sent, protocol)
        # What was learned earlier can be the cause too, once another model answers to the name.
        untried = (remedy for remedy in named if remedy.change not in self._tried)
        self._last = min(untried, key=lambda remedy: remedy.change in self.form, default=None)
        if self._last:
            self._tried.add(self._last.change)
            self._toggle(self._last.change)
            return True
        asked = self.form.get(ANSWER_TOKENS, self._facts.answer_tokens)
        change = (
            remedies.lower_answer_limit(words, asked, self._settings)
            or await remedies.fewer_images(words, sent, self._accepts)
            or await remedies.fewer_tools(words, sent, self._accepts)
        )
        self.form.update(change)
        return bool(change)

    def _toggle(self, change: str) -> None:
        if change in self.form:
            del self.form[change]
        else:
            self.form[change] = 1

    async def _accepts(self, trial: ModelRequest) -> bool:
        try:
            reply = await self._send(trial, len, self.form)
        except ModelError as error:
            if error.kind not in ("rejected", "overflow"):
                raise
            return is_botched_call(error)
        self._trials.append(reply.usage or Usage())
        return True
