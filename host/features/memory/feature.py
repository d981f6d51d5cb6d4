"""What memory adds to the host."""

from functools import partial

from ....hooks.language import _
from ...agent.ports import Poster
from ...config import Config
from ...inbound.extensions import Command
from ...store import Store
from ..interface import FeatureSpec
from .chat import memory_command, press
from .recall import recall
from .tools import BUTTON, memory_tools


class Memory:
    def __init__(self, store: Store, poster: Poster) -> None:
        self._store = store
        self._poster = poster

    def register(self, config: Config) -> FeatureSpec:
        if not config.has_memory:
            return FeatureSpec()
        return FeatureSpec(
            tools=memory_tools(self._poster),
            commands={"memory": Command(_("Show or delete my notes"), partial(memory_command, self._store))},
            buttons={BUTTON: partial(press, self._store)},
            prompt_sections=[recall],
        )
