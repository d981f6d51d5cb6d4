"""Hands a person or a thread to staff, and keeps the bot quiet there. Turn it on with `[plugins.entries.handoff]`."""

import re
from collections.abc import Sequence

from ....hooks import (
    Attachment,
    BeforeDispatchEvent,
    BeforeDispatchResult,
    Conversation,
    Finding,
    Invocation,
    MessageContext,
    Person,
    PluginApi,
    ReplyDispatchContext,
    ReplyDispatchEvent,
    ReplyDispatchResult,
    ToolContext,
    ToolError,
)
from ....hooks.language import Text, _, translate
from .cases import Case
from .desk import CannotHandOff, Desk
from .settings import HandoffSettings

STAFF_ONLY = _("Only staff can do that.")
NOT_OPEN = _("Nobody is waiting for a person there.")

_CASE_ID = re.compile(r"#([0-9a-f]{8})\b")


def register(api: PluginApi) -> None:
    settings = api.config(HandoffSettings)
    desk = Desk(api, settings)
    api.service(desk.watch_the_clock)

    def is_at_desk(chat: Conversation, is_staff: bool, is_group: bool) -> bool:
        """Staff of some other group must not write into people's direct chats."""
        return is_staff and (not is_group or settings.is_staff_chat(chat))

    async def answer(id: str, text: str, source: Conversation, files: Sequence[Attachment]) -> Text:
        case = await desk.cases.named(id)
        return await desk.to_asker(case, text, source, files) if case else NOT_OPEN

    async def hand_back(call: Invocation, case: Case | None) -> Text | None:
        if case is None:
            return NOT_OPEN
        is_here = call.conversation.chat_id == case.conversation.chat_id
        is_for_staff = call.is_staff and (
            is_here or call.sender_is_owner or settings.is_staff_chat(call.conversation)
        )
        if not (is_for_staff or call.identity == case.identity):
            return STAFF_ONLY
        await desk.hand_back(case, _("Handed back to the bot."))

    @api.command("human", _("Ask for a person"))
    async def human(call: Invocation) -> Text | None:
        quote = call.message.quote
        try:
            await desk.open(call.message, call.identity, call.args or (quote.text if quote else ""))
        except CannotHandOff as refusal:
            return refusal.why

    @api.command("bot", _("Talk to the bot again"))
    async def bot(call: Invocation) -> Text | None:
        finding = (
            desk.cases.named(call.args)
            if call.args
            else desk.cases.covering(call.conversation, call.identity)
        )
        return await hand_back(call, await finding)

    @api.on_button("back")
    async def back(call: Invocation) -> Text | None:
        return await hand_back(call, await desk.cases.named(call.args))

    @api.command("answer", _("Staff: answer someone who asked for a person"))
    async def answer_by_id(call: Invocation) -> Text:
        if not is_at_desk(call.conversation, call.is_staff, call.message.is_group):
            return STAFF_ONLY
        if len(words := call.args.split(None, 1)) < 2:
            return _("Write /answer ID TEXT.")
        return await answer(words[0], words[1], call.conversation, call.message.attachments)

    @api.on("before_dispatch")
    async def answer_by_reply(event: BeforeDispatchEvent, ctx: MessageContext) -> BeforeDispatchResult | None:
        """At intake, since messages that wait for a turn are merged, and these may be for different people."""
        chat = ctx.conversation
        named = event.reply_to_self and _CASE_ID.search((event.reply_to_body or "")[:100])
        if not (chat and named) or event.is_command:
            return None
        if is_at_desk(chat, ctx.is_staff, bool(event.is_group)):
            words = await answer(named[1], event.content, chat, event.media)
        elif settings.is_staff_chat(chat):
            words = STAFF_ONLY
        else:
            return None
        language = await api.language_of(Person(chat.channel, chat.account_id, event.sender_id or ""))
        return BeforeDispatchResult(handled=True, text=translate(words, language))

    async def case_for(ctx: MessageContext) -> Case | None:
        chat, who = ctx.conversation, ctx.runtime_identity
        return chat and await desk.cases.covering(chat, (who and who.canonical_identity) or "")

    @api.on("before_dispatch")
    async def open_no_thread(event: BeforeDispatchEvent, ctx: MessageContext) -> BeforeDispatchResult | None:
        """By its turn, a question in a group has a thread and a waiting mark."""
        if event.is_group and not event.is_command and await case_for(ctx):
            return BeforeDispatchResult(handled=True)

    @api.on("reply_dispatch")
    async def keep_quiet(event: ReplyDispatchEvent, ctx: ReplyDispatchContext) -> ReplyDispatchResult | None:
        """At the turn, so that it also covers what was sent just behind the request."""
        if event.is_command or not (case := await case_for(ctx)):
            return None
        if case.is_direct and (problem := await desk.to_staff(case, event.ctx)):
            ctx.dispatcher.send_final_reply(problem)
        return ReplyDispatchResult(handled=True)

    async def ask_for_human(question: str, ctx: ToolContext) -> str:
        """Hand over to staff, if the user wants a person or you cannot help. Sum up their question."""
        assert ctx.message
        try:
            await desk.open(ctx.message, ctx.identity, question)
        except CannotHandOff as refusal:
            raise ToolError(str(refusal.why)) from None
        return "Staff and the user have been told. Add at most one short sentence."

    if settings.model_may_ask:
        api.tool(effect="undoable", trusted=True)(ask_for_human)

    @api.check
    async def someone_is_told() -> Finding | None:
        if not (settings.staff_chat or await api.pairing.owners()):
            return Finding(
                "warning", "handoff", "there is nobody to tell", "Set staff_chat, or claim the bot."
            )
