"""Hands each signal from the store to the part that listens for its topic."""

import logging
from collections.abc import Callable

log = logging.getLogger("replylane.host")

SignalHandler = Callable[[str], object]


class Signals:
    def __init__(self) -> None:
        self._handlers: dict[str, SignalHandler] = {}

    def on(self, topic: str, handler: SignalHandler) -> None:
        """It replaces the topic's earlier handler."""
        self._handlers[topic] = handler

    def dispatch(self, topic: str, body: str) -> None:
        try:
            if handler := self._handlers.get(topic):
                handler(body)
        except Exception:
            log.exception("the signal %s could not be handled", topic)
