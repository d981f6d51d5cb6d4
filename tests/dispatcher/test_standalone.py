import asyncio

import pytest

from replylane.dispatcher import create_reply_dispatcher, create_reply_dispatcher_with_typing, standalone
from replylane.dispatcher.typing_indicator import TypingIndicator
from replylane.host.testing import until


async def test_typing_stops_only_once_the_run_is_complete_and_the_lane_is_idle():
    log, go = [], asyncio.Event()

    def logs(word):
        return lambda: log.append(word)

    dispatcher, options, _, mark_run_complete = create_reply_dispatcher_with_typing(
        lambda payload, info: go.wait(),
        typing_callbacks={"start": logs("start"), "stop": logs("stop")},
        **{f"on_{name}": logs(name) for name in ("reply_start", "cleanup", "idle", "settled")},
    )
    await options["on_reply_start"]()
    await until(lambda: "start" in log)
    dispatcher.send_final_reply("hello")
    mark_run_complete()
    await asyncio.sleep(0.01)
    assert log == ["reply_start", "start"]
    go.set()
    await until(lambda: "cleanup" in log)
    assert sorted(log[2:]) == ["cleanup", "idle", "settled", "stop"]
    assert log.index("idle") < log.index("settled")


async def test_typing_gives_up_after_two_failures_in_a_row():
    results = [None, OSError(), None, OSError(), OSError(), None]

    def show():
        if error := results.pop(0):
            raise error

    TypingIndicator(show, every=0).start()
    await until(lambda: len(results) <= 1)
    await asyncio.sleep(0.01)
    assert len(results) == 1


@pytest.mark.parametrize(
    ("result", "outcome"),
    [
        ({}, "delivered"),
        ({"visible_reply_sent": False}, "delivered_not_visible"),
        ({"ambiguous": True}, "failed_after_send"),
        (OSError("lost"), "failed_after_send"),
    ],
)
async def test_a_finalization_decides_the_outcome_while_the_lane_goes_on(result, outcome):
    later, sent = asyncio.Future(), []

    def deliver(payload, info):
        sent.append(payload.text)
        return {"finalization": later} if info.kind == "block" else None

    dispatcher = create_reply_dispatcher(deliver)
    dispatcher.send_block_reply("one")
    dispatcher.send_final_reply("two")
    idle = asyncio.create_task(dispatcher.wait_for_idle())
    await until(lambda: sent == ["one", "two"])
    assert not idle.done()
    (later.set_exception if isinstance(result, Exception) else later.set_result)(result)
    assert (await idle).counts == {"block": {outcome: 1}, "final": {"delivered": 1}}


async def test_a_deliver_that_hangs_is_given_up_as_uncertain(monkeypatch):
    monkeypatch.setattr(standalone, "DELIVER_SECONDS", 0.01)
    dispatcher = create_reply_dispatcher(lambda payload, info: asyncio.Event().wait())
    dispatcher.send_final_reply("hello")
    receipt = await dispatcher.wait_for_idle()
    assert receipt.has_pending_delivery and not receipt.any_visible_delivered


async def test_a_deliver_whose_own_work_was_cancelled_does_not_stop_the_lane():
    def deliver(payload, info):
        if info.kind == "block":
            (cancelled := asyncio.Future()).cancel()
            return cancelled

    dispatcher = create_reply_dispatcher(deliver)
    dispatcher.send_block_reply("one")
    dispatcher.send_final_reply("two")
    async with asyncio.timeout(5):
        receipt = await dispatcher.wait_for_idle()
    assert receipt.counts == {"block": {"failed_after_send": 1}, "final": {"delivered": 1}}


async def test_threads_can_send_and_each_keeps_its_order():
    sent = []
    dispatcher = create_reply_dispatcher(lambda payload, info: sent.append(payload.text))

    def produce(name):
        return [dispatcher.send_block_reply(text) for text in (f"{name}1", "NO_REPLY", f"{name}2")]

    results = await asyncio.gather(*(asyncio.to_thread(produce, name) for name in "ab"))
    await dispatcher.wait_for_idle()
    assert results == [[True, False, True]] * 2
    assert sorted(sent, key=lambda text: text[0]) == ["a1", "a2", "b1", "b2"]


async def test_a_bad_option_or_payload_is_an_error_in_the_caller():
    with pytest.raises(TypeError, match="unknown option 'prefix'"):
        create_reply_dispatcher(print, prefix="!")
    with pytest.raises(TypeError, match="txet"):
        create_reply_dispatcher(print).send_final_reply({"txet": "hello"})
