"""A person's unfinished subagents, for the operator."""

from ...store.personal import in_table

SUBAGENTS = in_table("subagents", "subagents", "sender", "id, chat, body")
