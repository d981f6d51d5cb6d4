"""What the loaded plugins have registered. A reload builds a new registry and swaps it in whole."""

from dataclasses import dataclass, field

from ...dispatcher.pipeline import BudgetedStage
from ...hooks import catalog
from ...hooks.budget import Budgeted
from ...hooks.channel import Channel
from ...hooks.health import Health
from ...hooks.models import ModelProvider
from ...hooks.registration import BudgetSource, PluginError, Registration
from ...hooks.tools import Tool
from ..inbound.extensions import PluginCommand
from .background import PluginService
from .routes import PluginRoute
from .subcommands import Subcommand

PREVIEWS_FIX = 'Give it previews="filter" to run on previews too, or "ignore" if it hides nothing.'


@dataclass
class Contributions:
    handlers: list[Registration] = field(default_factory=list[Registration])
    stages: list[BudgetedStage] = field(default_factory=list[BudgetedStage])
    services: list[PluginService] = field(default_factory=list[PluginService])
    commands: dict[str, PluginCommand] = field(default_factory=dict[str, PluginCommand])
    buttons: dict[str, PluginCommand] = field(default_factory=dict[str, PluginCommand])
    reactions: list[PluginCommand] = field(default_factory=list[PluginCommand])
    tools: dict[str, Tool] = field(default_factory=dict[str, Tool])
    channels: dict[str, type[Channel]] = field(default_factory=dict[str, type[Channel]])
    providers: dict[str, ModelProvider] = field(default_factory=dict[str, ModelProvider])


@dataclass(kw_only=True)
class Plugin(Contributions):
    id: str
    source: str
    """`bundled`, a path, or an installed package."""
    version: str | None = None
    module: str | None = None
    budget_sources: dict[BudgetedStage, BudgetSource] = field(
        default_factory=dict[BudgetedStage, BudgetSource]
    )
    """Who set each stage's budget."""
    routes: dict[str, PluginRoute] = field(default_factory=dict[str, PluginRoute])
    subcommands: dict[str, Subcommand] = field(default_factory=dict[str, Subcommand])
    checks: list[Budgeted] = field(default_factory=list[Budgeted])
    tool_healths: dict[str, Health] = field(default_factory=dict[str, Health])
    stage_budget_ms: int | None = None
    """The operator's, which also holds for the stages that it appends to a dispatcher."""

    def preview_notices(self) -> list[str]:
        """One for each stage or send hook that says nothing about previews, and so stops all streaming."""
        send_hooks = (catalog.REPLY_PAYLOAD_SENDING, catalog.MESSAGE_SENDING)
        names = [f"{h.hook.name} handler" for h in self.handlers if h.hook in send_hooks and not h.previews]
        names += [f"stage {step.name}" for step in self.stages if not step.previews]
        return [f"its {name} turns live previews off" for name in names]


@dataclass
class Registry(Contributions):
    plugins: dict[str, Plugin] = field(default_factory=dict[str, Plugin])
    failed: dict[str, str] = field(default_factory=dict[str, str])
    """Installed plugins that the config does not name and that could not load, with the cause."""

    def add(self, plugin: Plugin) -> None:
        """All of the plugin or none of it."""
        named = ("commands", "buttons", "tools", "channels", "providers")
        for other in self.plugins.values():
            for kind in named:
                if shared := getattr(plugin, kind).keys() & getattr(other, kind).keys():
                    raise PluginError(
                        f"plugins {other.id} and {plugin.id} both register {min(shared)!r} among their {kind}. "
                        "Rename one, or disable one of the plugins"
                    )
        self.plugins[plugin.id] = plugin
        self.handlers += plugin.handlers
        self.stages += plugin.stages
        self.reactions += plugin.reactions
        for kind in named:
            getattr(self, kind).update(getattr(plugin, kind))
