"""What `knowledge` on an agent adds to the host. With no such agent, nothing more is imported."""

from collections.abc import Callable

import aiohttp

from ...agent.state import TurnState
from ...config import Config, ConfigError
from ...config.features import DOCS_TOOLS
from ...store import Store
from ..interface import FeatureSpec, Service

INSTRUCTION = (
    "Before you answer a question that the docs may cover, call search_docs. "
    "Name the page that you used, with its link if it has one. If the docs do not say, say so."
)


class Knowledge:
    def __init__(self, store: Store, http: Callable[[], aiohttp.ClientSession]) -> None:
        self._store = store
        self._http = http

    def register(self, config: Config) -> FeatureSpec:
        if not (agents := [id for id, agent in config.agents.items() if agent.knowledge]):
            return FeatureSpec()
        from .embedding import embedder
        from .library import Library
        from .tools import docs_tools

        services: dict[str, Service] = {}
        libraries: dict[str, Library] = {}
        for id in agents:
            _check_folders(config, id)
            libraries[id] = library = Library(config, id, embedder(config, id, self._store, self._http()))
            services[f"reading the docs of {id}"] = library.follow_files
            services[f"embedding the docs of {id}"] = library.follow_passages
        return FeatureSpec(tools=docs_tools(libraries), prompt_sections=[_section], services=services)


def _section(turn: TurnState) -> str | None:
    if not turn.request.agent.knowledge:
        turn.tools = {name: tool for name, tool in turn.tools.items() if name not in DOCS_TOOLS}
    return INSTRUCTION if DOCS_TOOLS[0] in turn.tools else None


def _check_folders(config: Config, agent_id: str) -> None:
    at = f"{config.source}: knowledge of the agent {agent_id}"
    for folder in (config.path(each.path) for each in config.agents[agent_id].knowledge):
        if not folder.is_dir():
            raise ConfigError(f"{at}: {folder} is not a folder")
        for private in (config.state_dir, config.file):
            if private and private.resolve().is_relative_to(folder.resolve()):
                raise ConfigError(
                    f"{at}: {folder} holds {private}, which everyone could then search. Choose a folder of its own."
                )
