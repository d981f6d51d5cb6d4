"""What `replylane doctor` says about a Discord account."""

from collections.abc import Container, Iterable
from contextlib import suppress

import msgspec
from discord import Permissions
from discord.utils import oauth_url

from ...hooks.channel import Finding, NamedIds, NotSent, Refused
from . import errors, wire
from .rest import RestClient
from .settings import DiscordSettings

PERMISSIONS = Permissions(
    view_channel=True,
    send_messages=True,
    send_messages_in_threads=True,
    read_message_history=True,  # for catch-up and replies
    attach_files=True,
    embed_links=True,
    create_public_threads=True,
    add_reactions=True,
)
MAX_GUILDS = 20
"""That `doctor` looks at."""
_COPY_ID = "Switch on Developer Mode in Discord's settings, and choose Copy ID in its menu."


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
        Finding(
            "ok", "Discord invite", f"it asks for {_names(PERMISSIONS)}. Add the bot to a server: {invite}"
        ),
    ]


async def check_ids(settings: DiscordSettings, ids: NamedIds) -> list[Finding]:
    """All ids look alike on Discord, so only Discord can tell a role from a person."""
    rest = RestClient(settings)
    try:
        guilds = msgspec.convert(await rest.get_guilds(MAX_GUILDS), list[wire.Guild])
        homes = {id: await _guild_of(rest, id, guilds) for id in {*ids.groups, *ids.chats}}
        used = {homes[id] for id in ids.groups}
        roles = {each.id: msgspec.convert(await rest.get_roles(each.id), list[wire.Role]) for each in guilds}
        findings: list[Finding] = []
        for guild in (each for each in guilds if each.id in used):
            findings += [_in_guild(guild, roles[guild.id]), *await _in_channels(rest, guild, ids)]
    except (NotSent, Refused, ValueError) as error:
        return [Finding("warning", "Discord servers", f"not checked: {error}")]
    finally:
        await rest.close()
    known = {role.id for guild, each in roles.items() for role in each if role.id != guild}
    findings += (
        Finding("error", key, f"{id} is no server, category or channel that the bot can see", _COPY_ID)
        for id, key in {**ids.chats, **ids.groups}.items()
        if homes[id] is None
    )
    findings += (
        Finding("error", key, f"{id} is a role, and only people count here", "Roles go in a group's rule.")
        for id, key in ids.people.items()
        if id in known
    )
    if 0 < len(guilds) < MAX_GUILDS:  # before the first invitation, no role can be seen
        findings += (
            Finding("error", key, f"{id} is no role that a member can be given", _COPY_ID)
            for id, key in ids.roles.items()
            if id not in known
        )
    return findings


async def _guild_of(rest: RestClient, id: str, guilds: list[wire.Guild]) -> str | None:
    """Empty for a direct chat, and `None` if there is no such place."""
    if any(each.id == id for each in guilds):
        return id
    with suppress(Refused):
        return msgspec.convert(await rest.get_channel(id), wire.Channel).guild_id or ""
    with suppress(Refused):
        return msgspec.convert(await rest.get_guild(id), wire.Guild).id
    return None


def _in_guild(guild: wire.Guild, roles: list[wire.Role]) -> Finding:
    subject, granted = f"server {guild.name!r} ({guild.id})", Permissions(int(guild.permissions))
    listed = ", ".join(f"{role.name!r} {role.id}" for role in roles if role.id != guild.id and not role.tags)
    detail = f"Its roles: {listed or 'none'}"
    if granted.administrator or granted.is_superset(PERMISSIONS):
        return Finding("ok", subject, f"the bot's roles have the permissions that it needs. {detail}")
    missing = _names(Permissions(PERMISSIONS.value & ~granted.value))
    fix = "Open the invite link again, or give them to the bot's role."
    return Finding("warning", subject, f"the bot's roles lack {missing}. {detail}", fix)


async def _in_channels(rest: RestClient, guild: wire.Guild, ids: NamedIds) -> list[Finding]:
    """What channels take away. Most servers have hidden and read-only ones, so only a named one is a warning."""
    granted = Permissions(int(guild.permissions))
    if granted.administrator:
        return []
    bot = (await rest.identity())[0].id
    roles = msgspec.convert(await rest.get_member(guild.id, bot), wire.Member).roles
    findings: list[Finding] = []
    others: list[str] = []
    for channel in msgspec.convert(await rest.get_all_guild_channels(guild.id), list[wire.Channel]):
        left = _overridden(granted, channel, ((guild.id,), roles, (bot,)))
        lost = PERMISSIONS & granted & ~left
        if not (lost.value and channel.is_for_text):
            continue
        if {channel.id, channel.parent_id} & {*ids.groups, *ids.chats}:
            fix = "Allow that for the bot's role, under Edit Channel > Permissions."
            findings.append(Finding("warning", f"#{channel.name}", f"it denies the bot {_names(lost)}", fix))
        elif guild.id in ids.groups:
            others.append(f"#{channel.name} ({_names(lost) if left.view_channel else 'hidden'})")
    if others:
        findings.append(Finding("ok", f"server {guild.name!r}", f"these limit the bot: {'; '.join(others)}"))
    return findings


def _overridden(granted: Permissions, channel: wire.Channel, layers: Iterable[Container[str]]) -> Permissions:
    """Discord applies @everyone's override, then those of all the member's roles at once, then the member's own."""
    value = granted.value
    for layer in layers:
        allowed = denied = 0
        for each in channel.permission_overwrites:
            if each.id in layer:
                allowed |= int(each.allow)
                denied |= int(each.deny)
        value = value & ~denied | allowed
    return Permissions(value)


def _names(permissions: Permissions) -> str:
    names = (name.replace("read_messages", "view_channels") for name, is_set in permissions if is_set)
    return ", ".join(name.replace("_", " ").title().replace(" In ", " in ") for name in names)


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
