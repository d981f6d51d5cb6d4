"""Takes the README's picture of a chat: a real host, on the simulated Telegram, with a scripted model.

`python docs/chat_picture.py` writes docs/chat.png. It needs `chromium` on the PATH.
"""

import asyncio
import io
import shutil
import tempfile
from html import escape
from pathlib import Path

from PIL import Image
from playwright.async_api import async_playwright

from replylane.host.testing import OWNER, Answer, Bot, call

STYLE = """
body { margin: 0; font: 13px/1.35 sans-serif; color: #16202a }
main { width: 470px; padding: 10px 12px; background: #dbe7f0; display: flex; flex-direction: column; gap: 5px }
section { max-width: 86%; align-self: start }
p { margin: 0; padding: 6px 10px; border-radius: 11px; background: white; white-space: pre-wrap }
.user { align-self: end } .user p { background: #e1fbc9 }
nav { display: flex; gap: 3px }
nav b { flex: 1; margin-top: 3px; padding: 4px; border-radius: 7px; background: #5d7f9c; color: white;
        text-align: center; font-weight: normal }
"""


def bubble(side, text, buttons=()):
    keys = "".join(f"<b>{escape(button.label)}</b>" for button in buttons)
    return f'<section class="{side}"><p>{escape(text)}</p><nav>{keys}</nav></section>'


async def converse(bot):
    """The owner's chat, oldest first. Telegram numbers both sides' messages in one sequence."""
    await bot.start(channel={"dm_policy": "pairing"})
    remind = call("cron", action="add", prompt="Remind me to book the train", at="tomorrow at 9am")
    bot.model.reply(Answer(tool_calls=[remind]), "Done. I'll write to you in the morning.")
    text = "Remind me tomorrow at nine to book the train"
    bubbles = {bot.say(text, OWNER): bubble("user", text)}
    await bot.idle()
    await bot.ask("Hello!", 48151623, name="Grace")
    await bot.chat.wait_for(OWNER, "Grace")
    bubbles |= {each.id: bubble("bot", each.text, each.buttons) for each in bot.chat.messages(OWNER)}
    return "".join(bubbles[id] for id in sorted(bubbles))


async def main():
    with tempfile.TemporaryDirectory() as state:
        async with Bot(Path(state), "telegram") as bot:
            chat = await converse(bot)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page(device_scale_factor=2)
        await page.set_content(f"<style>{STYLE}</style><main>{chat}</main>")
        picture = Image.open(io.BytesIO(await page.locator("main").screenshot()))
    picture.quantize(64).save(Path(__file__).with_name("chat.png"), optimize=True)


if __name__ == "__main__":
    asyncio.run(main())
