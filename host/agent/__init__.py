"""The agent turn: prompt, model calls, tools, transcript."""
