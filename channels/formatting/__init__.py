"""From a Markdown reply to the messages that a platform takes: parse once, render, then split."""

from .layout import Formatting, render

__all__ = ["Formatting", "render"]
