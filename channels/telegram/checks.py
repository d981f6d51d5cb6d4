"""What `replylane doctor` asks Telegram. Nothing here changes the bot, or disturbs a running host."""

import contextlib
from collections.abc import Mapping
from urllib.parse import urlsplit

from telegram import User, WebhookInfo

from ...hooks.channel import ChatMoved, Finding, NotSent, Refused
from .api import TelegramClient
from .errors import TOKEN_FIX, WEBHOOK_FIX, BadToken, Uncertain
from .settings import TelegramSettings


async def check(settings: TelegramSettings, subject: str, *, hears_all_in_groups: bool) -> list[Finding]:
    try:
        async with contextlib.aclosing(TelegramClient(settings)) as client:
            me = await client.call(lambda bot: bot.get_me())
            webhook = await client.call(lambda bot: bot.get_webhook_info())
    except BadToken as error:
        return [Finding("error", subject, str(error), TOKEN_FIX)]
    except (NotSent, Refused, Uncertain) as error:
        return [Finding("error", subject, str(error), "Check the network and channels.telegram.api_root.")]
    findings = [Finding("ok", subject, f"signed in as @{me.username}")]
    if hears_all_in_groups and not me.can_read_all_group_messages:
        detail = "privacy mode is on, so in groups the bot gets only commands and replies"
        fix = "Make the bot an admin, or disable /setprivacy in @BotFather and add it to the group again."
        findings.append(Finding("warning", subject, detail, fix))
    if not webhook.url:
        return findings
    if settings.webhook_url is None:
        detail = f"the bot has a webhook at {host_of(webhook.url)}, so it cannot poll"
        findings.append(Finding("error", subject, detail, WEBHOOK_FIX))
    elif not webhook.url.startswith(f"{settings.webhook_url}/"):
        detail = f"the bot has another webhook, at {host_of(webhook.url)}, which starting the host replaces"
        findings.append(Finding("warning", subject, detail, "If that is in use, give this host its own bot."))
    elif problem := delivery_error(webhook):
        fix = "Start the host, and check that channels.telegram.webhook_url reaches its HTTP server."
        findings.append(Finding("error", subject, problem, fix))
    return findings


async def check_groups(settings: TelegramSettings, groups: Mapping[str, str]) -> list[Finding]:
    async with contextlib.aclosing(TelegramClient(settings)) as client:
        try:
            me = await client.call(lambda bot: bot.get_me())
            return [await _in_group(client, me, id, key) for id, key in groups.items()]
        except (NotSent, Uncertain) as error:
            return [Finding("warning", "groups", f"not checked: {error}")]


async def _in_group(client: TelegramClient, me: User, chat_id: str, key: str) -> Finding:
    try:
        member = await client.call_unparsed("getChatMember", {"chat_id": chat_id, "user_id": me.id})
    except ChatMoved as moved:
        return await _in_group(client, me, moved.chat_id, key)
    except Refused:
        member = {"status": "left"}
    if member["status"] in ("left", "kicked"):
        return Finding("warning", key, f"the bot is not in {chat_id}", "Add it there, or check the id.")
    if member["status"] == "administrator":
        return Finding("ok", key, f"the bot is an admin in {chat_id}, so it gets all messages and reactions")
    if member.get("can_send_messages") is False:
        return Finding("error", key, f"the bot may not write in {chat_id}", "Make it an admin there.")
    missed = (
        "no reactions" if me.can_read_all_group_messages else "only commands and replies, and no reactions"
    )
    fix = "Make it an admin there. It needs none of an admin's rights."
    return Finding("warning", key, f"the bot is no admin in {chat_id}, so it gets {missed}", fix)


def delivery_error(webhook: WebhookInfo) -> str | None:
    """Telegram remembers its last error after it has passed, so one counts only while updates wait."""
    if webhook.last_error_message and webhook.pending_update_count:
        waiting = webhook.pending_update_count
        return f"Telegram cannot deliver to the webhook ({waiting} waiting): {webhook.last_error_message}"
    return None


def host_of(url: str) -> str:
    """All that is shown of another program's webhook, since many keep a token in the path."""
    return urlsplit(url).hostname or "an unknown address"
