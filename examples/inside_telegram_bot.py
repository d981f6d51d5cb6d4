"""The dispatcher alone, with no host, in a python-telegram-bot program. Set TELEGRAM_BOT_TOKEN and run it."""

import os

from telegram import Update
from telegram.error import BadRequest, Forbidden, RetryAfter
from telegram.ext import Application, ContextTypes, MessageHandler, filters

from replylane.dispatcher import NotSent, ReplyInfo, ReplyPayload, create_reply_dispatcher


async def hide_password(payload: ReplyPayload, info: ReplyInfo) -> str:
    return (payload.text or "").replace("hunter2", "[hidden]")


async def on_message(update: Update, context: ContextTypes.DEFAULT_TYPE) -> None:
    if (message := update.message) is None:
        return

    async def deliver(payload: ReplyPayload, info: ReplyInfo) -> None:
        try:
            await message.reply_text(payload.text or "")
        except (BadRequest, Forbidden, RetryAfter) as error:
            raise NotSent(str(error)) from error

    dispatcher = create_reply_dispatcher(deliver, before_deliver=hide_password, response_prefix="[bot]")
    dispatcher.send_block_reply("One moment.")
    dispatcher.send_final_reply(f"You said: {message.text}")
    dispatcher.mark_complete()
    await dispatcher.wait_for_idle()


handler = MessageHandler(filters.TEXT, on_message)

if __name__ == "__main__":
    application = Application.builder().token(os.environ["TELEGRAM_BOT_TOKEN"]).build()
    application.add_handler(handler)
    application.run_polling()
