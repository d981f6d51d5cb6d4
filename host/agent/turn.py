"""One agent turn, from the user's message to the commit that stores the answer."""

import time
from functools import partial

from msgspec.structs import replace

from ...dispatcher.payloads import Notice
from ...dispatcher.visible import visible_text
from ...hooks import catalog, events
from ...hooks.language import _, ngettext
from ...hooks.messages import Presentation, ReplyPayload
from ...hooks.models import ChatMessage, ModelReply
from ...hooks.tracing import note
from .asides import take_asides
from .attempts import Attempts
from .group_talk import group_talk
from .history import NOT_RUN, stand_in, unanswered, without_unanswered
from .message_tool import texts_sent_here
from .ports import Steering, TurnChat, TurnControl
from .prompt import Prompt, build_prompt, pass_gate, resolve_model
from .repeats import STOP_REPEATING, Repeats, without_floods
from .request import Failure, GateFailed, InputRefused, ModelAway, TurnFailed, TurnRequest, TurnResult
from .state import TurnServices, TurnState, open_turn
from .tool_calls import had_side_effects, run_tool
from .transcript import Transcript
from .user_message import user_message
from .window import Window

MAX_REVISIONS = 3
CUT_OFF = _("That answer was cut off at the model's length limit.")
NO_ANSWER = _("The model gave no answer. Please try again.")
WENT_IN_CIRCLES = _("I stopped, because I kept repeating myself. Tell me to go on if you want me to.")
DECLINED = _("My model declined to answer that.")

# Without handlers of these, the session and its history come in one query.
_BEFORE_HISTORY = (catalog.BEFORE_AGENT_REPLY, catalog.BEFORE_MODEL_RESOLVE)
_GUARDS = (catalog.BEFORE_AGENT_RUN, catalog.BEFORE_MESSAGE_WRITE)
_MAY_CLAIM = (catalog.REPLY_DISPATCH, catalog.BEFORE_AGENT_REPLY)


class Turn:
    def __init__(
        self, services: TurnServices, request: TurnRequest, chat: TurnChat, control: TurnControl
    ) -> None:
        self._services = services
        self._request = request
        self._chat = chat
        self._control = control
        self._state: TurnState | None = None
        self._attempts: Attempts | None = None
        self._added: list[ChatMessage] = []
        """What the model is shown after the prompt: the later steps, and drafts that were sent back."""
        self._revisions: dict[str, int] = {}
        self._is_cleared = False
        """Whether `before_agent_run` has passed the prompt."""
        self._was_answered = False
        self._loads_late = any(map(services.hooks.has, _BEFORE_HISTORY))
        self._began = time.perf_counter()

    @property
    def is_open(self) -> bool:
        return self._state is not None

    async def open(self) -> TurnState:
        """Take up its session and its recorded steps. Enough for a turn that is only to be finished."""
        turn = await open_turn(
            self._services, self._request, self._chat, self._control, with_history=not self._loads_late
        )
        self._chat.enter_session(turn.session.id, turn.session.turns + 1)
        await turn.resume()
        self._state = turn
        self._is_cleared = bool(turn.steps)
        return turn

    async def run(self) -> TurnResult:
        """Call `finish` afterwards, also if this was cancelled, unless the turn is to be resumed."""
        turn = await self.open()
        if stopped := self._control.stopped:  # its cancellation could come after the model was asked
            note("turn", "", stopped.reason)
            return TurnResult(failure=stopped)
        try:
            return await self._reply(turn)
        except ModelAway as away:
            await self._save_progress(turn)
            return TurnResult(Notice(away.text, is_error=True), away.failure, waits_for=away.healths)
        except TurnFailed as ending:
            note("turn", "", ending.failure.reason)
            # A resumed prompt has passed the gate before, and the history must keep what its tools did.
            has_passed = self._is_cleared and isinstance(ending, GateFailed)
            if ending.failure.kind == "blocked" and not has_passed:  # the prompt is never stored
                turn.steps = [ChatMessage("assistant", ending.text)]
                turn.must_scrub = True
                self._is_cleared = True
            elif isinstance(ending, InputRefused):
                turn.steps = without_unanswered(turn.steps)
                turn.must_scrub = True
            kind = ReplyPayload if ending.quotes else Notice
            apology = kind(ending.text, is_error=True, presentation=Presentation(plain=True))
            return TurnResult(apology, ending.failure)

    def finish(self, result: TurnResult) -> Transcript | None:
        """Tell the hooks how it ended, and give what is to be stored. `None` if it never opened its session."""
        turn = self._state
        if turn is None:
            return None
        turn.steps += turn.pending_call.end_turn(turn.steps)
        if not self._is_cleared:  # a prompt that the gate has not passed must not reach the model as history
            turn.steps = []
            turn.must_scrub = any(map(turn.hooks.has, _GUARDS))
        if self._control.stopped and self._control.stopped.kind == "deleted":
            turn.steps = []
            turn.must_scrub = True
        self.tell_end(result)
        if self._attempts:
            self._attempts.end()
        if result.is_forgettable and not had_side_effects(turn.steps):
            turn.steps = []
            turn.must_scrub |= self._control.steps.exists
        used_injections = self._was_answered and not result.is_forgettable
        return Transcript(turn, self._services.tasks, used_injections=used_injections)

    def tell_end(self, result: TurnResult) -> None:
        turn = self._state
        if turn and (self._attempts or result.failure):
            turn.tell(catalog.AGENT_END, lambda: self._end_event(turn, result.failure))

    async def _save_progress(self, turn: TurnState) -> None:
        if self._is_cleared:  # a recorded prompt counts as one that the gate has passed
            await turn.record(partial(turn.store.sessions.save, turn.session))

    async def _reply(self, turn: TurnState) -> TurnResult:
        text = self._request.message.text
        if not turn.steps:
            claim = await turn.ask(catalog.BEFORE_AGENT_REPLY, lambda: events.BeforeAgentReplyEvent(text))
            if claim:
                self._chat.dispatcher.origin = replace(self._chat.dispatcher.origin, aside="trusted")
                return TurnResult(claim.reply)
        started = await resolve_model(turn, loads_history=self._loads_late)
        if turn.asides:
            await take_asides(turn)
        await turn.find_window()
        turn.steps = turn.steps or [await user_message(turn, self._request)]
        if self._request.message.is_group:
            turn.talk = await group_talk(turn)
        prompt = await build_prompt(turn, started)
        window = Window(turn, prompt)
        await window.prepare()
        await pass_gate(turn, prompt.system, prompt.message.content)
        self._is_cleared = True
        self._added = turn.steps[1:]
        self._attempts = Attempts(turn, prompt, window)
        if turn.pending_call.may_have_started:  # before the restart, so it must not run again
            self._add(turn, stand_in(unanswered(turn.steps)[0].id))
            turn.pending_call.end()
            await turn.record()
        return await self._loop(turn, prompt, self._attempts)

    async def _loop(self, turn: TurnState, prompt: Prompt, attempts: Attempts) -> TurnResult:
        dispatcher, limit = self._chat.dispatcher, self._request.agent.max_steps
        while True:
            await self._run_tools(turn, prompt)
            if sum(step.role == "assistant" for step in turn.steps) >= limit:
                words = ngettext(
                    "I stopped after {count} steps without finishing. Tell me to go on if you want me to.",
                    "I stopped after {count} steps without finishing. Tell me to go on if you want me to.",
                    limit,
                )
                raise TurnFailed("max_steps", words, f"reached max_steps ({limit})")
            reply = await attempts.next_reply(self._added)
            self._was_answered = True
            if reply.message.tool_calls and self._added and Repeats(turn.steps).go_on_in(reply.message):
                self._break_loop()
            elif reply.message.tool_calls:
                self._add(turn, without_floods(reply.message))
                said = reply.message.content.strip() if self._request.shows_progress else ""
                await turn.record(partial(dispatcher.send_block_reply, said) if said else None)
                self._chat.show_typing()
            elif instruction := await self._revision(turn, reply.message):
                self._added += [reply.message, ChatMessage("user", instruction)]
                attempts.end()
            else:
                return self._final(turn, reply)

    def _break_loop(self) -> None:
        """The model is told once. What it repeated is neither run nor shown."""
        warning = ChatMessage("user", STOP_REPEATING)
        if warning in self._added:
            raise TurnFailed("max_steps", WENT_IN_CIRCLES, "the model kept repeating itself")
        note("model", "", "repeated itself, and was told to answer")
        self._added.append(warning)

    async def _run_tools(self, turn: TurnState, prompt: Prompt) -> None:
        calls = iter(unanswered(turn.steps))
        for call in calls:
            self._add(turn, await run_tool(turn, call))
            await turn.record()
            while steering := await self._steering(turn, prompt):
                newer, message = steering
                for skipped in calls:
                    self._add(turn, stand_in(skipped.id, NOT_RUN))
                self._add(turn, message)
                await turn.record(newer.finish)

    async def _steering(self, turn: TurnState, prompt: Prompt) -> tuple[Steering, ChatMessage] | None:
        """In `steer` mode, the sender's next message joins this turn, if it passes the gate."""
        if any(map(turn.hooks.has, _MAY_CLAIM)):  # they are asked only about a turn of its own
            return None
        if (newer := await self._control.next_steering()) is None:
            return None
        try:
            message = await user_message(turn, newer.request)
            await pass_gate(turn, prompt.system, message.content)
        except TurnFailed:
            return None  # it gets its own turn, and its own notice
        return (newer, message) if newer.take() else None

    async def _revision(self, turn: TurnState, answer: ChatMessage) -> str | None:
        """What `before_agent_finalize` wants changed, if it may still ask."""
        result = await turn.ask(
            catalog.BEFORE_AGENT_FINALIZE,
            lambda: events.BeforeAgentFinalizeEvent(
                run_id=turn.request.run_id,
                session_id=turn.session.id,
                provider=turn.model.settings.provider,
                model=turn.model.settings.name,
                last_assistant_message=answer.content,
                messages=(*turn.history, *turn.steps, answer),
            ),
        )
        if not result or result.action != "revise" or sum(self._revisions.values()) >= MAX_REVISIONS:
            return None
        if had_side_effects(turn.steps):
            return None
        for retry in result.retries or (events.Retry("", max_attempts=MAX_REVISIONS),):
            key = retry.idempotency_key or retry.instruction
            if (made := self._revisions.get(key, 0)) < (retry.max_attempts or 1):
                self._revisions[key] = made + 1
                return "\n\n".join(filter(None, [(result.reason or "").strip(), retry.instruction])) or None
        return None

    def _final(self, turn: TurnState, reply: ModelReply) -> TurnResult:
        text, visible = reply.message.content, visible_text(reply.message.content)
        already_sent = texts_sent_here(turn.steps)
        if visible.skip == "empty":
            if already_sent:
                return TurnResult()
            if reply.stop == "refusal":
                raise InputRefused("declined", DECLINED, "the model declined")
            raise TurnFailed(
                "model", CUT_OFF if reply.stop == "length" else NO_ANSWER, "the model's answer was empty"
            )
        turn.steps.append(reply.message)
        dispatcher = self._chat.dispatcher
        dispatcher.origin = replace(dispatcher.origin, usage=turn.usage)
        if visible.text.strip() in already_sent:
            note("reply", "final", "skipped: a tool has sent it already")
            return TurnResult()
        return TurnResult(text, postscript=CUT_OFF if reply.stop == "length" else None)

    def _add(self, turn: TurnState, message: ChatMessage) -> None:
        turn.steps.append(message)
        self._added.append(message)

    def _end_event(self, turn: TurnState, failure: Failure | None) -> events.AgentEndEvent:
        return events.AgentEndEvent(
            run_id=self._request.run_id,
            messages=(*turn.history, *turn.steps),
            success=failure is None,
            error=failure and failure.reason,
            duration_ms=(time.perf_counter() - self._began) * 1000,
        )
