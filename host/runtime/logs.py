"""The log of `replylane run`: readable or JSON, with secrets masked in all of it, tracebacks included."""

import json
import logging
import re
import sys

from ...dispatcher.secrets import Secrets
from ...hooks.tracing import current_trace

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class _Formatter(logging.Formatter):
    def __init__(self, secrets: Secrets, as_json: bool) -> None:
        super().__init__()
        self._mask = secrets.mask_log
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        text = self._mask(super().format(record))
        at, trace = self.formatTime(record, "%Y-%m-%dT%H:%M:%S%z"), current_trace.get()
        if self._as_json:
            entry = {"time": at, "level": record.levelname.lower(), "logger": record.name, "message": text}
            return json.dumps(entry | ({"trace": str(trace.id)} if trace else {}))
        # Whatever a message quotes can neither start a line of its own nor steer the terminal.
        text = _CONTROL.sub("\ufffd", text).replace("\n", "\n    ")
        return f"{at} {record.levelname:7} {record.name.removeprefix('replylane.')}: {text}"


def configure_logging(level: str, secrets: Secrets, *, as_json: bool) -> None:
    """Other libraries stay at `warning`, since their debug output holds tokens and message bodies."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(secrets, as_json))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("replylane").setLevel(level.upper())


def mask_default_log(secrets: Secrets) -> None:
    """A command sets up no log, so its plugins' failures go to Python's handler of last resort."""
    if logging.lastResort:
        logging.lastResort.setFormatter(_Formatter(secrets, as_json=False))
