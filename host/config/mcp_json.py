"""Takes MCP servers in the JSON that their own pages show, which was written for other programs."""

import re
from collections.abc import Mapping
from typing import Any, cast

from .errors import ConfigError

KEY = "mcpServers"
_OTHER_NAMES = {"serverUrl": "url", "httpUrl": "url", "transport": "type", "transportType": "type"}
_FOR_OTHER_PROGRAMS = ("disabled", "enabled", "description", "autoApprove", "alwaysAllow", "trust", "timeout")
"""Not taken: approvals are the operator's to give here, and `timeout` has no agreed unit."""


def servers_in(document: object, source: str) -> dict[str, Any]:
    """The entries of a file of its own. Some editors call the table `servers`."""
    tree = _table(document, source)
    if not (key := next((key for key in (KEY, "servers") if key in tree), None)):
        raise ConfigError(f'{source}: it has no "{KEY}". Paste the whole block, with its outer braces')
    return _table(tree[key], f"{source}: {key}")


def with_servers(tree: Mapping[str, Any], servers: object, source: str) -> dict[str, Any]:
    """The config's tree, with these added under `tools.mcp`."""
    tools = _table(tree.get("tools", {}), f"{source}: tools")
    known = _table(tools.get("mcp", {}), f"{source}: tools.mcp")
    for given, entry in _table(servers, f"{source}: {KEY}").items():
        name, keys = re.sub(r"[^A-Za-z0-9_.-]+", "_", given), _table(entry, f"{source}: {given}")
        if keys.get("disabled") is True or keys.get("enabled") is False:
            continue
        if name in known:
            raise ConfigError(f"{source}: there are two MCP servers named {name}. Rename one")
        known[name] = {
            _OTHER_NAMES.get(key, key): keys[key] for key in keys if key not in _FOR_OTHER_PROGRAMS
        }
    return {**tree, "tools": tools | {"mcp": known}}


def _table(value: object, place: str) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ConfigError(f"{place}: must be a table")
    return dict(cast(Mapping[str, Any], value))
