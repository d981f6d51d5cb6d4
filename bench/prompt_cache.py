"""How much of each prompt a real model server takes from its cache: `.ci/real-model python -m bench.prompt_cache`.

One person talks for 30 turns ten minutes apart and over midnight, and has a note saved part way.
The model is offered the default tools but `web_fetch`, and only `memory_save` may run.
"""

import asyncio
import os
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from replylane.hooks.models import Usage
from replylane.host.testing import OWNER, Bot, until

from .stage import header, row

TURNS, NOTE_TURN, GAP_SECONDS = 30, 15, 600
NOTE = "Call memory_save to note that my cat is called Miso."
# With its stamp it passes 64 tokens. On a CPU, llama.cpp reads a smaller batch many times more slowly.
QUESTION = (
    "I am writing cards for a geography quiz at school, and there is room for just one word on the back of each. "
    "What is the capital of {}? Answer in one word."
)
COUNTRIES = (
    *("France", "Italy", "Spain", "Japan", "Egypt", "Germany", "Peru", "Kenya", "Norway", "China"),
    *("Greece", "Canada", "Cuba", "Poland", "Chile", "Austria", "Ireland", "Russia", "Iran", "Sweden"),
    *("Portugal", "Thailand", "Hungary", "Denmark", "Finland", "Belgium", "Iraq", "Turkey", "Ghana", "Nepal"),
)
TOOLS = ["message", "read", "apply_patch", "cron", "memory_*", "spawn_agent", "propose_skill"]
# Neither changes the prompt. A small model calls a tool for any question, unless it cannot write the tag.
ONE_WORD = {"max_output_tokens": 3, "extra_body": {"logit_bias": [["<tool_call>", False]]}}
MAY_CALL = {"max_output_tokens": 40, "extra_body": {"logit_bias": []}}
ANSWER_SECONDS = 600


async def talk(url):
    """Gives each model call's turn and usage, and the turn that saved the note."""
    calls, saves, endings = [], [], []

    def watch(api):
        @api.on("model_call_ended")
        async def count(event):
            calls.append((len(endings) + 1, event.usage or Usage()))

        @api.on("before_tool_call")
        async def only_save(event):
            return {"block": event.tool_name != "memory_save"}

        @api.on("after_tool_call")
        async def note_tool(event):
            if event.tool_name == "memory_save" and not event.error:
                saves.append(len(endings) + 1)

        @api.on("agent_end")
        async def end(event):
            endings.append(event.error)

    model = {
        "base_url": url,
        "name": os.environ.get("LIVE_MODEL_NAME", "live"),
        "api_key": os.environ.get("LIVE_MODEL_KEY"),
        "temperature": 0,
    }
    now = time.time
    ahead = (-now() - 20 * GAP_SECONDS) % 86400
    with tempfile.TemporaryDirectory() as folder, mock.patch("time.time", lambda: now() + ahead):
        async with Bot(Path(folder)) as bot:
            await bot.start(watch, model=model, agent={"tools": TOOLS}, timezone="UTC")
            for turn in range(1, TURNS + 1):
                is_due = turn >= NOTE_TURN and not saves  # a small model may need to be asked twice
                await bot.host.reload(bot.config(model=MAY_CALL if is_due else ONE_WORD))
                question = QUESTION.format(COUNTRIES[turn - 1])
                bot.say(NOTE if is_due else question, user=OWNER)
                await until(lambda turn=turn: len(endings) >= turn, ANSWER_SECONDS)
                await bot.idle()
                ahead += GAP_SECONDS
                last = calls[-1][1]
                print(f"turn {turn}: {last.cache_read} of {last.input}", file=sys.stderr)
    assert not any(endings), endings
    assert saves and saves[0] < TURNS - 1, "the model saved no note in time"
    return calls, saves[0]


def report(calls, note_turn):
    header("Requests", "Count", "Prompt tokens", "From the cache", "Share")
    groups = {
        "All": calls,
        "The first": calls[:1],
        "Up to the note": [call for call in calls[1:] if call[0] <= note_turn],
        "The turn after it": [call for call in calls if call[0] == note_turn + 1],
        "The rest": [call for call in calls if call[0] > note_turn + 1],
    }
    for name, group in groups.items():
        total = sum((usage for _, usage in group), Usage())
        row(name, len(group), total.input, total.cache_read, f"{total.cache_read / total.input:.1%}")


if __name__ == "__main__":
    if url := os.environ.get("LIVE_MODEL_URL"):
        report(*asyncio.run(talk(url)))
    else:
        print("Skipped: LIVE_MODEL_URL is not set. `.ci/real-model make bench` sets it.")
