"""The note of who began a thread, by which they need no mention there."""

from ...store import Store
from ...store.personal import PersonalData, Subject
from ...store.questions import SCOPE, Question


async def _asked(store: Store, subject: Subject) -> dict[str, Question]:
    questions = await store.state.items(SCOPE, Question)
    return {key: each for key, each in questions.items() if subject.is_sender(each.conversation, each.asker)}


async def _export(store: Store, subject: Subject) -> list[object]:
    return [each.conversation for each in (await _asked(store, subject)).values()]


async def _forget(store: Store, subject: Subject) -> int:
    return len([await store.state.delete(SCOPE, key) for key in await _asked(store, subject)])


QUESTIONS = PersonalData("threads that they began", _export, _forget)
