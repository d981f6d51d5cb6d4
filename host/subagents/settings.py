"""The config of subagents."""

from ...hooks.settings import Settings
from ..config.fields import Count


class SubagentSettings(Settings):
    enabled: bool = True
    """Whether the `spawn_agent` tool exists. It is for owners, unless `tools.everyone` names it."""
    max_depth: Count = 5
    """How many levels of subagents there may be. With 1, a subagent cannot spawn."""
    max_children: Count = 5
    """The most unfinished subagents of one session."""
    max_per_sender: Count = 20
    """The most unfinished subagents of one sender, at all depths and in all chats."""
    max_concurrent: Count = 8
    """How many subagents work at once on one host. The others wait."""
