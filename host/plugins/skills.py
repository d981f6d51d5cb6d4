"""A plugin's `api.skills`, callable from any thread."""

from collections.abc import Callable
from functools import partial

from ...hooks.skills import SkillsApi
from .calling import Caller


class SkillCalls:
    """The workshop is loaded by the first call."""

    def __init__(self, skills: Callable[[], SkillsApi], caller: Caller) -> None:
        async def call(name: str, /, *args: object, **kwargs: object) -> object:
            return await getattr(skills(), name)(*args, **kwargs)

        for name in vars(SkillsApi):
            if not name.startswith("_"):
                setattr(self, name, partial(caller.call, call, name))
