"""A model call outside any turn, for plugins: the same fallbacks, health, caps and usage."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from ...dispatcher.visible import without_reasoning
from ...hooks.models import CapReached, ChatMessage, Completion, ModelError, ModelRequest, Usage
from ...hooks.tracing import note
from ..config import did_you_mean
from ..config.schema import DEFAULT
from ..models.catalog import Model
from ..models.health import Setbacks
from ..store.usage import Cap, Spent
from .model_calls import estimate, usage_of
from .request import ModelAway, TurnFailed
from .retries import with_retries
from .span_attributes import of_model_call
from .spending import Allowance
from .state import TurnServices

log = logging.getLogger("replylane.agent")


class _Unhurried:
    """There is no turn whose clock would have to be stopped."""

    def __init__(self) -> None:
        self.setbacks = Setbacks()

    def excuse(self, seconds: float) -> None:
        pass

    def waiting_for_model(self) -> contextlib.AbstractAsyncContextManager[None]:
        return contextlib.nullcontext()


class SingleCall:
    def __init__(self, services: TurnServices, payer: str, *, has_own_cap: bool, seconds: float) -> None:
        """`payer` is whom the usage is counted under. `seconds` is each model's time."""
        self._services = services
        self._setup = services.setup()
        self._payer = payer
        self._capped = payer if has_own_cap else None
        self._seconds = seconds
        self._allowance = Allowance(services.store, self._setup.config.settings.limits)
        self._caps: list[Cap] = []

    async def complete(
        self, model_id: str | None, system: str, messages: Sequence[ChatMessage]
    ) -> Completion:
        """Raises the last model's `ModelError`."""
        models, mask = self._setup.models, self._services.secrets.mask
        if (model_id or DEFAULT) not in models.by_id:
            raise LookupError(
                f"the config has no model {model_id}. {did_you_mean(model_id or '', models.by_id)}"
            )
        try:
            self._caps = await self._allowance.check(self._capped, Spent())
        except TurnFailed as capped:
            raise CapReached(str(capped)) from None
        masked = tuple(replace(message, content=mask(message.content)) for message in messages)
        first = models.named(model_id)
        *earlier, last = first, *models.fallbacks_of(first)
        for model in earlier:
            with contextlib.suppress(ModelError):
                return await self._ask(model, ModelRequest(model.settings.name, mask(system), masked))
        return await self._ask(last, ModelRequest(last.settings.name, mask(system), masked))

    async def _ask(self, model: Model, request: ModelRequest) -> Completion:
        if not model.settings.vision and any(message.images for message in request.messages):
            raise ModelError("rejected", f'The model "{model.id}" takes no pictures.')
        health = self._services.healths.of(model.id)
        try:
            async with asyncio.timeout(self._seconds):  # the plugin's haste is not the model's outage
                return await with_retries(
                    _Unhurried(), health, model.settings.retries, lambda: self._call_once(model, request)
                )
        except TimeoutError:
            problem = f'The model "{model.id}" did not answer within {self._seconds:g} s.'
            raise ModelError("unavailable", problem) from None
        except ModelAway:
            raise ModelError(health.failure or "unavailable", health.trouble) from None

    async def _call_once(self, model: Model, request: ModelRequest) -> Completion:
        began, outcome = time.perf_counter(), "aborted"
        answer = None
        try:
            answer = reply = await model.provider.complete(request, lambda text: None)
            usage = usage_of(request, reply)
            outcome = f"answered ({usage.total} tokens)"
        except asyncio.CancelledError:
            self._count(model, estimate(request))
            raise
        except ModelError as error:
            log.warning("model %s failed: %s", model.id, error)
            outcome = error.kind
            raise
        except Exception as error:  # a plugin's provider
            log.exception("model %s failed", model.id)
            outcome = "rejected"
            raise ModelError("rejected", type(error).__name__) from None
        finally:
            ms = (time.perf_counter() - began) * 1000
            note("plugin's model", model.label, outcome, ms, partial(of_model_call, model.settings, answer))
        text = without_reasoning(reply.message.content).strip()
        return Completion(text, model.id, self._count(model, usage), reply.stop)

    def _count(self, model: Model, usage: Usage) -> Usage:
        priced = self._allowance.count(model.settings, usage, self._caps)
        self._services.store.usage.add(self._payer, model.settings.name, priced)
        return priced
