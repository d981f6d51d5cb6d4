"""A before-deliver stage that turns internal links into public ones, in previews too."""

from replylane.hooks import PluginApi, ReplyInfo, ReplyPayload, Settings, replace


class Config(Settings):
    prefixes: dict[str, str] = {"http://wiki.internal/": "https://wiki.example.com/"}


def register(api: PluginApi) -> None:
    prefixes = api.config(Config).prefixes

    @api.before_deliver(timeout_ms=2000, previews="filter")
    async def rewrite(payload: ReplyPayload, info: ReplyInfo) -> ReplyPayload:
        text = payload.text
        for internal, public in prefixes.items():
            text = text and text.replace(internal, public)
        return replace(payload, text=text)
