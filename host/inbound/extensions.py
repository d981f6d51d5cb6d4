"""What plugins and features add to a message's way. A reload builds it anew."""

from collections.abc import Awaitable, Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...dispatcher.pipeline import BudgetedStage
from ...hooks.budget import Budgeted
from ...hooks.health import Health
from ...hooks.language import Text
from ...hooks.messages import ReplyPayload
from .active import ActiveMessage
from .background import TurnKind


class Command(NamedTuple):
    """A chat command of the host's own. `run` takes the message and its arguments, and gives plain text."""

    description: Text
    run: Callable[[ActiveMessage, str], Awaitable[Text]]
    is_listed: bool = True
    is_fixed: bool = False
    """Its replies hold nobody's text, so no failing guard stops them."""


ButtonHandler = Callable[[ActiveMessage], Awaitable[ReplyPayload]]
"""Answers the press of a button of the host's own."""


@dataclass(frozen=True)
class PluginCommand:
    """A plugin's handler of a command, a button or reactions."""

    guarded: Budgeted
    description: str
    owners_only: bool
    health: Health = field(default_factory=Health)


class TurnObserver:
    def turn_began(self, active: ActiveMessage) -> None:
        pass

    def turn_ended(self, active: ActiveMessage) -> None:
        pass

    async def stop_for(self, asker: ActiveMessage) -> bool:
        """End whatever else this `/stop` means. False if there was nothing."""
        return False


class Extensions(NamedTuple):
    commands: Mapping[str, Command]
    buttons: Mapping[str, ButtonHandler]
    turn_kinds: Mapping[str, TurnKind]
    observers: Sequence[TurnObserver]
    plugin_ids: Container[str]
    plugin_stages: Sequence[BudgetedStage]
    plugin_commands: Mapping[str, PluginCommand]
    plugin_buttons: Mapping[str, PluginCommand]
    plugin_reactions: Sequence[PluginCommand]


ExtensionSource = Callable[[], Extensions]
