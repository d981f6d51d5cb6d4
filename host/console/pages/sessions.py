"""Sessions and their transcripts."""

from ..request import ROWS, Context, Flash, NotFound, PageRequest


async def sessions(request: PageRequest) -> Context:
    table = request.host.store.sessions
    if wanted := request.text("find"):
        return {"sessions": (await table.find(wanted))[:ROWS], "older": None}
    found = await table.latest(ROWS + 1, request.number("before", 0) / 1e6)
    return {
        "sessions": found[:ROWS],
        "older": int(found[ROWS - 1].updated * 1e6) - 1 if found[ROWS:] else None,
    }


async def session(request: PageRequest) -> Context:
    table = request.host.store.sessions
    if not (found := await table.find(request.text("id"))):
        raise NotFound("No session has this id. It may have been deleted.")
    end = min(request.number("before", found[0].message_count), found[0].message_count)
    start = max(0, end - ROWS)
    entries = await table.entries(found[0].id, start, end - start)
    return {"session": found[0], "entries": entries, "start": start, "end": end, "rows": ROWS}


async def delete_session(request: PageRequest) -> Flash:
    await request.operator.delete_sessions(request.text("id"))
    return Flash("The session is deleted.", goto="sessions")


PAGES = [sessions, session]
ACTIONS = [delete_session]
