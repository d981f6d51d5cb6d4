"""The `spawn_agent` tool."""

import uuid

from msgspec.structs import asdict

from ...hooks import catalog, events
from ...hooks.runner import HookFailed
from ...hooks.tools import ToolError
from ...hooks.tracing import note
from ..agent.state import TurnState, current_turn
from ..flow.errand import Errand
from ..store.subagents import Child, SubagentTable
from .child_run import job_like
from .lifecycle import origin_of, queue_of

MAX_TASK = 30_000
MAX_LABEL = 60
FRAME = (
    "[You are a subagent, working in the background. Nobody can answer questions. Your final answer goes to "
    "the agent that started you; answer ANNOUNCE_SKIP if it need not hear from you.]\n\n{task}"
)


async def spawn_agent(task: str, label: str = "") -> str:
    """Start a background agent on a long task. It sees only `task`. Its result comes later, in a turn of its own."""
    turn = current_turn.get()
    host, exchange, errand = turn.host, turn.exchange, turn.exchange.job.errand
    limits, table = host.config.settings.subagents, SubagentTable(host.store.db)
    if errand and (errand.kind != "subagent" or errand.hears):  # or the work could feed itself for ever
        raise ToolError(
            "No subagent can be started from a report, a job or a heartbeat. Do the work yourself."
        )
    if not 0 < len(task.strip()) <= MAX_TASK:
        raise ToolError(f"The task must have 1 to {MAX_TASK} characters.")
    parent = errand and await table.get(errand.id)
    if errand and not parent:
        raise ToolError("You have been stopped.")

    id, task = host.store.ids.next(), host.secrets.mask(task)
    child = Child(
        id=str(id),
        label=" ".join(host.secrets.mask(label or task).split())[:MAX_LABEL],
        session_key=f"agent:{exchange.agent_id}:subagent:{uuid.uuid4()}",
        ancestors=(*parent.ancestors, parent.id) if parent else (),
        conversation=exchange.message.conversation,
        chat=parent.chat if parent else exchange.queue.name,
        requester_queue=exchange.queue.name,
        announcement=Errand(
            "subagent" if parent else "announce",
            parent.id if parent else str(id),
            exchange.agent_id,
            exchange.session_key,
            tuple(turn.tools),
            hears=str(id),
        ),
    )
    spawning = events.SubagentSpawningEvent(
        child.session_key, exchange.agent_id, label=child.label, requester=origin_of(child.conversation)
    )
    await _pass_gate(turn, spawning)

    withheld = ("cron", "spawn_agent") if len(child.ancestors) + 1 >= limits.max_depth else ("cron",)
    tools = tuple(name for name in turn.tools if name not in withheld)
    own = Errand("subagent", child.id, exchange.agent_id, child.session_key, tools)
    job = job_like(exchange, own, queue_of(child.id), FRAME.format(task=task))
    job.id = id
    with host.store.db.atomic():  # without its row, the job is dropped
        added = table.add(child, exchange.person.key, limits.max_children, limits.max_per_sender)
        host.conversations.enqueue(job)
    if not (await added)[0]:
        raise ToolError(
            f"Too many subagents are unfinished: a session may have {limits.max_children}, "
            f"and a person {limits.max_per_sender}."
        )
    note("subagent", "", f"spawned as {child.id}")
    model = host.models.named(None, exchange.agent.model).settings
    turn.tell(
        catalog.SUBAGENT_SPAWNED,
        lambda: events.SubagentSpawnedEvent(
            **asdict(spawning), run_id=child.id, resolved_model=model.name, resolved_provider=model.provider
        ),
    )
    return "Started. Do not wait for it: end your turn, and its report will follow."


async def _pass_gate(turn: TurnState, event: events.SubagentSpawningEvent) -> None:
    try:
        verdict = await turn.ask(catalog.SUBAGENT_SPAWNING, lambda: event)
    except HookFailed as failure:
        raise ToolError(f"The subagent was refused, because {failure}.") from None
    if verdict and verdict.status == "error":
        raise ToolError(f"The subagent was refused. {verdict.error or ''}".strip())
