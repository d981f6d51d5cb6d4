"""The parts of the host that the plugin API offers."""

from collections.abc import Callable
from typing import NamedTuple

from ...dispatcher.pipeline import SendPipeline
from ...dispatcher.secrets import Secrets
from ...hooks.runner import HookRunner
from ...hooks.skills import SkillsApi
from ...pairing import PairingService
from ..agent.approvals import Approvals
from ..agent.sessions.lifecycle import Sessions
from ..agent.state import TurnServices
from ..cluster import Cluster
from ..config import ConfigSource
from ..inbound.accounts.routes import Routes
from ..inbound.conversations import Conversations
from ..inbound.outside_events import OutsideEvents
from ..store import Store
from .registry import Registry


class PluginServices(NamedTuple):
    store: Store
    hooks: HookRunner
    secrets: Secrets
    cluster: Cluster
    pipeline: SendPipeline
    pairing: PairingService
    routes: Routes
    conversations: Conversations
    sessions: Sessions
    approvals: Approvals
    agent: TurnServices
    events: OutsideEvents
    config: ConfigSource
    loaded: Callable[[], Registry]
    """The plugins in force, which a reload replaces."""
    skills: Callable[[], SkillsApi]
