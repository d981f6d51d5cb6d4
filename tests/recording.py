"""A plugin that keeps what hooks are told."""

from collections import defaultdict

from replylane.host.testing import until


class Recorder:
    def __init__(self, *hooks):
        self.events, self.contexts = defaultdict(list), defaultdict(list)
        self._hooks = hooks

    def register(self, api):
        for hook in self._hooks:

            async def keep(event, ctx, hook=hook):
                self.events[hook].append(event)
                self.contexts[hook].append(ctx)

            api.on(hook, keep)

    @property
    def plugin(self):
        return {"recorder": self.register}

    def matching(self, hook, **fields):
        return [e for e in self.events[hook] if all(getattr(e, k) == v for k, v in fields.items())]

    async def wait(self, hook, number=1, **fields):
        """The event with this number, counting from 1, among those with these fields."""
        await until(lambda: len(self.matching(hook, **fields)) >= number)
        return self.matching(hook, **fields)[number - 1]
