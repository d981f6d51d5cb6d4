"""One agent turn, from the user's message to the commit that stores the answer."""

import time
from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ...dispatcher.visible import visible_text
from ...hooks import catalog, events
from ...hooks.dispatch import PayloadLike
from ...hooks.messages import Presentation, ReplyPayload
from ...hooks.models import ChatMessage, ModelReply
from ...hooks.tracing import note
from ..sessions.lifecycle import DELETED
from ..tools.message import texts_sent_here
from . import transcript
from .attempts import Attempts
from .history import NOT_RUN, stand_in, unanswered, without_unanswered
from .prompt import Blocked, Prompt, build_prompt, pass_gate, resolve_model
from .state import Notice, TurnState, Unacceptable
from .tool_calls import had_side_effects, run_tool
from .user_message import user_message
from .window import Window

if TYPE_CHECKING:
    from ..flow.exchange import Exchange

MAX_REVISIONS = 3
CUT_OFF = "That answer was cut off at the model's length limit."
NO_ANSWER = "The model gave no answer. Please try again."
OUT_OF_STEPS = "I stopped after {} steps without finishing. Tell me to go on if you want me to."
DECLINED = "My model declined to answer that."

# Without handlers of these, the session and its history come in one query.
_BEFORE_HISTORY = (catalog.BEFORE_AGENT_REPLY, catalog.BEFORE_MODEL_RESOLVE)
_MAY_CLAIM = (catalog.REPLY_DISPATCH, catalog.BEFORE_AGENT_REPLY)


class Turn:
    def __init__(self, exchange: "Exchange") -> None:
        self.error: str | None = None
        self._exchange = exchange
        self._state: TurnState | None = None
        self._attempts: Attempts | None = None
        self._added: list[ChatMessage] = []
        """What the model is shown after the prompt: the later steps, and drafts that were sent back."""
        self._revisions = Counter[str]()
        self._is_cleared = False
        """Whether `before_agent_run` has passed the prompt."""
        self._was_answered = False
        self._loads_late = any(map(exchange.host.hooks.has, _BEFORE_HISTORY))
        self._began = time.perf_counter()

    async def run(self) -> PayloadLike | None:
        """The final reply. Pass it to `conclude`, as after any other ending."""
        opened = await self._exchange.host.sessions.open(self._exchange, with_history=not self._loads_late)
        turn = self._state = TurnState(self._exchange, opened)
        await turn.resume()
        self._is_cleared = bool(turn.steps)
        try:
            return await self._reply(turn)
        except Notice as ending:
            self.error = str(ending)
            note("turn", "", self.error)
            if isinstance(ending, Blocked):
                turn.steps = [ChatMessage("assistant", ending.text)]
                turn.must_scrub = self._is_cleared = True
            elif isinstance(ending, Unacceptable):
                turn.steps, turn.must_scrub = without_unanswered(turn.steps), True
            return ReplyPayload(ending.text, is_error=True, presentation=Presentation(plain=True))

    async def conclude(self, reply: PayloadLike | None) -> None:
        """Store the transcript, queue the reply and finish the message, all in one commit."""
        exchange, turn = self._exchange, self._state
        exchange.error = self.error
        if turn is None:
            await exchange.conclude(reply)
            return
        if not self._is_cleared:  # a prompt that the gate has not passed must not reach the model as history
            guards = (catalog.BEFORE_AGENT_RUN, catalog.BEFORE_MESSAGE_WRITE)
            turn.steps, turn.must_scrub = [], any(map(exchange.host.hooks.has, guards))
        if exchange.stopped_because == DELETED:
            turn.steps, turn.must_scrub = [], True
        if self._attempts or self.error:
            turn.tell(catalog.AGENT_END, lambda: self._end_event(turn))
        if self._attempts:
            self._attempts.end()
        if exchange.is_forgettable and not had_side_effects(turn.steps):
            turn.steps, turn.must_scrub = [], turn.must_scrub or exchange.job.has_steps
        await transcript.commit(
            turn, reply, used_injections=self._was_answered and not exchange.is_forgettable
        )

    async def _reply(self, turn: TurnState) -> PayloadLike | None:
        text = self._exchange.message.text
        if not turn.steps:
            claim = await turn.ask(catalog.BEFORE_AGENT_REPLY, lambda: events.BeforeAgentReplyEvent(text))
            if claim:
                return claim.reply
        started = await resolve_model(turn, loads_history=self._loads_late)
        turn.steps = turn.steps or [await user_message(self._exchange)]
        prompt = await build_prompt(turn, started)
        window = Window(turn, prompt)
        await window.prepare()
        await pass_gate(turn, prompt.system, prompt.message.content)
        self._is_cleared, self._added = True, turn.steps[1:]
        self._attempts = Attempts(turn, prompt, window)
        if cut_off := unanswered(turn.steps):  # it may have begun before the restart, and must not run twice
            self._add(turn, stand_in(cut_off[0].id))
            await turn.record()
        return await self._loop(turn, prompt, self._attempts)

    async def _loop(self, turn: TurnState, prompt: Prompt, attempts: Attempts) -> PayloadLike | None:
        dispatcher, limit = self._exchange.dispatcher, self._exchange.agent.max_steps
        while True:
            await self._run_tools(turn, prompt)
            if sum(step.role == "assistant" for step in turn.steps) >= limit:
                raise Notice(OUT_OF_STEPS.format(limit), f"reached max_steps ({limit})")
            reply = await attempts.next_reply(self._added)
            self._was_answered = True
            if reply.message.tool_calls:
                self._add(turn, reply.message)
                said = reply.message.content.strip() if self._exchange.may_stream else ""
                await turn.record(partial(dispatcher.send_block_reply, said) if said else None)
                self._exchange.show_typing()
            elif instruction := await self._revision(turn, reply.message):
                self._added += [reply.message, ChatMessage("user", instruction)]
                attempts.end()
            else:
                return self._final(turn, reply)

    async def _run_tools(self, turn: TurnState, prompt: Prompt) -> None:
        while calls := unanswered(turn.steps):
            self._add(turn, await run_tool(turn, calls[0]))
            await turn.record()
            while steering := await self._steering(turn, prompt):
                joiner, message = steering
                for call in unanswered(turn.steps):
                    self._add(turn, stand_in(call.id, NOT_RUN))
                self._add(turn, message)
                await turn.record(partial(joiner.drop, "queue", f"steered into {turn.exchange.run_id}"))

    async def _steering(self, turn: TurnState, prompt: Prompt) -> tuple["Exchange", ChatMessage] | None:
        """In `steer` mode, the sender's next message joins this turn, if it passes the gate."""
        turns = self._exchange.queue.turns
        joiners = turns.joiners(self._exchange) if turns.mode(self._exchange) == "steer" else []
        if not joiners or joiners[0].message.attachments:
            return None
        if any(map(turn.host.hooks.has, _MAY_CLAIM)):  # they are asked only about a turn of its own
            return None
        joiner, asked = joiners[0], joiners[0].message
        if await joiner.lost_access() or joiner.job.is_owner != self._exchange.job.is_owner:
            return None
        try:
            message = await user_message(joiner)
            await pass_gate(turn, prompt.system, message.content)
        except Notice:
            return None  # it gets its own turn, and its own notice
        if joiner not in turns.waiting or joiner.message is not asked:  # stopped or edited meanwhile
            return None
        turns.waiting.remove(joiner)
        return joiner, message

    async def _revision(self, turn: TurnState, answer: ChatMessage) -> str | None:
        """What `before_agent_finalize` wants changed, if it may still ask."""
        result = await turn.ask(
            catalog.BEFORE_AGENT_FINALIZE,
            lambda: events.BeforeAgentFinalizeEvent(
                run_id=turn.exchange.run_id,
                session_id=turn.session.id,
                provider=turn.model.settings.provider,
                model=turn.model.settings.name,
                last_assistant_message=answer.content,
                messages=(*turn.history, *turn.steps, answer),
            ),
        )
        if not result or result.action != "revise" or self._revisions.total() >= MAX_REVISIONS:
            return None
        if had_side_effects(turn.steps):
            return None
        for retry in result.retries or (events.Retry("", max_attempts=MAX_REVISIONS),):
            key = retry.idempotency_key or retry.instruction
            if self._revisions[key] < (retry.max_attempts or 1):
                self._revisions[key] += 1
                return "\n\n".join(filter(None, [(result.reason or "").strip(), retry.instruction])) or None
        return None

    def _final(self, turn: TurnState, reply: ModelReply) -> PayloadLike | None:
        text, visible = reply.message.content, visible_text(reply.message.content)
        already_sent = texts_sent_here(turn.steps)
        if visible.skip == "empty":
            if already_sent:
                return None
            if reply.stop == "refusal":
                raise Unacceptable(DECLINED, "the model declined")
            raise Notice(CUT_OFF if reply.stop == "length" else NO_ANSWER, "the model's answer was empty")
        turn.steps.append(reply.message)
        dispatcher = self._exchange.dispatcher
        dispatcher.origin = replace(dispatcher.origin, usage=turn.usage)
        if visible.text.strip() in already_sent:
            note("reply", "final", "skipped: a tool has sent it already")
            return None
        if reply.stop == "length":
            self._exchange.postscript = CUT_OFF
        return text

    def _add(self, turn: TurnState, message: ChatMessage) -> None:
        turn.steps.append(message)
        self._added.append(message)

    def _end_event(self, turn: TurnState) -> events.AgentEndEvent:
        return events.AgentEndEvent(
            run_id=self._exchange.run_id,
            messages=(*turn.history, *turn.steps),
            success=self.error is None,
            error=self.error,
            duration_ms=(time.perf_counter() - self._began) * 1000,
        )
