"""Reads an OpenClaw folder, as current and earlier releases write it."""

from collections.abc import Sequence
from pathlib import Path

from .. import parts
from ..found import Found
from ..tree import first_with
from .agents import Agents
from .channels import read_channels
from .home import Home
from .jobs import read_jobs


def read(folder: Path, owners: Sequence[str]) -> Found:
    home = Home(folder)
    found, config = Found("OpenClaw", home.source), home.config
    found.timezone = config["agents"]["defaults"].text("userTimezone")
    read_channels(found, home)
    found.add_owners(owners)
    agents = Agents(found, home)
    read_jobs(found, home, agents)
    parts.add_mcp_servers(found, config["mcp"]["servers"], home.secret)
    with found.trying("web search"):
        _read_search(found, home)
    links = config["session"]["identityLinks"]
    if links:
        found.tables["session",] = {"identity_links": {name: links.texts(name) for name in links.raw}}
    for bookkeeping in ("meta", "wizard", "$schema"):
        config.get(bookkeeping)
    found.leave_the_rest(config)
    return found


def _read_search(found: Found, home: Home) -> None:
    search = home.config["tools"]["web"]["search"]
    has_brave = "apiKey" in search or "BRAVE_API_KEY" in found.source.variables
    provider = search.text("provider") or ("brave" if has_brave else "")
    if search.flag("enabled", True) and provider:
        own = home.config["plugins"]["entries"][provider]["config"]["webSearch"]
        key = home.secret(first_with("apiKey", own, search).get("apiKey"))
        parts.add_search(found, provider, key, found.source.filled(own.text("baseUrl")))
