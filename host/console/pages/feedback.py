"""The answers that got a thumb up or down."""

from ...admin.feedback import read_ratings
from ..request import ROWS, Context, PageRequest


async def feedback(request: PageRequest) -> Context:
    skip, only_down = request.number("skip", 0), bool(request.text("down"))
    ratings = await read_ratings(request.host.store, ROWS, skip=skip, only_down=only_down)
    return {"ratings": ratings, "only_down": only_down, "older": skip + ROWS if ratings.has_more else None}


PAGES = [feedback]
