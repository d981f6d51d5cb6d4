"""What a chat is shown of a job that the model has added or removed, and the Undo button under it."""

from ....hooks.language import Text, _, join, text_of_error
from ....hooks.messages import ReplyPayload
from ...agent.ports import Poster
from ...agent.stamp import weekday_and_time
from ...agent.state import TurnState
from ...config import ConfigSource
from ...inbound.active import ActiveMessage
from ...store import Store
from ..undo import NOTHING_TO_UNDO, Removed, answer_press, show_with_undo
from .manager import JobManager
from .table import Job, JobTable
from .timing import ScheduleError

BUTTON = "cron.job"
SHOWN_CHARACTERS = 300


def show_added(turn: TurnState, poster: Poster, job: Job) -> None:
    when = join(" ", weekday_and_time(job.due or 0, job.timezone))
    if job.kind == "at":
        text = _("Scheduled for {when}: {prompt}", when=when, prompt=_shown(job))
    else:
        text = _(
            "Scheduled to repeat ({rule}), first on {when}: {prompt}",
            rule=job.when,
            when=when,
            prompt=_shown(job),
        )
    show_with_undo(turn, poster, text, f"{BUTTON}:drop:{job.id}")


async def show_removed(turn: TurnState, poster: Poster, job: Job) -> None:
    await Removed(turn.store, turn.request.identity, "jobs").keep(job.id, job)
    if job.has_outside_text:
        turn.chat.note_outside_text()
    text = _("No longer scheduled: {prompt}", prompt=_shown(job))
    show_with_undo(turn, poster, text, f"{BUTTON}:restore:{job.id}")


async def press(store: Store, config: ConfigSource, active: ActiveMessage) -> ReplyPayload:
    try:
        text = await _undo(store, JobManager(store, config()), active)
    except ScheduleError as error:
        text = _("That was not undone: {reason}.", reason=text_of_error(error))
    return answer_press(active, text)


async def _undo(store: Store, manager: JobManager, active: ActiveMessage) -> Text:
    request = active.request()
    verb, _colon, id = (active.message.button or "").partition(":")[2].partition(":")
    removed, present = Removed(store, request.identity, "jobs"), await JobTable(store.db).get(id)
    if verb == "drop" and present and present.creator == request.person:
        await manager.remove(id)
        return _("Undone: the job {id} will not run.", id=id)
    if verb == "restore" and not present and (job := await removed.get(id, Job)):
        await manager.restore(job, is_owner=request.is_owner)
        await removed.drop(id)
        return _("Undone: the job {id} is back.", id=id)
    return NOTHING_TO_UNDO


def _shown(job: Job) -> str:
    return job.prompt if len(job.prompt) <= SHOWN_CHARACTERS else f"{job.prompt[:SHOWN_CHARACTERS]}…"
