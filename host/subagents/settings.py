from ...hooks.settings import Settings


class SubagentSettings(Settings):
    pass
