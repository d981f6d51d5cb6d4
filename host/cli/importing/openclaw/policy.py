"""Which of replylane's tools an OpenClaw tool policy forbids."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from ..tools import MCP
from ..tree import Tree, first_with

_NAMES = {
    "message": ("message", "group:messaging", "group:openclaw"),
    "web_fetch": ("web_fetch", "group:web", "group:openclaw"),
    "web_search": ("web_search", "group:web", "group:openclaw"),
    "memory_search": ("memory_search", "group:memory", "group:openclaw"),
    "cron": ("cron", "automations", "group:automation", "group:openclaw"),
    "read": ("read", "group:fs"),
    "apply_patch": ("apply_patch", "write", "edit", "group:fs"),
    "exec": ("exec", "bash", "group:runtime"),
    "spawn_agent": ("sessions_spawn", "group:sessions", "group:openclaw"),
    "propose_skill": ("skill_workshop", "group:agents", "group:openclaw"),
    "draw": ("image_generate", "group:media", "group:openclaw"),
    "speak": ("tts", "group:media", "group:openclaw"),
    MCP: ("bundle-mcp", "group:plugins"),
}
"""What a policy may call each tool."""
_PROFILES = {
    "full": {*_NAMES},
    "coding": _NAMES.keys() - {"message", "speak"},
    "messaging": {"message", "spawn_agent", MCP},
}


def denied_tools(config: Tree, defaults: Tree, agent: Tree) -> set[str]:
    layers = (agent["tools"], config["tools"])
    allowed = _PROFILES.get(first_with("profile", *layers).text("profile") or "full", set[str]())
    allowed = allowed | tools_named([name for layer in layers for name in layer.texts("alsoAllow")])
    for layer in layers:
        if names := layer.texts("allow"):
            allowed &= tools_named(names)
        allowed -= tools_named(denied := layer.texts("deny"))
        if any("__" in name for name in denied):
            allowed -= {MCP}
        if {layer["exec"].text("security"), layer["exec"].text("mode")} & {"deny", "allowlist"}:
            allowed -= {"exec"}
    sandboxes = (agent["sandbox"], defaults["sandbox"])
    if first_with("mode", *sandboxes).text("mode") == "all":
        access = first_with("workspaceAccess", *sandboxes).text("workspaceAccess")
        allowed -= {"rw": set[str](), "ro": {"apply_patch", "exec"}}.get(
            access, {"read", "apply_patch", "exec"}
        )
    return _NAMES.keys() - allowed


def tools_named(patterns: Sequence[str]) -> set[str]:
    return {
        tool
        for tool, names in _NAMES.items()
        if any(fnmatchcase(name, pattern.lower()) for name in names for pattern in patterns)
    }
