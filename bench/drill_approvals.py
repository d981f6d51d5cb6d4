"""The crash drill's approvals: a tool that waits for an owner, and an owner who takes a few seconds."""

import asyncio
import json
import re
import time
from collections import Counter

from replylane.host.agent.history import NO_RESULT
from replylane.host.testing import OWNER, call

SHOP = '''
def register(api):
    @api.tool
    async def pay(order: int) -> str:
        """Pay an order."""
        with open("paid", "a") as record:
            print(order, file=record)
        return "Paid."

    @api.on("before_tool_call", matcher=["pay"])
    async def ask_first(event):
        title = f"pay-{event.params['order']}"
        return {"require_approval": {"title": title, "description": "For good.", "timeout_ms": 600_000}}
'''
THINKING_SECONDS = 4
AGAIN_SECONDS = 5
LONGEST_AGAIN_SECONDS = 30
_QUESTION = re.compile(r"pay-(\d+).*/approve (\w+)", re.DOTALL)


def _is_allowed(order):
    return order % 4 != 0


class Approvals:
    def __init__(self, folder, platforms, random, figures, broken):
        self._folder, self._platforms, self._random = folder, platforms, random
        self._figures, self._broken = figures, broken
        self._due = {}
        self._presses = Counter()
        """When the owner next answers each question."""
        self._answered = set()
        self._unapproved = set()
        self._results = {}
        (folder / "shop.py").write_text(SHOP)
        (folder / "paid").touch()

    @property
    def pending(self):
        return self._due.keys() - self._answered

    def calls_for(self, request, orders):
        """Those that the model has yet to make. It also notes what the model is told of the others."""
        order_of = {
            made.id: json.loads(made.arguments)["order"]
            for each in request.messages
            for made in each.tool_calls
        }
        for message in request.messages:
            if message.role == "tool" and (order := order_of[message.tool_call_id]) not in self._results:
                self._results[order] = message.content
                self._broken["tool results before the owner's answer"] += order not in self._answered
        return [call("pay", order=order) for order in orders if order not in order_of.values()]

    async def answer_questions(self):
        """Again and again until the turn goes on, since Discord drops a press while no host listens."""
        while True:
            await asyncio.sleep(0.2)
            self._unapproved |= self._paid().keys() - self._allowed()
            for platform in self._random.sample(self._platforms, len(self._platforms)):
                self._answer_in(platform)

    def check(self):
        paid = self._paid()
        self._broken["tools run twice"] = sum(count > 1 for count in paid.values())
        self._broken["tools run with no approval"] = len(self._unapproved | (paid.keys() - self._allowed()))
        self._figures["approvals decided"] = len(self._results)
        for order, result in self._results.items():
            if result == NO_RESULT and _is_allowed(order):
                self._figures["approved tools that a crash cut off"] += 1
            elif ("Paid." in result) != _is_allowed(order) or result == NO_RESULT:
                print(f"order {order} ended as: {result}")
                self._broken["approvals that ended wrongly"] += 1

    def _answer_in(self, platform):
        """A simulator presses only the newest button with a label, so older questions get the command."""
        is_newest = True
        for message in reversed(platform.messages(OWNER)):
            question = _QUESTION.search(message.text)
            if question and message.buttons:
                order, now = int(question[1]), time.monotonic()
                due = self._due.setdefault(order, now + self._random.uniform(0, THINKING_SECONDS))
                if now >= due and order not in self._results:
                    # Each press gets a reply, so an impatient owner would flood their own lane.
                    self._due[order] = now + min(
                        AGAIN_SECONDS * 2 ** self._presses[order], LONGEST_AGAIN_SECONDS
                    )
                    self._presses[order] += 1
                    self._answered.add(order)
                    label, word = ("Allow once", "allow-once") if _is_allowed(order) else ("Deny", "deny")
                    if is_newest:
                        platform.press(OWNER, label)
                    else:
                        platform.say(OWNER, f"/approve {question[2]} {word}")
                is_newest = False

    def _allowed(self):
        return set(filter(_is_allowed, self._answered))

    def _paid(self):
        return Counter(map(int, (self._folder / "paid").read_text().split()))
