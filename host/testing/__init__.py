"""A real host in your tests, with simulated platforms and a simulated model.

For the fixtures, put `pytest_plugins = ["replylane.host.testing"]` in your `conftest.py`.
"""

from .contents import Contact, Embed, Forward, Link, Location, Mention, Poll, Rich, Sticker, Video, VideoNote
from .contract import ChannelContract
from .custom import CustomPlatform
from .fixtures import bot, bot_platforms, bot_store_url
from .harness import OWNER, USER, Bot
from .media import SimulatedMedia
from .model import Answer, SeenRequest, SimulatedModel, call
from .platform import BotMessage, Fault, SimulatedPlatform, Upload
from .process import HostProcess
from .search import SimulatedSearch
from .server import free_port, until

__all__ = [
    "OWNER",
    "USER",
    "Answer",
    "Bot",
    "BotMessage",
    "ChannelContract",
    "Contact",
    "CustomPlatform",
    "Embed",
    "Fault",
    "Forward",
    "HostProcess",
    "Link",
    "Location",
    "Mention",
    "Poll",
    "Rich",
    "SeenRequest",
    "SimulatedMedia",
    "SimulatedModel",
    "SimulatedPlatform",
    "SimulatedSearch",
    "Sticker",
    "Upload",
    "Video",
    "VideoNote",
    "bot",
    "bot_platforms",
    "bot_store_url",
    "call",
    "free_port",
    "until",
]
