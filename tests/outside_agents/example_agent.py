"""An agent built on the official SDK. A prompt's first word chooses what it does, and `calls.log` records it."""

import asyncio
import json
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

import acp
from acp import schema


def record(*words):
    with Path("calls.log").open("a") as log:
        print(json.dumps([os.getpid(), *words]), file=log)


def text_block(text):
    return schema.TextContentBlock(type="text", text=text)


class Agent:
    def on_connect(self, client):
        self.client = client
        self.cancelled = asyncio.Event()

    async def initialize(self, protocol_version, **_):
        can = schema.AgentCapabilities(load_session="--forgetful" not in sys.argv)
        return schema.InitializeResponse(protocol_version=protocol_version, agent_capabilities=can)

    async def new_session(self, cwd, **_):
        if "--logged-out" in sys.argv:
            print("Run `example login` first.", file=sys.stderr)
            raise acp.RequestError.auth_required()
        record("new")
        return schema.NewSessionResponse(session_id=uuid.uuid4().hex)

    async def load_session(self, cwd, session_id, **_):
        record("load")
        self.session = session_id
        await self.say("Old history.")
        return schema.LoadSessionResponse()

    async def cancel(self, session_id, **_):
        record("cancel")
        self.cancelled.set()

    async def prompt(self, session_id, prompt, **_):
        self.session, text = session_id, prompt[0].text
        self.cancelled.clear()
        record("prompt", text)
        act = getattr(self, f"do_{text.split()[0]}", None)
        reason = await (act() if act else self.say(f"Agent heard: {text}"))
        return schema.PromptResponse(stop_reason=reason or "end_turn")

    async def update(self, update):
        await self.client.session_update(session_id=self.session, update=update)

    async def say(self, text):
        await self.update(schema.AgentMessageChunk(content=text_block(text)))

    async def do_work(self):
        await self.update(schema.AgentThoughtChunk(content=text_block("Private thought.")))
        await self.say("Let me ")
        await self.say("look.")
        await self.update(schema.ToolCallStart(tool_call_id="1", title="Read files"))
        await self.say("The first half of a longer answer is here.\n\n")
        while not Path("go").exists():
            await asyncio.sleep(0.01)
        await self.say("And the rest.")

    async def do_ask(self):
        await self.say("I need to clean up.")
        await self.update(
            schema.ToolCallStart(
                tool_call_id="2", title="Run a command", raw_input={"command": "make *clean*"}
            )
        )
        kinds = ("reject_always", "allow_once", "reject_once")
        answer = await self.client.request_permission(
            session_id=self.session,
            tool_call=schema.ToolCallUpdate(tool_call_id="2"),
            options=[schema.PermissionOption(option_id=kind, name=kind, kind=kind) for kind in kinds],
        )
        record("answer", chosen := getattr(answer.outcome, "option_id", "cancelled"))
        await self.say(f"Got {chosen}")

    async def do_wait(self):
        await self.cancelled.wait()
        await self.say("Too late.")
        return "cancelled"

    async def do_hang(self):
        time.sleep(60)

    async def do_die(self):
        record("child", subprocess.Popen(["sleep", "60"]).pid)
        await self.say("Last words.")
        os._exit(3)

    async def do_fail(self):
        raise acp.RequestError.quota_exceeded()

    async def do_tire(self):
        await self.say("So far.")
        return "max_tokens"

    async def do_nothing(self):
        pass

    async def do_flood(self):
        while not self.cancelled.is_set():
            await self.say("word " * 20)
            await asyncio.sleep(0.001)
        return "cancelled"

    async def do_ramble(self):
        os.write(1, b"x" * 50_000)
        await asyncio.Event().wait()

    async def do_env(self):
        record("env", dict(os.environ))
        await self.say(f"My key is {os.environ['AGENT_KEY']}")


if __name__ == "__main__":
    asyncio.run(acp.run_agent(Agent()))
