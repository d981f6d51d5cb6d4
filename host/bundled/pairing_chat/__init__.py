"""Lets owners decide on pairing requests from their own chat. It uses the public plugin API alone."""

from typing import Self
from urllib.parse import urlsplit

from pydantic import SecretStr, model_validator

from ....hooks import ChannelPairingRequestedEvent, Invocation, PluginApi, ReplyPayload, Settings
from ....hooks.language import _
from .announcer import Announcer
from .command import OwnerCall
from .notices import OwnerNotices
from .webhook import Webhook


class PairingChatSettings(Settings):
    webhook_url: SecretStr | None = None
    """Also post each request, with its code, to this address. It must be HTTPS, except on this machine."""
    webhook_secret: SecretStr | None = None
    """Signs those posts. At least 16 characters."""

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        if self.webhook_url:
            url = urlsplit(self.webhook_url.get_secret_value())
            is_local = url.scheme == "http" and url.hostname in ("localhost", "127.0.0.1", "::1")
            if not (is_local or (url.scheme == "https" and url.hostname)):
                raise ValueError("webhook_url must start with https://, since it is sent pairing codes")
            if len(self.webhook_secret or "") < 16:
                raise ValueError("webhook_url needs a webhook_secret of at least 16 characters")
        return self


def register(api: PluginApi) -> None:
    settings = api.config(PairingChatSettings)
    announcers: list[Announcer] = [OwnerNotices(api)]
    if settings.webhook_url and settings.webhook_secret:
        announcers.append(Webhook(api, settings.webhook_url, settings.webhook_secret))
    for announcer in announcers:
        api.service(announcer.run)

    @api.on("channel_pairing_requested")
    async def requested(event: ChannelPairingRequestedEvent) -> None:
        for announcer in announcers:
            announcer.take(event.code)

    @api.command("pairing", _("List, approve and invite people"), owners_only=True)
    async def pairing(call: Invocation) -> ReplyPayload | None:
        return await OwnerCall(api, call).answer(*call.args.split())

    for verb in ("approve", "deny", "block"):

        @api.on_button(verb, owners_only=True)
        async def pressed(call: Invocation, verb: str = verb) -> ReplyPayload | None:
            return await OwnerCall(api, call).answer(verb, call.args)
