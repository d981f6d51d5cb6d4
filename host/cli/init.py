"""`replylane init`."""

import asyncio
import contextlib
import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from .common import ConfigOption, Refusal, say
from .doctor import print_findings

if TYPE_CHECKING:
    from ...hooks.channel import Finding
    from ..config import Config
    from ..config.writing import Draft

TOKEN_SOURCES = {"telegram": "from @BotFather", "discord": "from the Bot page of the Developer Portal"}


def init(
    channel: Annotated[
        Literal["telegram", "discord"] | None, typer.Option(help="The channel to add.")
    ] = None,
    token: Annotated[str, typer.Option(help="By default TELEGRAM_BOT_TOKEN or DISCORD_BOT_TOKEN.")] = "",
    owner: Annotated[str, typer.Option(help="Your sender id. By default, `run` shows a claim code.")] = "",
    api_root: Annotated[str, typer.Option(help="The platform's API, if not at its usual address.")] = "",
    model: Annotated[str, typer.Option(help="The model's name. By default REPLYLANE_MODEL.")] = "",
    base_url: Annotated[str, typer.Option(help="The model's API. By default OPENAI_BASE_URL.")] = "",
    provider: Annotated[
        Literal["openai", "anthropic"] | None, typer.Option(help="The protocol. By default, by the name.")
    ] = None,
    api_key: Annotated[str, typer.Option(help="By default OPENAI_API_KEY or ANTHROPIC_API_KEY.")] = "",
    no_input: Annotated[bool, typer.Option("--no-input", help="Ask nothing, on a terminal too.")] = False,
    no_check: Annotated[bool, typer.Option("--no-check", help="Do not try the token and the model.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Change what is set already.")] = False,
    config: ConfigOption = None,
) -> None:
    """Write a config, or add a channel to one. It asks for what the options leave out."""
    from ..config.loading import FILE_NAMES, default_state_dir, find_file
    from ..config.writing import Draft

    draft = Draft(find_file(config) or Path(FILE_NAMES[0]), may_replace=replace)
    is_first = not draft.file.exists()
    form = _Form(draft, may_ask=sys.stdin.isatty() and not no_input)
    names_model = bool(model or base_url or provider or api_key)
    added = None
    if is_first or channel or token or owner or api_root or not names_model:
        added = form.add_channel(channel, token, owner, api_root)
    if adds_model := names_model or not draft.has("model"):
        form.add_model(model, base_url, provider, api_key)
    logging.disable()  # the findings say it all, with secrets masked
    findings = asyncio.run(_check(draft.config(), added, adds_model, is_live=not no_check))
    print_findings(findings)
    if any(finding.level == "error" for finding in findings):
        raise Refusal("nothing was written. Correct that, or give --no-check")
    draft.save()
    say(f"Wrote {draft.file}" + (f", with its secrets in {draft.dotenv}." if draft.secrets else "."))
    if is_first and _has_seen_a_platform(default_state_dir() / "replylane.db"):
        say(
            "A run without a config left a store, with its owners and conversations. This config starts a new "
            f"one. To keep the old one, make this its first line:\nstate_dir = '{default_state_dir()}'"
        )
    say(f"Next: replylane run{f' --config {config}' if config else ''}")


def _has_seen_a_platform(store: Path) -> bool:
    """The terminal chat leaves a store too, with nothing that a bot would miss."""
    import sqlite3

    sql = """SELECT 1 FROM people WHERE channel = :name
             UNION ALL SELECT 1 FROM sessions WHERE key LIKE '%:' || :name || ':%'"""
    try:
        with contextlib.closing(sqlite3.connect(f"{store.absolute().as_uri()}?mode=ro", uri=True)) as db:
            return any(db.execute(sql, {"name": name}).fetchone() for name in TOKEN_SOURCES)
    except sqlite3.Error:  # there is none, or none that a host could use
        return False


class _Form:
    def __init__(self, draft: "Draft", *, may_ask: bool) -> None:
        self._draft = draft
        self._may_ask = may_ask

    def add_channel(self, channel: str | None, token: str, owner: str, api_root: str) -> str:
        from ..config.writing import CHANNEL_HINTS

        if channel is None:
            unset = [name for name in TOKEN_SOURCES if not self._draft.has("channels", name)]
            known = [name for name in unset if self._variable(f"{name.upper()}_BOT_TOKEN")]
            if token:  # only Telegram's has a colon
                channel = "telegram" if ":" in token else "discord"
            else:
                channel = self._ask("Channel (telegram or discord)", [*known, *unset, "telegram"][0]).lower()
        if channel not in TOKEN_SOURCES:
            raise Refusal("the channel must be telegram or discord")
        self._draft.check_is_free("channels", channel)
        name = f"{channel.upper()}_BOT_TOKEN"
        token = token.strip() or self._secret(name, f"Bot token, {TOKEN_SOURCES[channel]}")
        if not token:
            raise Refusal(f"a bot token is needed: give --token, or set {name}")
        if owner and not (owner.isascii() and owner.isdigit()):
            raise Refusal("--owner takes a numeric sender id, not a name")
        keys = {"token": self._draft.secret(name, token), "api_root": api_root, "owners": owner and [owner]}
        self._draft.put(("channels", channel), {k: v for k, v in keys.items() if v}, CHANNEL_HINTS)
        return channel

    def add_model(self, name: str, base_url: str, provider: str | None, api_key: str) -> None:
        self._draft.check_is_free("model")
        is_given = bool(name)
        name = name.strip() or self._ask("Model name", self._variable("REPLYLANE_MODEL"))
        if not name:
            raise Refusal("a model is needed: give --model, or set REPLYLANE_MODEL")
        if not base_url and provider != "anthropic":
            base_url = self._variable("OPENAI_BASE_URL")
            if not is_given:
                base_url = self._ask("Model URL (empty for OpenAI or Anthropic itself)", base_url)
        provider = provider or ("anthropic" if name.startswith("claude") and not base_url else "openai")
        variable = f"{provider.upper()}_API_KEY"
        api_key = api_key.strip() or self._secret(variable, "API key (empty if the server needs none)")
        if not (api_key or base_url):
            raise Refusal(f"an API key is needed: give --api-key, or set {variable}")
        reference = self._draft.secret(variable, api_key) if api_key else None
        keys = {"provider": provider, "name": name, "base_url": base_url or None, "api_key": reference}
        self._draft.put(("model",), keys, ("Set context_window if the model takes under 128000 tokens.",))

    def _variable(self, name: str) -> str:
        return (os.environ.get(name) or self._draft.stored.get(name, "")).strip()

    def _secret(self, variable: str, question: str) -> str:
        known = self._variable(variable)
        return self._ask(question + (f" [{variable}]" if known else ""), known, is_secret=True)

    def _ask(self, question: str, default: str, *, is_secret: bool = False) -> str:
        if not self._may_ask:
            return default
        shows_default = bool(default) and not is_secret
        return str(typer.prompt(question, default, hide_input=is_secret, show_default=shows_default)).strip()


async def _check(config: "Config", channel: str | None, has_model: bool, *, is_live: bool) -> "list[Finding]":
    """Tries what was added, and opens neither the store nor the plugins."""
    from dataclasses import replace

    from ...dispatcher.secrets import Secrets
    from ..admin.doctor import check_channel, check_model, masked
    from ..inbound.accounts.plans import plan_accounts
    from ..models.catalog import Models
    from ..runtime.http import client_session

    accounts = {key: account for key, account in config.accounts.items() if key[0] == channel}
    plans = plan_accounts(replace(config, accounts=accounts), {})
    if not is_live:
        return []
    async with client_session(config.proxies) as http:
        checks = [check_channel(plan) for plan in plans]
        if has_model:
            alone = config.with_settings(models={})
            checks.append(check_model(Models(alone, {}, http).named()))
        findings = [finding for found in await asyncio.gather(*checks) for finding in found]
    return masked(findings, Secrets([*config.secrets(), *(s for plan in plans for s in plan.secrets())]))
