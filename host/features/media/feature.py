"""What `[speech]` and `[images]` add to the host. Without them, nothing else here is imported."""

from collections.abc import Callable

import aiohttp

from ...agent.state import TurnServices
from ...config import Config
from ...inbound.conversations import Conversations
from ..interface import FeatureSpec


class Media:
    def __init__(
        self, agent: TurnServices, conversations: Conversations, http: Callable[[], aiohttp.ClientSession]
    ) -> None:
        self._agent = agent
        self._conversations = conversations
        self._http = http

    def register(self, config: Config) -> FeatureSpec:
        speech, images = config.settings.speech, config.settings.images
        if not (speech or images):
            return FeatureSpec()
        from .drawing import draw_tool
        from .speech import Speech
        from .spool import FOLDER, Spool
        from .voice_replies import voice_replies

        store = self._agent.store
        spool = Spool(config.state_dir / FOLDER, store.db)
        spec = FeatureSpec(services={"deleting sent media": spool.tidy_regularly})
        if speech:
            speaker = Speech(speech, config.settings.limits, store, self._http(), spool)
            spec |= voice_replies(speech, store.state) | FeatureSpec(speaker=speaker.voice_note)
        if images:
            spec |= FeatureSpec(tools=[draw_tool(images, self._http(), spool, self._conversations)])
        return spec
