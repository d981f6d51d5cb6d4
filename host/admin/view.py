"""What an operator's pages and checks may look at in a host."""

from typing import NamedTuple

from ...dispatcher.pipeline import SendPipeline
from ...dispatcher.secrets import Secrets
from ...hooks.runner import HookRunner
from ...pairing import PairingService
from ..agent.toolbox import Toolbox
from ..config import Config
from ..features.skills.feature import Skills
from ..inbound.accounts.routes import Routes
from ..models.catalog import Models
from ..plugins.registry import Registry
from ..store import Store
from ..store.tracer import Tracer
from .monitor import Monitor


class HostView(NamedTuple):
    """As of one moment: a reload replaces the config, the plugins, the models and the tools."""

    config: Config
    store: Store
    secrets: Secrets
    hooks: HookRunner
    pipeline: SendPipeline
    tracer: Tracer
    pairing: PairingService
    routes: Routes
    monitor: Monitor
    plugins: Registry
    models: Models
    tools: Toolbox
    skills: Skills
