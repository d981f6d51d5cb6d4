"""What every channel must do, as tests that run it inside a real host."""

import asyncio
import re
from collections.abc import Collection
from typing import Any, get_args

import pytest

from ...hooks.channel import REPEAT_MARK
from ...hooks.subscribe import Subscriber
from .contract_abilities import AbilityContract, finished
from .harness import USER, Bot
from .model import Answer
from .platform import Fault, FaultKind, SimulatedPlatform
from .server import PATIENCE, until

OTHER_USER = 6


@pytest.mark.asyncio
class ChannelContract(AbilityContract):
    """Subclass it under a name that starts with `Test`, and give that a `platform` fixture."""

    faults: Collection[FaultKind] = get_args(FaultKind)
    """Those that your platform can act out. Tests of the others are skipped."""

    keeps_messages = True
    """Set it to False only if the platform itself drops what is said while the bot is away, as IRC does."""

    def repeat(self, platform: Any, message_id: Any) -> object:
        """Deliver a message from `say` to the bot once more."""
        pytest.skip("define `repeat` if the platform can deliver a message twice")

    def say_as_bot(self, platform: Any, chat: int, text: str) -> object:
        """Deliver a message that the bot's own account wrote."""
        pytest.skip("define `say_as_bot` if the platform shows a bot its own messages")

    @pytest.fixture
    def bot_platforms(self, platform: SimulatedPlatform) -> tuple[SimulatedPlatform]:
        return (platform,)

    def _fail(self, bot: Bot, kind: FaultKind, retry_after: float = 1) -> None:
        if kind not in self.faults:
            pytest.skip(f"{kind} is not among the platform's `faults`")
        bot.chat.fail(USER, Fault(kind, retry_after))

    async def test_messages_are_answered_in_order_and_in_their_own_chats(self, bot: Bot) -> None:
        await self._start(bot)
        for number in range(10):
            bot.say(f"mine {number}")
            bot.say(f"theirs {number}", OTHER_USER)
        await bot.idle()
        assert bot.chat.shown(USER) == [f"You said: mine {number}" for number in range(10)]
        assert bot.chat.shown(OTHER_USER) == [f"You said: theirs {number}" for number in range(10)]

    async def test_a_message_delivered_twice_is_answered_once(self, bot: Bot) -> None:
        await self._start(bot)
        message_id = await finished(bot.say("once"))
        await bot.idle()
        await finished(self.repeat(bot.chat, message_id))
        await self._ask_last(bot)
        assert bot.chat.shown(USER) == ["You said: once", "You said: last"]

    async def test_the_same_words_are_a_new_message_after_a_restart_too(self, bot: Bot) -> None:
        await self._start(bot)
        await bot.ask("yes")
        await bot.ask("yes")
        await bot.stop()
        await self._start(bot)
        await self._ask_last(bot, "yes")
        assert bot.chat.shown(USER) == ["You said: yes"] * 3 + ["You said: last"]

    async def test_what_is_said_while_the_bot_is_away_is_answered(self, bot: Bot) -> None:
        if not self.keeps_messages:
            pytest.skip("the platform keeps no messages for a bot that is away")
        await self._start(bot)
        await bot.ask("before")
        await bot.stop()
        missed = [f"missed {number}" for number in range(12)]  # more than many servers replay unasked
        for text in missed:
            await finished(bot.chat.say(USER, text))
        await self._start(bot)
        await self._ask_last(bot)
        assert bot.chat.shown(USER) == [f"You said: {text}" for text in ("before", *missed, "last")]

    async def test_the_bot_does_not_answer_itself(self, bot: Bot) -> None:
        await self._start(bot)
        await bot.ask("first")
        await finished(self.say_as_bot(bot.chat, USER, "an echo"))
        await self._ask_last(bot)
        assert [request.prompt for request in bot.model.requests] == ["first", "last"]

    async def test_a_stranger_is_paired_by_their_sender_id(self, bot: Bot) -> None:
        await self._start(bot, dm_policy="pairing")
        notice = "\n".join(await bot.ask("let me in"))
        [request] = await bot.host.pairing.pending()
        assert request.code in notice and not bot.model.requests
        await bot.operator.pairing.approve(request.code, by="test")
        await bot.chat.wait_for(USER, "approved")
        assert "You said: hello" in await bot.ask("hello")
        await bot.ask("and me?", OTHER_USER)
        assert len(bot.model.requests) == 1

    async def test_a_long_reply_is_split_and_arrives_whole(self, bot: Bot) -> None:
        await self._start(bot)
        [account] = bot.host.accounts
        longest = getattr(getattr(account.channel, "formatting", None), "max_length", 4096)
        words = [f"é😀語{number}" for number in range(longest // 2)]
        bot.model.reply(" ".join(words))
        messages = await bot.ask("go on")
        assert len(messages) > 1
        assert " ".join(messages).split() == words

    async def test_lines_that_look_like_protocol_stay_text(self, bot: Bot) -> None:
        await self._start(bot)
        bot.model.reply('one\r\nQUIT :two\r"three": 4 & 5 < 6 %s')
        assert " ".join(await bot.ask("go")).split() == 'one QUIT :two "three": 4 & 5 < 6 %s'.split()  # noqa: SIM905

    async def test_a_streamed_reply_ends_as_one_message(self, bot: Bot) -> None:
        await self._start(bot, streaming=True)
        bot.model.reply(Answer(deltas=["One. ", "Two. ", "Three."], gap=0.05))
        assert await bot.ask("count") == ["One. Two. Three."]

    async def test_a_rate_limit_is_waited_out(self, bot: Bot) -> None:
        await self._start(bot)
        self._fail(bot, "rate_limit", retry_after=1)
        began = asyncio.get_running_loop().time()
        bot.say("first")
        await self._ask_last(bot)
        assert asyncio.get_running_loop().time() - began >= 0.95
        assert bot.chat.shown(USER) == ["You said: first", "You said: last"]

    async def test_a_send_that_the_platform_did_not_take_is_tried_again(self, bot: Bot) -> None:
        await self._start(bot)
        self._fail(bot, "unavailable")
        bot.say("first")
        await self._ask_last(bot)
        assert bot.chat.shown(USER) == ["You said: first", "You said: last"]

    async def test_a_refused_send_is_held_and_the_next_goes_out(self, bot: Bot) -> None:
        await self._start(bot)
        self._fail(bot, "refused")
        bot.say("first")
        await self._ask_last(bot)
        held = [entry.text for entry in await bot.operator.outbox(10) if entry.state == "held"]
        assert held == ["You said: first"]
        assert not any("first" in text for text in bot.chat.shown(USER))

    @pytest.mark.parametrize("cut", ["cut_before", "cut_after"])
    async def test_a_send_with_no_answer_is_neither_lost_nor_repeated_unmarked(
        self, bot: Bot, cut: FaultKind
    ) -> None:
        await self._start(bot)
        self._fail(bot, cut)
        bot.say("first")
        await self._wait_until_sent(bot)
        first, *repeats = bot.chat.shown(USER)
        assert first.removesuffix(REPEAT_MARK) == "You said: first"
        assert repeats in ([], [first + REPEAT_MARK])

    async def test_shutdown_leaves_no_task_and_a_hung_send_goes_out_after_it(self, bot: Bot) -> None:
        await self._start(bot)
        [account] = bot.host.accounts
        module = type(account.channel).__module__
        package = module.rpartition(".")[0] or module
        hung = asyncio.Event()
        if hangs := "hang" in self.faults:
            bot.chat.fault_for = lambda chat: hung.set() or Fault("hang")
        bot.say("first")
        await (until(hung.is_set) if hangs else bot.idle())
        async with asyncio.timeout(15):
            await bot.stop()
        await asyncio.sleep(0)
        frames = [frame for task in asyncio.all_tasks() for frame in task.get_stack(limit=1)]
        assert [
            frame for frame in frames if f"{frame.f_globals['__name__']}.".startswith(f"{package}.")
        ] == []
        bot.chat.fault_for = lambda chat: None
        await self._start(bot)
        await self._wait_until_sent(bot)
        assert [text.removesuffix(REPEAT_MARK) for text in bot.chat.shown(USER)] == ["You said: first"]

    async def test_a_send_gives_a_message_id_and_shows_in_the_trace(self, bot: Bot) -> None:
        ids: list[str | None] = []

        def observer(api: Subscriber) -> None:
            api.on("message_sent", lambda event: ids.append(event.message_id))

        await self._start(bot, observer)
        await bot.ask("hello")
        assert len(ids) == 1 and isinstance(ids[0], str) and re.search(r"\S", ids[0])
        assert [step.outcome for step in await bot.trace() if step.step == "send"] == ["sent"]

    async def _ask_last(self, bot: Bot, *before: str) -> None:
        """Its answer shows that the channel has dealt with all that came before it."""
        for text in (*before, "last"):
            await finished(bot.chat.say(USER, text))
        await bot.chat.wait_for(USER, "You said: last", self.patience)
        await bot.idle()

    async def _wait_until_sent(self, bot: Bot) -> None:
        await bot.idle()
        async with asyncio.timeout(PATIENCE):
            while any(entry.state != "held" for entry in await bot.operator.outbox(10)):
                await asyncio.sleep(0.01)
        await bot.idle()
