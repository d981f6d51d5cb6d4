"""How an account's receiving goes, for `replylane status`."""

import logging
import time
from typing import Literal

from ....dispatcher.secrets import Secrets

log = logging.getLogger("replylane.channels")

Health = Literal["starting", "ok", "standby", "trouble", "failed", "ended"]


class AccountHealth:
    def __init__(self, key: str, secrets: Secrets) -> None:
        self.state: Health = "starting"
        self.detail = ""
        self.last_heard: float | None = None
        self.failing_since: float | None = None
        self._key = key
        self._secrets = secrets

    def set(self, state: Health, detail: str = "") -> None:
        self.state = state
        if state != "starting":  # another try is no proof yet
            self.failing_since = (
                (self.failing_since or time.time()) if state in ("trouble", "failed") else None
            )
        self.detail = self._secrets.mask(detail)

    def report(self, *, healthy: bool, detail: str = "") -> None:
        """As `set`, and a change is logged."""
        before = (self.state, self.detail)
        self.set("ok" if healthy else "trouble", detail)
        if healthy:
            self.last_heard = time.time()
            if before[0] != "ok":
                log.info("%s is receiving", self._key)
        elif before != (self.state, self.detail):
            log.warning("%s: %s", self._key, self.detail)
