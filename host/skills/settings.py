from ...hooks.settings import Settings


class SkillSettings(Settings):
    pass
