"""Sends long prompts, code and attachments to a stronger model."""

from replylane.hooks import BeforeModelResolveEvent, BeforeModelResolveResult, PluginApi, Settings


class Config(Settings):
    model: str = "strong"
    """A name under [models]."""
    longer_than: int = 500


def register(api: PluginApi) -> None:
    config = api.config(Config)

    @api.on("before_model_resolve")
    async def route(event: BeforeModelResolveEvent) -> BeforeModelResolveResult | None:
        if event.attachments or "```" in event.prompt or len(event.prompt) > config.longer_than:
            return BeforeModelResolveResult(model_override=config.model)
        return None
