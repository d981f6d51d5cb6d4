"""Runs a turn of its own for "count to N". Its replies still pass every stage and send hook."""

import asyncio
import re

from replylane.hooks import PluginApi, ReplyDispatchContext, ReplyDispatchEvent, ReplyDispatchResult


def register(api: PluginApi) -> None:
    @api.on("reply_dispatch")
    async def count(event: ReplyDispatchEvent, ctx: ReplyDispatchContext) -> ReplyDispatchResult | None:
        if not (match := re.fullmatch(r"count to ([1-9])", event.ctx.text.strip().lower())):
            return None
        for number in range(1, int(match[1]) + 1):
            ctx.dispatcher.send_block_reply(f"{number}…")
            await asyncio.sleep(0.1)  # /stop cancels the handler here
        ctx.dispatcher.send_final_reply("Done.")
        return ReplyDispatchResult(handled=True)
