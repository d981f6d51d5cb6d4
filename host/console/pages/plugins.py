"""What each plugin registered, and how it fares."""

from ....hooks.catalog import HOOKS
from ...admin.plugin_health import parts
from ..request import Context, PageRequest


async def plugins(request: PageRequest) -> Context:
    host = request.host
    return {
        "registry": host.plugins,
        "parts": {id: list(parts(plugin)) for id, plugin in host.plugins.plugins.items()},
        "hooks": [(hook, handlers) for hook in HOOKS.values() if (handlers := host.hooks.handlers(hook))],
        "reload_error": host.monitor.reload_error,
    }


PAGES = [plugins]
