"""Adds a line to each final reply. The lane splits afterwards, so a long reply gets it once."""

from replylane.hooks import PluginApi, ReplyPayloadSendingEvent, ReplyPayloadSendingResult, Settings, replace


class Config(Settings):
    text: str = "Written by a language model."


def register(api: PluginApi) -> None:
    footer = api.config(Config).text

    @api.on("reply_payload_sending", previews="ignore")
    async def add_footer(event: ReplyPayloadSendingEvent) -> ReplyPayloadSendingResult | None:
        payload = event.payload
        if event.kind == "final" and payload.text and not payload.is_error:
            return ReplyPayloadSendingResult(replace(payload, text=f"{payload.text}\n\n{footer}"))
        return None
