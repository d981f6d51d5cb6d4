"""What we compare with: a bot written by hand on python-telegram-bot and the OpenAI SDK. It stores nothing."""

import json
import sys
from pathlib import Path

from openai import AsyncOpenAI
from telegram.constants import ChatAction
from telegram.ext import ApplicationBuilder, MessageHandler, filters

config = json.loads(Path(sys.argv[1]).read_text())
model, telegram = config["model"], config["channels"]["telegram"]
openai = AsyncOpenAI(base_url=model["base_url"], api_key=model["api_key"])


async def reply(update, context):
    messages = context.chat_data.setdefault("messages", [])
    messages.append({"role": "user", "content": update.message.text})
    await context.bot.send_chat_action(update.message.chat_id, ChatAction.TYPING)
    answer = ""
    async for event in await openai.chat.completions.create(
        model=model["name"], messages=messages, stream=True
    ):
        if event.choices:
            answer += event.choices[0].delta.content or ""
    messages.append({"role": "assistant", "content": answer})
    for start in range(0, len(answer), 4096):
        await context.bot.send_message(update.message.chat_id, answer[start : start + 4096])


builder = ApplicationBuilder().token(telegram["token"]).base_url(telegram["api_root"] + "/bot")
application = builder.concurrent_updates(True).build()
application.add_handler(MessageHandler(filters.TEXT, reply))
application.run_polling()
