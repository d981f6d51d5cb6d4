"""What `replylane doctor` asks Telegram. Nothing here changes the bot, or disturbs a running host."""

import contextlib
from urllib.parse import urlsplit

from telegram import WebhookInfo

from ...hooks.channel import Finding, NotSent, Refused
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


def delivery_error(webhook: WebhookInfo) -> str | None:
    """Telegram remembers its last error after it has passed, so one counts only while updates wait."""
    if webhook.last_error_message and webhook.pending_update_count:
        waiting = webhook.pending_update_count
        return f"Telegram cannot deliver to the webhook ({waiting} waiting): {webhook.last_error_message}"
    return None


def host_of(url: str) -> str:
    """All that is shown of another program's webhook, since many keep a token in the path."""
    return urlsplit(url).hostname or "an unknown address"
