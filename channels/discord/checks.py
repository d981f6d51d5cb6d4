"""What `replylane doctor` says about a Discord account."""

from discord import Permissions
from discord.utils import oauth_url

from ...hooks.channel import Finding, NotSent, Refused
from . import errors
from .rest import RestClient
from .settings import DiscordSettings

PERMISSIONS = Permissions(
    view_channel=True,
    send_messages=True,
    send_messages_in_threads=True,
    read_message_history=True,  # for catch-up and replies
    attach_files=True,
    embed_links=True,
)


async def check(settings: DiscordSettings, *, hears_all_in_groups: bool) -> list[Finding]:
    rest = RestClient(settings)
    try:
        user, application = await rest.identity()
    except errors.BadToken:
        return [Finding("error", "Discord token", errors.BAD_TOKEN, errors.TOKEN_FIX)]
    except (NotSent, Refused, ValueError) as error:
        fix = f"Check that this machine can reach {settings.api_root}."
        return [Finding("error", "Discord connection", str(error), fix)]
    finally:
        await rest.close()
    invite = oauth_url(application.id, permissions=PERMISSIONS)
    return [
        Finding("ok", "Discord token", f"logged in as {user.username}"),
        _intent(settings.message_content, enabled=application.may_read_content, needed=hears_all_in_groups),
        Finding("ok", "Discord invite", f"add the bot to a server: {invite}"),
    ]


def _intent(asked: bool | None, *, enabled: bool, needed: bool) -> Finding:
    subject = "Discord Message Content intent"
    if asked and not enabled:
        detail = "`message_content` asks for it, but it is off in the portal"
        return Finding("error", subject, detail, errors.INTENT_FIX)
    if enabled and asked is not False:
        return Finding("ok", subject, "on")
    detail = "off: in servers, the bot can read only messages that mention it by name"
    fix = "Remove `message_content = false` under [channels.discord]." if enabled else errors.INTENT_FIX
    return Finding("error" if needed else "warning", subject, detail, fix)
