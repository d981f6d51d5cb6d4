"""What the tests of the agent turn share."""

import asyncio

from replylane.host.testing import USER, Answer, call, until


def key_of(user=USER):
    return f"agent:main:telegram:default:direct:{user}"


def on(hook, handler, **options):
    """A plugin with one handler, and the hook's name for an id."""
    return {hook.replace(".", "_"): lambda api: api.on(hook, handler, **options)}


class Heard(list):
    """A plugin that notes `(hook, event, ctx)` for each call of these hooks."""

    def __init__(self, *hooks):
        self.hooks = hooks

    def register(self, api):
        for hook in self.hooks:

            async def note(event, ctx, hook=hook):
                self.append((hook, event, ctx))

            def note_inline(event, ctx, hook=hook):
                self.append((hook, event, ctx))

            api.on(hook, note_inline if hook in ("tool_result_persist", "before_message_write") else note)

    @property
    def names(self):
        return [hook for hook, _, _ in self]

    def events(self, hook=None):
        return [event for name, event, _ in self if hook in (None, name)]


class Tools:
    """A plugin with `echo`, and `wait`, which ends when `go` is set. `ran` lists their calls."""

    def __init__(self):
        self.ran, self.go = [], asyncio.Event()

    def register(self, api):
        @api.tool
        async def echo(text: str = "") -> str:
            """Give the text back."""
            self.ran.append(text)
            return text

        @api.tool
        async def wait() -> str:
            """Take a while."""
            self.ran.append("wait")
            await self.go.wait()
            return "waited"


def calls(name, /, **arguments):
    return Answer(tool_calls=[call(name, **arguments)])


async def use(bot, name, /, user=USER, where=None, **arguments):
    """Have the model call a tool, and give the result that it then reads."""
    bot.model.reply(calls(name, **arguments), "done")
    await bot.ask("go", user, **where or {})
    return result(bot)


def result(bot):
    return bot.model.requests[-1].tool_results[-1]


def seen(bot):
    return [message.content for message in bot.model.requests[-1].messages]


async def stored(bot, key=None):
    session = await bot.host.store.sessions.current(key or key_of())
    return [message.content for _, _, message in await bot.host.store.sessions.entries(session.id, 0, 10_000)]


async def waiting(bot, count):
    await until(lambda: sum(len(q.turns.waiting) for q in bot.host.conversations.active.values()) == count)


async def on_disk(bot, text):
    """Whether any file of the state folder holds the text.

    Another process reads them: closing a file here would drop the locks that SQLite holds on it.
    """
    grep = await asyncio.create_subprocess_exec("grep", "-rqaF", text, bot.folder / "state")
    assert await grep.wait() in (0, 1)
    return grep.returncode == 0


async def gone_from_disk(bot, text):
    """The log is cut a moment after the turn's commit."""
    for _ in range(200):
        if not await on_disk(bot, text):
            return True
        await asyncio.sleep(0.025)
    return False


def open_group(bot):
    """The details for `say` and `ask`. Start the bot with `channel=GROUPS`."""
    return {"chat": bot.chat.group(), "mention": True}


GROUPS = {"group_policy": "open"}
