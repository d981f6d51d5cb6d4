"""Lets an owner bind a chat to an outside agent that speaks the Agent Client Protocol."""

from importlib.util import find_spec

from ....hooks import PluginApi
from ....hooks.language import _
from .settings import AcpSettings


def register(api: PluginApi) -> None:
    settings = api.config(AcpSettings)
    if find_spec("acp") is None:
        raise ModuleNotFoundError(
            "outside agents need the `acp` extra. In the checkout, run: pip install '.[acp]'"
        )
    from .chats import Chats

    chats = Chats(api, settings)
    api.command("acp", _("Hand this chat to an outside agent"), owners_only=True)(chats.command)
    api.on("reply_dispatch", chats.dispatch, eligible_dispatch_kinds=["acp"])
    api.on("reply_dispatch", chats.notice_reset, eligible_dispatch_kinds=["agent"])
    api.service(chats.end_idle_agents)
