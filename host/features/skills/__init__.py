"""Folders of instructions that the agent reads on demand, and the workshop that changes them."""
