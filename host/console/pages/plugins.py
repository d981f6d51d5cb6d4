"""What each plugin registered, and how it fares."""

from collections import defaultdict

from ....hooks.catalog import HOOKS
from ..request import Context, PageRequest

STAGE_SAMPLE = 200


async def plugins(request: PageRequest) -> Context:
    host, timings = request.host, defaultdict[str, list[float]](list)
    # Stages keep no counts of their own, which would cost each reply something.
    for recent in await host.store.traces.find(STAGE_SAMPLE) if host.plugins.stages else ():
        for step in recent.steps:
            if step.step == "before_deliver":
                timings[step.who].append(step.ms or 0)
    return {
        "registry": host.plugins,
        "hooks": [(hook, handlers) for hook in HOOKS.values() if (handlers := host.hooks.handlers(hook))],
        "stages": [(stage, timings[stage.name]) for stage in host.plugins.stages],
        "sample": STAGE_SAMPLE,
    }


PAGES = [plugins]
