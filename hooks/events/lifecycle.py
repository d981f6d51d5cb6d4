"""Events and results of sessions, subagents, schedules and the host itself."""

from typing import Any, Literal

from ..messages import Conversation, Record
from ..models import ChatMessage

# `new` also when a child from `api.create_session` succeeds its parent, and `unknown` when a job's or a
# subagent's own session is finished. After `shutdown` and `restart` the session goes on. Compaction ends none.
SessionEndReason = Literal["new", "reset", "idle", "daily", "deleted", "shutdown", "restart", "unknown"]
SpawnMode = Literal["run", "session"]


class SessionStartEvent(Record, frozen=True):
    session_id: str
    session_key: str | None = None
    resumed_from: str | None = None
    """The id of the session that this one follows."""


class SessionEndEvent(Record, frozen=True):
    session_id: str
    message_count: int
    reason: SessionEndReason
    session_key: str | None = None
    duration_ms: float | None = None
    next_session_id: str | None = None


class BeforeResetEvent(Record, frozen=True):
    reason: str | None = None
    messages: tuple[ChatMessage, ...] = ()


class Origin(Record, frozen=True):
    """Where a subagent was asked for, or where its result goes."""

    channel: str
    to: str
    """The chat's id."""
    account_id: str | None = None
    thread_id: str | None = None


class SubagentSpawningEvent(Record, frozen=True):
    child_session_key: str
    agent_id: str
    mode: SpawnMode = "run"
    label: str | None = None
    requester: Origin | None = None
    thread_requested: bool = False


class SubagentSpawningResult(Record, frozen=True):
    status: Literal["ok", "error"]
    """`error` refuses the spawn."""
    error: str | None = None
    thread_binding_ready: bool = False


class SubagentSpawnedEvent(SubagentSpawningEvent, frozen=True, kw_only=True):
    run_id: str
    resolved_model: str | None = None
    resolved_provider: str | None = None


class SubagentProgressEvent(Record, frozen=True):
    phase: Literal["started", "ended"]
    run_id: str
    child_session_key: str
    requester: Origin | None = None
    outcome: Literal["ok", "error", "timeout", "killed", "unknown"] | None = None


class SubagentEndedEvent(Record, frozen=True):
    target_session_key: str
    """The child's."""
    reason: str
    target_kind: Literal["subagent", "acp"] = "subagent"
    outcome: Literal["ok", "error", "timeout", "killed", "reset", "deleted"] | None = None
    error: str | None = None
    run_id: str | None = None
    ended_at: float | None = None
    account_id: str | None = None
    send_farewell: bool = True
    """Whether a plugin that shows the child's work should say that it is over. False if it chose silence."""


class SubagentDeliveryTargetEvent(Record, frozen=True):
    child_session_key: str
    requester_session_key: str
    expects_completion_message: bool
    requester_origin: Origin | None = None
    child_run_id: str | None = None
    spawn_mode: SpawnMode | None = None


class SubagentDeliveryTargetResult(Record, frozen=True):
    origin: Origin | None = None


class GatewayStartEvent(Record, frozen=True):
    port: int | None = None
    """Of the host's HTTP server, if that is on."""


class GatewayStopEvent(Record, frozen=True):
    reason: str | None = None
    """`shutdown`, `restart` or `reload`."""


class CronJob(Record, frozen=True):
    id: str
    name: str
    kind: Literal["at", "every", "cron"]
    schedule: str
    """The time, interval or cron expression."""
    prompt: str
    enabled: bool = True
    timezone: str | None = None
    conversation: Conversation | None = None
    """Where it answers."""
    next_run_at_ms: int | None = None


class CronReconciledEvent(Record, frozen=True):
    reason: Literal["startup", "reload"]
    enabled: bool


class CronChangedEvent(Record, frozen=True):
    action: Literal["added", "updated", "removed", "started", "finished", "scheduled"]
    """`scheduled`: its next run moved. `updated`: edited, paused, disabled or enabled. Several hosts may hear of it."""
    job_id: str
    job: CronJob | None = None
    next_run_at_ms: int | None = None
    duration_ms: float | None = None
    status: Literal["ok", "error", "skipped"] | None = None
    error: str | None = None
    delivery_status: Literal["not-requested", "delivered", "not-delivered", "unknown"] | None = None
    """With `finished`, after the first try to send. `unknown` is being retried, or in doubt."""


class AgentIdleEvent(Record, frozen=True):
    agent_id: str
    idle_since_ms: int
    idle_for_ms: int
    trigger: Literal["idle", "schedule"] = "idle"
    """`idle` comes once, after `heartbeat.idle_minutes` on this host. `schedule`: a heartbeat found it idle."""


class TaskOutcomeEvent(Record, frozen=True):
    source: Literal["task", "subagent"]
    outcome: Literal["completed", "failed", "cancelled"]
    task_run_id: str | None = None
    agent_id: str | None = None
    meta: dict[str, Any] | None = None
    """For a job's run, whose source is `task`, it holds `job_id`."""
