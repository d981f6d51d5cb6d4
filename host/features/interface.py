"""The one way in which a feature adds to the host."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from ...dispatcher.outbox import Speaker
from ..agent.state import PromptContext, PromptSection
from ..config import Config
from ..inbound.background import TurnKind
from ..inbound.extensions import ButtonHandler, Command, TurnObserver
from ..runtime.signals import SignalHandler
from ..tools.function import FunctionTool

Service = Callable[[], Awaitable[object]]


@dataclass(frozen=True, kw_only=True)
class FeatureSpec:
    turn_kinds: Mapping[str, TurnKind] = field(default_factory=dict[str, TurnKind])
    tools: Sequence[FunctionTool] = ()
    commands: Mapping[str, Command] = field(default_factory=dict[str, Command])
    buttons: Mapping[str, ButtonHandler] = field(default_factory=dict[str, ButtonHandler])
    """By what their data holds before its first colon."""
    prompt_sections: Sequence[PromptSection] = ()
    prompt_contexts: Sequence[PromptContext] = ()
    observers: Sequence[TurnObserver] = ()
    services: Mapping[str, Service] = field(default_factory=dict[str, Service])
    """By name. Each starts again if it fails, and is cancelled by a reload."""
    signals: Mapping[str, SignalHandler] = field(default_factory=dict[str, SignalHandler])
    speaker: Speaker | None = None

    def __or__(self, other: "FeatureSpec") -> "FeatureSpec":
        return FeatureSpec(
            turn_kinds={**self.turn_kinds, **other.turn_kinds},
            tools=[*self.tools, *other.tools],
            commands={**self.commands, **other.commands},
            buttons={**self.buttons, **other.buttons},
            prompt_sections=[*self.prompt_sections, *other.prompt_sections],
            prompt_contexts=[*self.prompt_contexts, *other.prompt_contexts],
            observers=[*self.observers, *other.observers],
            services={**self.services, **other.services},
            signals={**self.signals, **other.signals},
            speaker=self.speaker or other.speaker,
        )


class Feature(Protocol):
    def register(self, config: Config) -> FeatureSpec:
        """Asked at the start and on each reload, before `config` is in force. Raises `ConfigError`."""
        ...
