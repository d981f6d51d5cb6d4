"""Hooks, and the types that plugins and channels share with the host."""
