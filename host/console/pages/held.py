"""What waits for a retry or for the operator."""

from ..request import BY, MAX_ROWS, ROWS, Context, Flash, PageRequest


def checks(request: PageRequest) -> set[str]:
    """The stages and guards in force. A held reply that owes another can go only if the operator waives it."""
    stages = {stage.name for route in request.host.routes for stage in route.stages()}
    return stages.union(request.host.pipeline.guards())


async def held(request: PageRequest) -> Context:
    shown = min(request.number("show", ROWS), MAX_ROWS)
    waiting = await request.operator.outbox(shown)
    return {"waiting": waiting, "checks": checks(request), "shown": shown, "most": MAX_ROWS}


async def retry(request: PageRequest) -> Flash:
    await request.operator.retry(
        request.number("id"), forgive_missing=bool(request.text("forgive_missing")), by=BY
    )
    return Flash("It is being tried again.")


async def drop(request: PageRequest) -> Flash:
    await request.operator.drop(request.number("id"), by=BY)
    return Flash("Dropped.")


PAGES = [held]
ACTIONS = [retry, drop]
