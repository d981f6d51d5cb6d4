"""Turns the tools that were forbidden there into an agent's list of allowed ones."""

from collections.abc import Collection

MCP = "*__*"
TOOLS = (
    "message", "read_attachment", "read_skill", "search_docs", "read_docs", "web_fetch", "web_search", "cron",
    "memory_search", "memory_save", "memory_forget", "read", "apply_patch", "exec", "spawn_agent", "propose_skill",
    "draw", "speak", MCP,
)  # fmt: skip


def tools_without(denied: Collection[str]) -> list[str] | None:
    """`None` is every tool, those of later plugins too."""
    return [tool for tool in TOOLS if tool not in denied] if denied else None
