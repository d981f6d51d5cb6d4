"""The crash drill's model outages and guard outages. Each begins before a mishap, and ends a while after it."""

import asyncio
import re

from replylane.host.testing import Answer

SECRET = "hunter2"
GUARD = f"""
from pathlib import Path

def register(api):
    @api.on("message_sending", previews="filter", priority=10)
    async def redact(event):
        if Path("guard-is-down").exists():
            if not event.is_preview:
                with open("withheld", "a") as record:
                    print(*(word for word in event.content.split() if "draft-" in word), file=record)
            raise ConnectionError
        return {{"content": event.content.replace("{SECRET}", "hidden")}}
"""
MODEL_FAULTS = {
    "503": Answer(status=503),
    "429": Answer(status=429, retry_after=1),
    "401": Answer(status=401),
    "cut streams": Answer(deltas=["I was about to"], cut=True),
}
ROUND = ("model", "guard", None, None, "model", None, None, None)
"""Which outage each mishap meets, in turn."""


class Outages:
    def __init__(self, folder, random, figures):
        self.model_fault = None
        self._folder, self._random, self._figures = folder, random, figures
        self._endings = {}
        self._withheld_before = set()
        (folder / "guard.py").write_text(GUARD)
        (folder / "withheld").touch()

    def begin(self, mishap):
        kind = ROUND[mishap % len(ROUND)]
        if ending := self._endings.pop(kind, None):
            ending.cancel()
        if kind == "model":
            name = self._random.choice(list(MODEL_FAULTS))
            self.model_fault = MODEL_FAULTS[name]
            self._figures[f"model outages: {name}"] += 1
        elif kind == "guard":
            (self._folder / "guard-is-down").touch()
            self._withheld_before = self.withheld()
            self._figures["guard outages"] += 1
        return kind

    def end_soon(self, kind):
        """Now and then the model stays away for long enough that the chats are told."""
        if kind:
            is_long = kind == "model" and self._random.random() < 0.1
            seconds = 20 if is_long else self._random.uniform(0, 3)
            self._endings[kind] = asyncio.get_running_loop().call_later(seconds, self._end, kind)

    def withheld(self):
        """The messages on whose answers the guard has failed. Those leave the order."""
        return {int(number) for number in re.findall(r"draft-(\d+)", (self._folder / "withheld").read_text())}

    def _end(self, kind, patience=30):
        if kind == "model":
            self.model_fault = None
        elif patience and self.withheld() == self._withheld_before:  # it has yet to meet an answer
            self._endings[kind] = asyncio.get_running_loop().call_later(1, self._end, kind, patience - 1)
        else:
            (self._folder / "guard-is-down").unlink()
