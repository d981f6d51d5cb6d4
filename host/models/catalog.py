"""The configured models, each with its provider."""

from collections.abc import Mapping
from typing import NamedTuple

import aiohttp

from ...hooks.models import ModelProvider
from ..config import Config, ConfigError, did_you_mean
from ..config.models import PROTOCOLS, ModelSettings
from ..config.schema import DEFAULT, MAIN
from ..runtime.text import tokens_in

BUILT_IN = (*PROTOCOLS, "echo")


class Model(NamedTuple):
    id: str
    """Its name in the config."""
    settings: ModelSettings
    provider: ModelProvider

    @property
    def label(self) -> str:
        """For traces. Two configured models can have the same name at different servers."""
        name = self.settings.name
        return name if self.id in (DEFAULT, name) else f"{name} ({self.id})"


class Models:
    def __init__(
        self, config: Config, plugins: Mapping[str, ModelProvider], http: aiohttp.ClientSession
    ) -> None:
        self._plugins = plugins
        self._http = http
        self._transcription = config.settings.transcription
        self.by_id: dict[str, Model] = {}
        for id, settings in config.models.items():
            if settings.provider not in (known := [*BUILT_IN, *plugins]):
                at = "model" if id == DEFAULT else f"models.{id}"
                advice = did_you_mean(settings.provider, known)
                raise ConfigError(f"{config.source}: {at}.provider: no such provider is installed. {advice}")
            self.by_id[id] = Model(id, settings, self._provider_for(settings))
        for name, agent in config.agents.items():
            settings, tokens = self.by_id[agent.model].settings, tokens_in(agent.system_prompt)
            if tokens + settings.answer_tokens >= settings.context_window:
                at = "agent" if name == MAIN else f"agents.{name}"
                raise ConfigError(
                    f"{config.source}: {at}.system_prompt: its {tokens} tokens or so, and {settings.answer_tokens} "
                    f"for the answer, leave no room in the model's context_window of {settings.context_window}"
                )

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
            return Model(name or base.id, base.settings.model_copy(update={"name": name}), base.provider)
        if provider in self._plugins:
            settings = ModelSettings(provider=provider or "", name=name or current.settings.name)
            return Model(settings.name, settings, self._provider_for(settings))
        raise LookupError(f"a plugin chose the provider {provider!r}, which no configured model uses")

    @property
    def can_transcribe(self) -> bool:
        return self._transcription is not None

    async def transcribe(self, audio: bytes, name: str, mime_type: str) -> str:
        """Raises `ModelError`."""
        from .transcription import transcribe

        assert self._transcription
        return await transcribe(self._transcription, self._http, audio, name, mime_type)

    def _provider_for(self, settings: ModelSettings) -> ModelProvider:
        if settings.provider in self._plugins:
            return self._plugins[settings.provider]
        if settings.provider == "openai":
            from .openai import OpenAIProvider

            return OpenAIProvider(settings, self._http)
        if settings.provider == "openai-responses":
            from .responses import ResponsesProvider

            return ResponsesProvider(settings, self._http)
        if settings.provider == "anthropic":
            from .anthropic import AnthropicProvider

            return AnthropicProvider(settings, self._http)
        from .echo import EchoProvider

        return EchoProvider()
