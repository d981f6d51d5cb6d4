"""The stored lane under random faults and crashes. Its disk and platform take turns of the loop, not time."""

import asyncio
import copy
import itertools
from collections import Counter

import pytest
from fuzzing import fuzzed
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from replylane.channels import BaseChannel
from replylane.dispatcher import ReplyDispatcher, preview
from replylane.dispatcher import sender as sender
from replylane.dispatcher.outbox import OutboundMessage, OutboxItem, Progress
from replylane.dispatcher.pacing import Pacer
from replylane.dispatcher.pipeline import SendPipeline
from replylane.dispatcher.secrets import Secrets
from replylane.dispatcher.send_health import SendHealth
from replylane.dispatcher.stored_lane import StoredLane
from replylane.dispatcher.typing_indicator import show_typing
from replylane.hooks.channel import REPEAT_MARK, Chunk, MessageGone, NotSent, Pacing, Rate, Refused
from replylane.hooks.dispatch import StageSpec
from replylane.hooks.messages import Conversation, ReplyPayload
from replylane.hooks.runner import HookRunner

TO = Conversation("fake", "default", "1")


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr(sender, "FIRST_BACKOFF_SECONDS", 0)
    for name in ("FIRST_BACKOFF_SECONDS", "FIRST_AFTER_SECONDS", "EVERY_SECONDS"):
        monkeypatch.setattr(preview, name, 0)


async def ticks(count):
    for _ in range(count):
        await asyncio.sleep(0)


class Disk:
    """Writes commit in groups, a little later. A crash loses those that have not."""

    def __init__(self):
        self.rows, self.accepted, self.pending, self.ids = {}, set(), [], itertools.count(1)

    def new_item(self, queue, message, owes=()):
        return OutboxItem(next(self.ids), queue, "queued", 1e12, Progress(), replace(message, owes=owes))

    def update(self, row):
        message = row.message
        return self._write(lambda: row.id in self.rows and setattr(self.rows[row.id], "message", message))

    def save(self, row):
        saved = copy.deepcopy(row)
        return self._write(lambda: self._insert(saved))

    def save_progress(self, row):
        progress = copy.copy(row.progress)
        return self._write(lambda: row.id in self.rows and setattr(self.rows[row.id], "progress", progress))

    async def move(self, row):
        await self.save_progress(row)
        return True

    def remove(self, row):
        return self._write(lambda: self.rows.pop(row.id, None))

    def _insert(self, row):
        self.rows[row.id] = row
        if row.message.chunks is None and not row.message.is_apology:
            self.accepted.update(row.message.payload.text.replace("raw", "ok").split())

    def _write(self, change):
        self.pending.append((change, written := asyncio.Future()))
        return written

    async def commit_regularly(self):
        while True:
            await ticks(3)
            group, self.pending = self.pending, []
            for change, written in group:
                change()
                written.done() or written.set_result(None)


class Platform(BaseChannel):
    """Each word is a chunk. It is the lane's route too."""

    name, can_edit, streaming, pacing = "fake", True, True, Pacing(chat=Rate(1, 1))
    receive = None

    def __init__(self, idempotent_for, faults, stage):
        self.idempotent_for, self.faults, self.stage = idempotent_for, faults, stage
        self.channel, self.pacer = self, Pacer(Pacing())
        self.send_health = SendHealth()
        self.messages, self.ever_shown, self.keys, self.ids = {}, [], {}, itertools.count(1)

    def stages(self):
        return [self.stage]

    def address(self, to):
        return to

    async def is_blocked(self, sender_id):
        return False

    async def ready(self):
        pass

    def render(self, payload):
        return [Chunk(word) for word in ([payload.text] if payload.is_error else payload.text.split())]

    async def send(self, to, chunk, key):
        if self.idempotent_for > 1 and key in self.keys:
            return self.keys[key]
        return await self._write(str(next(self.ids)), chunk, key)

    async def edit(self, to, message_id, chunk):
        if message_id not in self.messages:
            raise MessageGone
        await self._write(message_id, chunk, None)

    async def delete(self, to, message_id):
        await ticks(1)
        self.messages.pop(message_id, None)

    async def find(self, to, chunk, key, since):
        return self.keys.get(key) if self.idempotent_for else None

    async def _write(self, message_id, chunk, key):
        fault = self.faults.pop() if self.faults else None
        await ticks(1)
        if fault in (None, "cut_after"):
            self.messages[message_id], self.keys[key] = chunk.text, message_id
            self.ever_shown.append(chunk.text)
        await ticks(1)
        if fault:
            raise {"not_sent": NotSent, "refused": Refused}.get(fault, ConnectionError)(fault)
        return message_id


async def stage(payload, info):
    await ticks(1)
    if "veto" in payload.text:
        return None
    text = payload.text.replace("raw", "preview" if info.is_preview else "ok")
    return {"text": text, "is_error": payload.is_error}


async def play(idempotent_for, faults, steps):
    disk, pipeline = Disk(), SendPipeline(HookRunner(), Secrets())
    platform = Platform(idempotent_for, faults, pipeline.step(StageSpec("stage", stage, previews="filter")))
    committing = asyncio.create_task(disk.commit_regularly())

    def start():
        lane = StoredLane(TO.key, platform, disk, pipeline, lambda: None)
        for _, row in sorted(disk.rows.items()):
            if row.state != "held":
                lane.adopt(copy.deepcopy(row), None)
        return lane

    async def finish():
        for _ in range(10_000):
            await ticks(1)
            if not (lane.worker or disk.pending):
                return [text for text in platform.messages.values() if text.startswith("ok")]
        raise AssertionError("the lane never came to rest")

    lane = start()
    for number, (size, streams_for, then_wait, crashes) in enumerate(steps):
        dispatcher = ReplyDispatcher(lane, pipeline, TO, {})
        if streams_for:
            dispatcher.stream("raw.\n")
            await ticks(streams_for)
        dispatcher.send_final_reply(" ".join(f"raw{number:02}{part}" for part in range(size)) or "veto")
        await ticks(then_wait)
        if crashes:
            lane.close()
            disk.pending.clear()
            await ticks(2)
            lane = start()

    shown = await finish()
    copies = Counter(text.removesuffix(REPEAT_MARK) for text in shown)
    assert list(copies) == sorted(copies)
    assert max(copies.values(), default=0) <= (1 if idempotent_for else 2)
    assert {row.state for row in disk.rows.values()} <= {"held"}

    faults.clear()
    for row in disk.rows.values():
        row.state = "queued"
    lane = start()
    shown = await finish()
    committing.cancel()
    assert {text.removesuffix(REPEAT_MARK) for text in shown} == disk.accepted - {"veto"}
    unmarked = [text for text in shown if not text.endswith(REPEAT_MARK)]
    assert len(unmarked) == len(set(unmarked)) and (unmarked == shown or not idempotent_for)
    assert not disk.rows
    assert "raw" not in str(platform.ever_shown)
    assert not (idempotent_for and "preview" in str(platform.messages))


@fuzzed
@given(
    idempotent_for=st.sampled_from([0, 1e-9, 60]),
    faults=st.lists(
        st.sampled_from([None, None, "not_sent", "refused", "cut_before", "cut_after"]),
        min_size=8,
        max_size=40,
    ),
    steps=st.lists(
        st.tuples(st.integers(0, 3), st.integers(0, 25), st.integers(0, 40), st.booleans()),
        min_size=4,
        max_size=12,
    ),
)
def test_nothing_is_lost_reordered_unchecked_or_repeated_unmarked(idempotent_for, faults, steps):
    asyncio.run(play(idempotent_for, faults, steps))


@pytest.fixture
async def parts():
    disk, pipeline = Disk(), SendPipeline(HookRunner(), Secrets())
    platform = Platform(60, [], pipeline.step(StageSpec("stage", stage, previews="filter")))
    committing = asyncio.create_task(disk.commit_regularly())
    lane = StoredLane(TO.key, platform, disk, pipeline, lambda: None)
    yield disk, platform, lane, ReplyDispatcher(lane, pipeline, TO, {})
    lane.close()
    committing.cancel()


def cleared(disk, *words):
    return disk.new_item(TO.key, OutboundMessage(TO, ReplyPayload(), chunks=tuple(map(Chunk, words))))


async def test_no_reply_takes_the_place_of_a_preview_from_before_a_crash(parts):
    disk, platform, lane, dispatcher = parts
    stray = cleared(disk, "preview")
    stray.state, stray.progress.message_id = "preview", await platform.send(TO, Chunk("preview"), stray.key)
    await platform.send(TO, Chunk("earlier"), "another key")
    lane.adopt(stray, None)
    dispatcher.send_final_reply("raw")
    await dispatcher.wait_for_idle()
    assert list(platform.messages.values()) == ["earlier", "ok"]


@pytest.mark.parametrize("begun", [{"sent": 1}, {"in_flight": True}, {"doubts": 1}], ids=str)
async def test_a_reply_that_has_begun_leaves_a_preview_alone(parts, begun):
    disk, platform, lane, dispatcher = parts
    dispatcher.stream("raw.\n")
    await ticks(50)
    assert list(platform.messages.values()) == ["preview."]
    row = cleared(disk, "one", "two")
    await platform.send(TO, Chunk("one"), row.key)
    row.progress = Progress(first_tried=1e12, **begun)
    lane.adopt(row, None)
    dispatcher.mark_complete()
    await lane.worker
    assert list(platform.messages.values()) == ["one", "two"]


async def test_a_preview_whose_send_got_no_answer_is_found_and_deleted(parts):
    _, platform, _, dispatcher = parts
    platform.faults.append("cut_after")
    dispatcher.stream("raw.\n")
    while platform.faults:
        await ticks(1)
    dispatcher.send_final_reply("raw")
    await dispatcher.wait_for_idle()
    assert (platform.ever_shown, list(platform.messages.values())) == (["preview.", "ok"], ["ok"])


async def test_a_429_on_typing_pauses_the_chat(parts):
    async def typing(to):
        raise NotSent("429", retry_after=60)

    _, platform, _, dispatcher = parts
    platform.typing = typing
    with pytest.raises(NotSent):
        await show_typing(platform, TO)
    dispatcher.send_final_reply("raw")
    assert (await dispatcher.wait_for_idle()).counts == {"final": {"deferred": 1}}
    assert platform.ever_shown == []


async def test_a_closed_lane_stores_what_comes_late_and_sends_nothing(parts):
    disk, platform, lane, dispatcher = parts
    lane.close()
    dispatcher.stream("raw.\n")
    await ticks(50)
    dispatcher.send_final_reply("raw")
    await ticks(50)
    assert (platform.ever_shown, disk.accepted) == ([], {"ok"})
