"""The `spawn_agent` tool."""

import uuid

from msgspec.structs import asdict

from ....hooks import catalog, events
from ....hooks.runner import HookFailed
from ....hooks.tools import ToolError
from ....hooks.tracing import note
from ...agent.risks import given_addresses
from ...agent.state import TurnState, current_turn
from ...inbound.conversations import Conversations
from ...store.inbox import BackgroundTurn
from ...tools.function import FunctionTool
from .child_run import item_like
from .lifecycle import origin_of, queue_of
from .table import Child, SubagentTable

DESCRIPTION = (
    "Start a background agent on a long task. It sees only `task`. "
    "Its result comes later, in a turn of its own."
)
MAX_TASK = 30_000
MAX_LABEL = 60
FRAME = (
    "[You are a subagent, working in the background. Nobody can answer questions. Your final answer goes to "
    "the agent that started you; answer ANNOUNCE_SKIP if it need not hear from you.]\n\n{task}"
)


def spawn_tool(conversations: Conversations) -> FunctionTool:
    async def spawn_agent(task: str, label: str = "") -> str:
        return await _spawn(current_turn.get(), conversations, task, label)

    # The child takes the mark along, so each of its own calls is judged as the parent's would be.
    return FunctionTool(spawn_agent, description=DESCRIPTION, audience="owners", effect="read", trusted=True)


async def _spawn(turn: TurnState, conversations: Conversations, task: str, label: str) -> str:
    request, background = turn.request, turn.request.background
    limits, table = turn.config.settings.subagents, SubagentTable(turn.store.db)
    if background and (
        background.kind != "subagent" or background.report_from
    ):  # or the work could feed itself for ever
        raise ToolError(
            "No subagent can be started from a report, a job or a heartbeat. Do the work yourself."
        )
    if not 0 < len(task.strip()) <= MAX_TASK:
        raise ToolError(f"The task must have 1 to {MAX_TASK} characters.")
    parent = background and await table.get(background.id)
    if background and not parent:
        raise ToolError("You have been stopped.")

    id, task = turn.store.ids.next(), turn.secrets.mask(task)
    child = Child(
        id=str(id),
        label=" ".join(turn.secrets.mask(label or task).split())[:MAX_LABEL],
        session_key=f"agent:{request.agent_id}:subagent:{uuid.uuid4()}",
        ancestors=(*parent.ancestors, parent.id) if parent else (),
        conversation=request.message.conversation,
        chat=parent.chat if parent else request.queue,
        requester_queue=request.queue,
        requester=turn.context.runtime_identity,
        announcement=BackgroundTurn(
            "subagent" if parent else "announce",
            parent.id if parent else str(id),
            request.agent_id,
            request.session_key,
            tuple(turn.tools),
            report_from=str(id),
        ),
    )
    spawning = events.SubagentSpawningEvent(
        child.session_key, request.agent_id, label=child.label, requester=origin_of(child.conversation)
    )
    await _pass_gate(turn, spawning)

    withheld = ("cron", "spawn_agent") if len(child.ancestors) + 1 >= limits.max_depth else ("cron",)
    tools = tuple(name for name in turn.tools if name not in withheld)
    own = BackgroundTurn(
        "subagent",
        child.id,
        request.agent_id,
        child.session_key,
        tools,
        has_outside_text=await turn.has_outside_text(),
        addresses=given_addresses(turn, task),
    )
    item = item_like(request, id, queue_of(child.id), own, FRAME.format(task=task))
    with turn.store.db.atomic():  # without its row, the item is dropped
        added = table.add(child, request.person.key, limits.max_children, limits.max_per_sender)
        conversations.enqueue(item)
    if not (await added)[0]:
        raise ToolError(
            f"Too many subagents are unfinished: a session may have {limits.max_children}, "
            f"and a person {limits.max_per_sender}."
        )
    note("subagent", "", f"spawned as {child.id}")
    model = turn.models.named(None, request.agent.model).settings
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
