"""What the tests of skills and installing share."""

from replylane.host.testing import USER, Answer, call


def skill_md(name="tea", description="Brew tea.", body="Steep for three minutes."):
    return f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"


def files(*args, **kwargs):
    return {"SKILL.md": skill_md(*args, **kwargs).encode()}


def write(folder, contents):
    for path, data in contents.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data if isinstance(data, bytes) else data.encode())
    return folder


async def use(bot, tool, user=USER, /, **arguments):
    """Have the model call a tool, and give what it got back."""
    bot.model.reply(Answer(tool_calls=[call(tool, **arguments)]), "Done.")
    await bot.ask("Go", user)
    return bot.model.requests[-1].tool_results[-1]


async def next_request(bot, user=USER):
    await bot.ask("Hello", user)
    return bot.model.requests[-1]


class Watcher:
    """A plugin that keeps the events of these hooks."""

    def __init__(self, *hooks):
        self.seen = []
        self._hooks = hooks

    def register(self, api):
        for hook in self._hooks:
            api.on(hook, self._keep)

    async def _keep(self, event):
        self.seen.append(event)

    @property
    def actions(self):
        return [event.action for event in self.seen]
