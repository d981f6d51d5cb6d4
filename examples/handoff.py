"""Hands a chat to a human. After /human the owners get its messages, and answer with /reply, until /bot."""

from replylane.hooks import (
    Conversation,
    InboundClaimEvent,
    InboundClaimResult,
    Invocation,
    MessageContext,
    PluginApi,
    Presentation,
    ReplyPayload,
)


def register(api: PluginApi) -> None:
    async def tell_owners(text: str) -> None:
        for owner in await api.pairing.owners():
            # Plain, so that a user's words cannot hide a link.
            await api.send(
                await api.direct_chat(owner), ReplyPayload(text, presentation=Presentation(plain=True))
            )

    @api.command("human", "Talk to a person")
    async def start(call: Invocation) -> str:
        chat = call.conversation
        if not await api.pairing.owners() or not await api.bind(chat):
            return "Nobody can take over this chat now."
        await api.state.set(chat.key, chat)
        await tell_owners(f"{chat.key} asks for a person. Answer with /reply {chat.key} TEXT")
        return "A person will answer here. Send /bot to come back to me."

    @api.on("inbound_claim")
    async def forward(event: InboundClaimEvent, ctx: MessageContext) -> InboundClaimResult:
        await tell_owners(f"{ctx.conversation_id}: {event.content}")
        return InboundClaimResult(handled=True)

    @api.command("reply", "Answer a chat that asked for a person", owners_only=True)
    async def reply(call: Invocation) -> str:
        key, _, text = call.args.partition(" ")
        if (chat := await api.state.get(key)) is None:
            return "That chat is not waiting for a person."
        return "Sent." if await api.send(Conversation(**chat), text) else "Write /reply CHAT TEXT."

    @api.command("bot", "Talk to the bot again")
    async def end(call: Invocation) -> str:
        await api.unbind(call.conversation)
        await api.state.delete(call.conversation.key)
        return "I am back."
