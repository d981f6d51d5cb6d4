"""Answers from the operator's docs: an index of some folders, and the tools that search it."""
