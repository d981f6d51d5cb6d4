"""Reads any file as text and pictures. The parsers run in a process of their own, which alone imports them.

A person waits for that process to start, and it runs this file. So only the host imports `process`.
"""

from .document import Document, Picture

__all__ = ["Document", "Picture"]
