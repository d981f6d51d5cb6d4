"""What subagents add to the host. Nothing needs resuming: a child's turns are in the inbox, like any message."""

from functools import partial

from ...agent.state import TurnServices
from ...config import Config
from ...inbound.accounts.routes import Routes
from ...inbound.background import TurnKind
from ...inbound.conversations import Conversations
from ..interface import FeatureSpec
from .child_run import Announcement, ChildRun
from .lifecycle import SIGNAL, Children
from .tool import spawn_tool


class Subagents:
    def __init__(self, agent: TurnServices, routes: Routes, conversations: Conversations) -> None:
        self._agent = agent
        self._routes = routes
        self._conversations = conversations
        self._children = Children(agent.store.db, agent.hooks, agent.sessions, conversations)

    def register(self, config: Config) -> FeatureSpec:
        settings = config.settings.subagents
        child_run = partial(ChildRun, self._agent, self._routes, self._conversations, self._children)
        return FeatureSpec(
            turn_kinds={
                "subagent": TurnKind(child_run, max_concurrent=settings.max_concurrent),
                "announce": TurnKind(partial(Announcement, self._children.table, self._conversations)),
            },
            tools=[spawn_tool(self._conversations)] if settings.enabled else [],
            observers=[self._children],
            signals={SIGNAL: self._children.stop_here},
        )
