"""`replylane init`."""

import asyncio
import contextlib
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from .common import ConfigOption, Refusal, say
from .doctor import print_findings

if TYPE_CHECKING:
    from ...hooks.channel import Channel, Finding
    from ..config import Config

ServiceName = Literal[
    "openai", "anthropic", "gemini", "openrouter", "deepseek", "groq", "mistral", "azure", "ollama", "other"
]


def init(
    channel: Annotated[
        str | None, typer.Option(help="The channel to add: telegram, discord, matrix, or a plugin's.")
    ] = None,
    keys: Annotated[
        list[str] | None,
        typer.Option(
            "--set", help="KEY=VALUE for matrix or a plugin's channel, or as in search.provider=brave."
        ),
    ] = None,
    add: Annotated[
        list[str] | None, typer.Option(help="search, transcription, speech, images or exec. Repeat it.")
    ] = None,
    token: Annotated[str, typer.Option(help="By default TELEGRAM_BOT_TOKEN or DISCORD_BOT_TOKEN.")] = "",
    owner: Annotated[str, typer.Option(help="Your sender id. By default, `run` shows a claim code.")] = "",
    api_root: Annotated[str, typer.Option(help="The platform's API, if not at its usual address.")] = "",
    service: Annotated[ServiceName | None, typer.Option(help="Who serves the model.")] = None,
    model: Annotated[str, typer.Option(help="The model's name. By default REPLYLANE_MODEL.")] = "",
    base_url: Annotated[str, typer.Option(help="The model's API. By default OPENAI_BASE_URL.")] = "",
    provider: Annotated[
        Literal["openai", "openai-responses", "anthropic"] | None,
        typer.Option(help="The protocol. By default, the service's."),
    ] = None,
    api_key: Annotated[
        str, typer.Option(help="By default the service's variable, such as OPENAI_API_KEY.")
    ] = "",
    proxy: Annotated[str, typer.Option(help="An HTTP or SOCKS5 proxy for all connections.")] = "",
    no_input: Annotated[bool, typer.Option("--no-input", help="Ask nothing, on a terminal too.")] = False,
    no_check: Annotated[bool, typer.Option("--no-check", help="Do not try the token and the model.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Change what is set already.")] = False,
    config: ConfigOption = None,
) -> None:
    """Write a config, or add a channel or an ability to one. It asks for what the options leave out."""
    from ..config.loading import FILE_NAMES, default_state_dir, find_file
    from ..config.writing import Draft
    from .additions import TABLES, Additions, wishes
    from .form import Form

    wanted, keys = wishes(add or [], keys or [])
    may_ask = sys.stdin.isatty() and not no_input
    draft = Draft(find_file(config) or Path(FILE_NAMES[0]), may_replace=replace)
    is_first = not draft.file.exists()
    form = Form(draft, may_ask=may_ask, may_connect=not no_check)
    if proxy:
        form.add_proxy(proxy)
    names_model = bool(service or model or base_url or provider or api_key)
    added = None
    if is_first or channel or token or owner or api_root or keys or not (names_model or proxy or wanted):
        added = form.add_channel(channel, token, owner, api_root, keys)
    if adds_model := names_model or not draft.has("model"):
        form.add_model(service, model, base_url, provider, api_key)
    logging.disable()  # the findings say it all, with secrets masked
    classes = form.finish_channel()
    findings = asyncio.run(_check(draft.config(), added, classes, adds_model, is_live=not no_check))
    print_findings(findings)
    if any(finding.level == "error" for finding in findings):
        raise Refusal("nothing was written. Correct that, or give --no-check")
    if added or adds_model or proxy:
        draft.save()
        say(f"Wrote {draft.file}" + (f", with its secrets in {draft.dotenv}." if draft.secrets else "."))
    additions = Additions(draft.file, may_ask=may_ask, may_connect=not no_check, may_replace=replace)
    for name in TABLES:
        if name in wanted:
            additions.add(name, wanted[name])
        elif is_first and may_ask:
            additions.offer(name)
    if is_first:
        say(f"To add more later: replylane init --add {'|'.join(TABLES)}")
        say(f"To give the bot a character, describe it in {_made_workspace(draft.config()) / 'SOUL.md'}")
    if is_first and _has_seen_a_platform(default_state_dir() / "replylane.db"):
        say(
            "A run without a config left a store, with its owners and conversations. This config starts a new "
            f"one. To keep the old one, make this its first line:\nstate_dir = '{default_state_dir()}'"
        )
    say(f"Next: replylane run{f' --config {config}' if config else ''}")


def _made_workspace(config: "Config") -> Path:
    for folder in (config.state_dir, config.workspace):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return config.workspace


def _has_seen_a_platform(store: Path) -> bool:
    """The terminal chat leaves a store too, with nothing that a bot would miss."""
    import sqlite3

    from .form import TOKEN_SOURCES

    sql = """SELECT 1 FROM people WHERE channel = :name
             UNION ALL SELECT 1 FROM sessions WHERE key LIKE '%:' || :name || ':%'"""
    try:
        with contextlib.closing(sqlite3.connect(f"{store.absolute().as_uri()}?mode=ro", uri=True)) as db:
            return any(db.execute(sql, {"name": name}).fetchone() for name in TOKEN_SOURCES)
    except sqlite3.Error:  # there is none, or none that a host could use
        return False


async def _check(
    config: "Config",
    channel: str | None,
    classes: "dict[str, type[Channel]]",
    has_model: bool,
    *,
    is_live: bool,
) -> "list[Finding]":
    """Tries what was added, and does not open the store."""
    from dataclasses import replace

    from ...dispatcher.secrets import Secrets
    from ..admin.doctor import check_channel, check_model, masked
    from ..inbound.accounts.plans import plan_accounts
    from ..models.catalog import Models
    from ..runtime.http import client_session

    accounts = {key: account for key, account in config.accounts.items() if key[0] == channel}
    plans = plan_accounts(replace(config, accounts=accounts), classes)
    if not is_live:
        return []
    async with client_session(config.proxies) as http:
        checks = [check_channel(plan) for plan in plans]
        if has_model:
            alone = config.with_settings(models={})
            checks.append(check_model(Models(alone, {}, http).named()))
        findings = [finding for found in await asyncio.gather(*checks) for finding in found]
    return masked(findings, Secrets([*config.secrets(), *(s for plan in plans for s in plan.secrets())]))
