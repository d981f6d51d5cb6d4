"""Wakes the agent for each GitHub webhook at /plugins/github_webhook/events, in an owner's direct chat."""

import hmac

from pydantic import Field, SecretStr

from replylane.hooks import HttpError, HttpRequest, HttpResponse, PluginApi, Settings


class Config(Settings):
    secret: SecretStr = Field(min_length=12)
    instruction: str = "Say in two sentences what happened in this GitHub event."


def register(api: PluginApi) -> None:
    config = api.config(Config)

    # GitHub cannot send the host's token, so the route is public, and checks GitHub's signature instead.
    @api.route("POST", "/events", public=True)
    async def receive(request: HttpRequest) -> HttpResponse:
        digest = hmac.digest(config.secret.get_secret_value().encode(), request.body, "sha256")
        offered = request.headers.get("X-Hub-Signature-256", "").encode(errors="replace")
        if not hmac.compare_digest(offered, f"sha256={digest.hex()}".encode()):
            raise HttpError(403, "The signature is wrong.")
        owners = await api.pairing.owners()
        if not owners:
            raise HttpError(503, "The bot has no owner yet.")
        is_new = await api.start_turn(
            await api.direct_chat(owners[0]),
            f"{request.headers.get('X-GitHub-Event')}: {request.body.decode(errors='replace')}",
            key=digest.hex(),  # what is signed, so that a repeat starts nothing, whatever its headers say
            sender=owners[0],
            instruction=config.instruction,
            tools=(),
            isolated=True,
        )
        return HttpResponse(202 if is_new else 200)
