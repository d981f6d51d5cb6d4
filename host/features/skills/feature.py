"""What skills add to the host."""

from functools import cached_property, partial
from typing import TYPE_CHECKING

from ....dispatcher.secrets import Secrets
from ....hooks.language import Text, _
from ....hooks.runner import HookRunner
from ....hooks.skills import SkillsApi
from ...config import Config, ConfigError, ConfigSource
from ...inbound.active import ActiveMessage
from ...inbound.extensions import Command
from ...runtime.tasks import Tasks
from ...store import Store
from ...store.retention import regularly
from ..interface import FeatureSpec
from .library import SIGNAL, SkillLibrary
from .tools import skill_tools

if TYPE_CHECKING:
    from .workshop import Workshop


class Skills:
    def __init__(
        self, store: Store, hooks: HookRunner, secrets: Secrets, tasks: Tasks, config: ConfigSource
    ) -> None:
        self.library = SkillLibrary(store, hooks, tasks, config)
        self._hooks = hooks
        self._secrets = secrets

    @cached_property
    def workshop(self) -> "Workshop":
        from .workshop import Workshop

        return Workshop(self.library, self._hooks, self._secrets)

    def for_plugins(self) -> SkillsApi:
        from .for_plugins import PluginSkills

        return PluginSkills(self.workshop)

    def register(self, config: Config) -> FeatureSpec:
        for path in map(config.path, config.settings.skills.paths):
            if not path.is_dir():
                raise ConfigError(f"{config.source}: skills.paths: {path} is not a folder")
        return FeatureSpec(
            tools=skill_tools(self.library, lambda: self.workshop, config),
            commands={
                "skills": Command(_("Read and decide proposed skills"), self._command, is_listed=False)
            },
            prompt_contexts=[self.library.prompt_context],
            prompt_sections=[self.library.prompt_section],
            services={
                "skills": self.library.run,
                "skill retention": partial(regularly, self.library.tables.prune),
            },
            signals={SIGNAL: self.library.on_signal},
        )

    async def _command(self, active: ActiveMessage, args: str) -> Text:
        from .chat import answer

        if not active.request().has_owner_rights:
            return _("Only an owner can do that, in a direct chat.")
        return await answer(self.library, self.workshop, args)
