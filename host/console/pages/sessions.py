"""Sessions and their transcripts."""

from urllib.parse import urlencode

from ..request import ROWS, Context, Download, Flash, NotFound, PageRequest


async def sessions(request: PageRequest) -> Context:
    table = request.host.store.sessions
    if wanted := request.text("find"):
        return {"sessions": await request.operator.people.sessions(wanted, ROWS), "older": None}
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
    first = max(0, start - ROWS)  # the call that a result answers may be on the page before
    entries = await table.entries(found[0].id, first, end - first)
    called: dict[str | None, str] = {}
    tools: dict[int, str] = {}
    for seq, _, message in entries:  # in order, since some servers use an id again
        called |= {call.id: call.name for call in message.tool_calls}
        tools[seq] = called.get(message.tool_call_id, "a tool")
    shown = [entry for entry in entries if entry[0] >= start]
    return {"session": found[0], "entries": shown, "tools": tools, "start": start, "end": end, "rows": ROWS}


async def text(request: PageRequest) -> Context:
    """One message of a transcript, or one that waits, uncut."""
    if id := request.number("waiting", 0):
        if not (waiting := await request.operator.waiting(id)):
            raise NotFound("That is no longer waiting.")
        return {"texts": [waiting.text], "back": "held"}
    id, seq = request.text("id"), request.number("seq")
    for found, _, message in await request.host.store.sessions.entries(id, seq, 1):
        if found == seq:
            texts = [message.content, *(call.arguments for call in message.tool_calls)]
            return {"texts": texts, "back": f"session?{urlencode({'id': id, 'before': seq + 1})}#entry-{seq}"}
    raise NotFound("There is no such message. Its session may have been deleted.")


async def transcript(request: PageRequest) -> Download:
    sessions = await request.operator.sessions(request.text("id"))
    lines = [each async for each in request.operator.export(reversed(sessions), request.host.secrets.mask)]
    return Download("transcript.jsonl", "application/jsonl", "".join(lines).encode())


async def delete_session(request: PageRequest) -> Flash:
    await request.operator.delete_sessions(request.text("id"))
    return Flash("The session is deleted.", goto="sessions")


PAGES = [sessions, session, text]
DOWNLOADS = [transcript]
ACTIONS = [delete_session]
