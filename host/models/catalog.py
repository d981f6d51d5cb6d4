"""The configured models, each with its provider."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import NamedTuple

import aiohttp

from ...hooks.models import ModelProvider
from ..config import Config, ConfigError, did_you_mean
from ..config.models import PROTOCOLS, ModelSettings
from ..config.schema import DEFAULT, MAIN
from ..runtime.text import tokens_in
from ..store import Store
from .adapting import AdaptingProvider
from .echo import EchoProvider
from .facts import SCOPE, Facts, Lesson
from .stamps import StampingProvider
from .windows import WindowFinder

BUILT_IN = (*PROTOCOLS, "pydantic-ai", "echo")


class Model(NamedTuple):
    id: str
    """Its name in the config."""
    settings: ModelSettings
    provider: ModelProvider
    facts: Facts
    window_finder: WindowFinder

    @property
    def label(self) -> str:
        """For traces. Two configured models can have the same name at different servers."""
        name = self.settings.name
        return name if self.id in (DEFAULT, name) else f"{name} ({self.id})"


class Models:
    def __init__(
        self,
        config: Config,
        plugins: Mapping[str, ModelProvider],
        http: aiohttp.ClientSession,
        store: Store | None = None,
    ) -> None:
        self._store = store
        self._stored: dict[str, dict[str, Lesson]] = {}
        self._unlisted: dict[tuple[str, str, str], Model] = {}
        self._plugins = plugins
        self._http = http
        self._proxies = config.proxies
        self._transcription = config.settings.transcription
        self.by_id: dict[str, Model] = {}
        for id, settings in config.models.items():
            at = "model" if id == DEFAULT else f"models.{id}"
            if settings.provider not in (known := [*BUILT_IN, *plugins]):
                advice = did_you_mean(settings.provider, known)
                raise ConfigError(f"{config.source}: {at}.provider: no such provider is installed. {advice}")
            try:
                self.by_id[id] = self._build(id, settings)
            except LookupError as error:
                raise ConfigError(f"{config.source}: {at}: {error}") from None
        for name, agent in config.agents.items():
            facts, tokens = self.by_id[agent.model].facts, tokens_in(agent.system_prompt)
            if facts.window_source == "configured" and tokens >= facts.room:
                at = "agent" if name == MAIN else f"agents.{name}"
                raise ConfigError(
                    f"{config.source}: {at}.system_prompt: its {tokens} tokens or so, and {facts.answer_tokens} "
                    f"for the answer, leave no room in the model's context_window of {facts.window}"
                )

    async def recall(self, *, doubts_losses: bool) -> None:
        """Take up what earlier runs have learned of the models."""
        assert self._store
        self._stored = await self._store.state.items(SCOPE, dict[str, Lesson])
        for model in self.by_id.values():
            model.facts.recall(self._stored.get(model.facts.key, {}), doubts_losses=doubts_losses)

    def afresh(self, model: Model) -> Model:
        """The same model with nothing learned, for a check that must leave no mark."""
        return self._with_facts(model.id, model.settings, Facts(model.settings))

    def named(self, *ids: str | None) -> Model:
        """The first of these that exists. A reload may have removed the one that a session chose."""
        return next(self.by_id[id] for id in (*ids, DEFAULT) if id in self.by_id)

    def fallbacks_of(self, model: Model) -> list[Model]:
        return [self.by_id[id] for id in dict.fromkeys(model.settings.fallbacks) if id in self.by_id]

    def overridden(self, current: Model, name: str | None, provider: str | None) -> Model:
        """`name` is a configured model's id, or else any model of the provider. Raises `LookupError`."""
        candidates = [m for m in (current, *self.by_id.values()) if provider in (None, m.settings.provider)]
        if exact := next((m for m in candidates if name in (None, m.id, m.settings.name)), None):
            return exact
        if candidates:
            base = candidates[0]
            return self._unlisted_model(
                base.id, base.settings.model_copy(update={"name": name, "price": None})
            )
        if provider in self._plugins:
            settings = ModelSettings(provider=provider or "", name=name or current.settings.name)
            return self._unlisted_model("", settings)
        raise LookupError(f"a plugin chose the provider {provider!r}, which no configured model uses")

    @property
    def can_transcribe(self) -> bool:
        return self._transcription is not None

    async def transcribe(self, audio: bytes, name: str, mime_type: str) -> str:
        """Raises `ModelError`."""
        from .transcription import transcribe

        assert self._transcription
        return await transcribe(self._transcription, self._http, audio, name, mime_type)

    def _unlisted_model(self, base_id: str, settings: ModelSettings) -> Model:
        key = (base_id, settings.provider, settings.name)
        if key not in self._unlisted:
            self._unlisted[key] = self._build(settings.name, settings)
        return self._unlisted[key]

    def _build(self, id: str, settings: ModelSettings) -> Model:
        facts = Facts(settings, self._store)
        facts.recall(self._stored.get(facts.key, {}), doubts_losses=False)
        return self._with_facts(id, settings, facts)

    def _with_facts(self, id: str, settings: ModelSettings, facts: Facts) -> Model:
        provider: ModelProvider
        client = None
        if settings.provider in self._plugins:
            provider = StampingProvider(self._plugins[settings.provider])
        elif settings.provider in PROTOCOLS:
            provider = AdaptingProvider(settings, self._http, facts)
            client = provider.client
        elif settings.provider == "pydantic-ai":
            if find_spec("pydantic_ai") is None:
                raise LookupError(
                    "it needs the `pydantic-ai` extra. In the checkout, run: pip install '.[pydantic-ai]'"
                )
            from .pydantic_ai import PydanticAIProvider

            provider = PydanticAIProvider(settings, self._proxies)
        else:
            provider = EchoProvider()
        return Model(id, settings, provider, facts, WindowFinder(settings, facts, self._http, client))
