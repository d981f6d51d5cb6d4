"""Reads any file as text and pictures. The parsers run in a process of their own, which alone imports them."""

from .document import Document, Picture, Unreadable
from .process import read_document

__all__ = ["Document", "Picture", "Unreadable", "read_document"]
