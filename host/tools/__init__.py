"""The built-in tools, and what turns a function or an MCP server into tools."""
