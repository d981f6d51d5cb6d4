"""Who has written, and all about one of them."""

from ...admin.finding import NobodyFound
from ...admin.people import forgetting, profile
from ..request import BY, ROWS, Context, Download, Flash, NotFound, PageRequest
from .held import checks

LATEST = 10
REPORT_SCOPE = "forgotten"
REPORT_SECONDS = 3600


async def people(request: PageRequest) -> Context:
    text, skip = request.text("find"), min(request.number("skip", 0), 10**6)
    found = await request.operator.people.search(text, ROWS + 1, skip)
    return {
        "people": found[:ROWS],
        "chats": await request.host.store.people.search(text, "chat", LATEST) if text and not skip else [],
        "next": skip + ROWS if found[ROWS:] else None,
    }


async def person(request: PageRequest) -> Context:
    try:
        subject = await request.operator.people.one(request.text("id"))
    except NobodyFound as error:
        raise NotFound(f"{str(error)[0].upper()}{str(error)[1:]}") from None
    found = await profile.profile_of(request.operator, subject, LATEST)
    return {
        "subject": subject,
        "profile": found,
        "checks": checks(request),
        "latest": LATEST,
    }


async def export_person(request: PageRequest) -> Download:
    subject = await request.operator.people.one(request.text("id"))
    return Download(
        f"{subject.keys[0]}.json", "application/json", await profile.export(request.operator, subject)
    )


async def forget(request: PageRequest) -> Flash:
    subject = await request.operator.people.one(request.text("id"))
    store = request.host.store
    result, id = await forgetting.forget(store, subject, BY), str(store.ids.next())
    await store.state.set(REPORT_SCOPE, id, (subject.keys, result), REPORT_SECONDS)
    return Flash("They are forgotten.", goto=f"forgotten?id={id}")


async def forgotten(request: PageRequest) -> Context:
    report = await request.host.store.state.get(
        REPORT_SCOPE, request.text("id"), tuple[list[str], forgetting.Forgotten]
    )
    if report is None:
        raise NotFound("This report is gone. The audit log, under Pairing, says who was forgotten.")
    return {"keys": report[0], "result": report[1]}


PAGES = [people, person, forgotten]
ACTIONS = [forget]
DOWNLOADS = [export_person]
