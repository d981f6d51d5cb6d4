from ...hooks.settings import Settings


class CronSettings(Settings):
    pass


class HeartbeatSettings(Settings):
    pass
