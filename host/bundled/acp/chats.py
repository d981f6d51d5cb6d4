"""Which chat is bound to which agent, and the process that serves each."""

import asyncio
import re
import time
from dataclasses import dataclass
from typing import Any

from ....hooks import (
    Conversation,
    Invocation,
    Person,
    PluginApi,
    ReplyDispatchContext,
    ReplyDispatchEvent,
    ReplyDispatchResult,
)
from ....hooks.language import Text, _, join, ngettext, text_of_error
from .process import AgentFailed, AgentProcess
from .relay import Relay, notice
from .settings import OFF, AcpSettings

SWEEP_SECONDS = 30

_RESET = re.compile(r"\s*/(new|reset)(\s|$)", re.IGNORECASE)


def _is_from_owner(ctx: ReplyDispatchContext) -> bool:
    return bool(ctx.runtime_identity and ctx.runtime_identity.sender_is_owner)


@dataclass
class _Running:
    process: AgentProcess
    last_run: str | None = None
    idle_since: float | None = None
    """`None` while it answers."""


class Chats:
    """For each chat the store holds the agent's session, and the run id and length of the last prompt."""

    def __init__(self, api: PluginApi, settings: AcpSettings) -> None:
        self._api = api
        self._settings = settings
        self._folders = {name: api.path(agent.cwd).resolve() for name, agent in settings.agents.items()}
        self._running: dict[str, _Running] = {}
        self._is_unloaded = False

    async def command(self, call: Invocation) -> Text:
        api, chat, name = self._api, call.conversation, call.args.strip()
        if name == OFF:
            was_bound = await api.binding(chat)
            await api.unbind(chat)
            await self._forget(chat)
            return (
                _("I will answer here again.")
                if was_bound
                else _("This chat is not bound to an outside agent.")
            )
        if not call.is_private:
            return _("An outside agent can be bound in a direct chat only.")
        if name not in self._settings.agents:
            binding = await api.binding(chat)
            names = ", ".join(f"`{each}`" for each in self._settings.agents) or _("none are configured")
            how = _("Send /acp NAME to bind an agent ({names}), or /acp {off}.", names=names, off=OFF)
            if binding is None:
                return how
            now = _("This chat is bound to `{agent}`.", agent=str((binding.data or {}).get("agent")))
            return join(" ", [now, how])
        if not await api.bind(chat, {"agent": name}):
            return _("Another plugin has this chat.")
        await self._forget(chat)
        return _(
            "Owners' messages here now go to `{agent}`. Send /acp {off} to end that.", agent=name, off=OFF
        )

    async def notice_reset(self, event: ReplyDispatchEvent, ctx: ReplyDispatchContext) -> None:
        """`before_reset` stays silent in a chat that has no session of the host's own."""
        if _RESET.match(event.ctx.text) and _is_from_owner(ctx):
            await self._forget(event.ctx.conversation)

    async def dispatch(
        self, event: ReplyDispatchEvent, ctx: ReplyDispatchContext
    ) -> ReplyDispatchResult | None:
        if ctx.plugin_binding is None or ctx.plugin_binding.plugin_id != self._api.id:
            return None
        name, key = str((ctx.plugin_binding.data or {}).get("agent")), event.ctx.conversation.key
        try:
            problem = await self._answer(name, event, ctx)
        except Exception as error:  # a failed claim would hand the message to the host's own model
            if not isinstance(error, AgentFailed):
                self._api.log.exception("the exchange with %s failed", name)
            ending = text_of_error(error) if isinstance(error, AgentFailed) else _("failed")
            problem = _("{subject} {predicate}.", subject=name, predicate=ending)
            self._api.log.warning("%s", problem)
            problem = join(" ", [problem, _("Your next message starts it again.")])
            await self._end(key)
        finally:
            if running := self._running.get(key):
                running.idle_since = time.monotonic()
            if self._is_unloaded:
                await self._end(key)
        if problem:
            ctx.dispatcher.send_final_reply(notice(problem))
        return ReplyDispatchResult(handled=True)

    async def end_idle_agents(self) -> None:
        self._is_unloaded = False
        try:
            while True:
                await asyncio.sleep(min(SWEEP_SECONDS, self._settings.idle_seconds))
                await self._end_those_idle_for(self._settings.idle_seconds)
        finally:
            self._is_unloaded = True  # a reload lets an answer finish, and `dispatch` then ends its agent
            await self._end_those_idle_for(0)

    async def _answer(self, name: str, event: ReplyDispatchEvent, ctx: ReplyDispatchContext) -> Text | None:
        """Gives the reason, if the message does not go to the agent."""
        message, key = event.ctx, event.ctx.conversation.key
        if not _is_from_owner(ctx):
            return _("This chat is bound to an outside agent, which takes only owners' messages.")
        if name not in self._settings.agents:
            return _(
                "The agent {agent} is no longer configured. Send /acp {off}, or bind another.",
                agent=name,
                off=OFF,
            )
        saved: dict[str, Any] = await self._api.state.get(key) or {}
        text = message.text
        if saved.get("run") == event.run_id:
            cut_off = _(
                "A restart cut off {agent}, which may have done part of the work. I did not ask it again.",
                agent=name,
            )
            if not (text := text[saved["length"] :].strip()):  # later messages may have joined this one
                return cut_off
            ctx.dispatcher.send_block_reply(notice(cut_off))
        elif message.attachments:
            return _("{agent} takes only text here, so I did not pass that on.", agent=name)
        if (running := await self._reuse(key, saved.get("run"))) is None:
            if not await self._make_room():
                return ngettext(
                    "{count} outside agents are busy. Please try again later.",
                    "{count} outside agents are busy. Please try again later.",
                    len(self._running),
                )
            running = self._running[key] = _Running(
                AgentProcess(self._settings.agents[name], self._folders[name], self._api.proxies)
            )
            if not await self._start(name, running.process, saved.get("session")) and saved:
                ctx.dispatcher.send_block_reply(
                    notice(_("{agent} was restarted, and has forgotten this chat so far.", agent=name))
                )
        running.last_run = event.run_id
        chat = message.conversation
        language = await self._api.language_of(Person(chat.channel, chat.account_id, message.sender.id))
        session = running.process.session_id
        await self._api.state.set(key, {"session": session, "run": event.run_id, "length": len(message.text)})
        relay = Relay(self._api, name, message.conversation, ctx.dispatcher, language)
        await relay.run(running.process, text, self._settings.silence_seconds)

    async def _reuse(self, key: str, last_run: str | None) -> _Running | None:
        """A process is out of date once another host has answered in its chat, or the chat was bound anew."""
        if running := self._running.get(key):
            running.idle_since = None
            if last_run and running.last_run == last_run and await running.process.is_usable():
                return running
            await self._end(key)

    async def _start(self, name: str, process: AgentProcess, session: str | None) -> bool:
        try:
            return await process.start(session)
        except AgentFailed:
            if process.error_output:  # only here: after a prompt, it could hold message bodies
                self._api.log.warning("%s wrote: %s", name, process.error_output.decode(errors="replace"))
            raise

    async def _make_room(self) -> bool:
        while len(self._running) >= self._settings.max_running:
            idle = self._idle_since()
            if not idle:
                return False
            await self._end(min(idle, key=lambda key: idle[key]))
        return True

    def _idle_since(self) -> dict[str, float]:
        return {key: each.idle_since for key, each in self._running.items() if each.idle_since is not None}

    async def _forget(self, chat: Conversation) -> None:
        await self._api.state.delete(chat.key)
        if (running := self._running.get(chat.key)) and running.idle_since is not None:
            await self._end(chat.key)

    async def _end(self, key: str) -> None:
        if running := self._running.pop(key, None):
            await running.process.end()

    async def _end_those_idle_for(self, seconds: float) -> None:
        latest = time.monotonic() - seconds
        idle = [key for key, since in self._idle_since().items() if since <= latest]
        await asyncio.gather(*[self._running.pop(key).process.end() for key in idle])
