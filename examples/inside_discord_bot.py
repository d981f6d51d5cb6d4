"""The dispatcher alone, with no host, in a discord.py program. Set DISCORD_BOT_TOKEN and run it."""

import os

import discord

from replylane.dispatcher import NotSent, ReplyInfo, ReplyPayload, create_reply_dispatcher


async def hide_password(payload: ReplyPayload, info: ReplyInfo) -> str:
    return (payload.text or "").replace("hunter2", "[hidden]")


class Client(discord.Client):
    def __init__(self) -> None:
        super().__init__(intents=discord.Intents.default(), allowed_mentions=discord.AllowedMentions.none())

    async def on_message(self, message: discord.Message) -> None:
        if message.author.bot or message.guild:
            return

        async def deliver(payload: ReplyPayload, info: ReplyInfo) -> None:
            try:
                await message.channel.send(payload.text)
            except discord.HTTPException as error:
                raise NotSent(str(error)) from error

        dispatcher = create_reply_dispatcher(deliver, before_deliver=hide_password, response_prefix="[bot]")
        dispatcher.send_block_reply("One moment.")
        dispatcher.send_final_reply(f"You said: {message.content}")
        dispatcher.mark_complete()
        await dispatcher.wait_for_idle()


if __name__ == "__main__":
    Client().run(os.environ["DISCORD_BOT_TOKEN"])
