"""Every hook, declared once. The runner, registration, `api.on`'s types and the reference derive from this.

After a change, run `python docs/generate_hooks.py`.
"""

from typing import Any

from . import events as e
from . import merge
from .events import GatewayContext, HookContext, MessageContext, ToolHookContext, TurnContext
from .hook import Context, Event, Hook
from .merge import ADD, ANY, CHAINED, FIRST, INTERSECT, JOIN, LAST, Merge

_MODEL: dict[str, Any] = {"model_override": FIRST, "provider_override": FIRST}
_PROMPT: dict[str, Any] = {
    "system_prompt": FIRST,
    "prepend_context": JOIN,
    "append_context": JOIN,
    "prepend_system_context": JOIN,
    "append_system_context": JOIN,
    "tools_allow": INTERSECT,
    "has_outside_text": ANY,
}


def _observed(
    name: str, description: str, event: type[Event], context: type[Context], **more: Any
) -> Hook[Event, Context, None]:
    return Hook(name, "observe", description, event, context, type(None), **more)


# fmt: off

# Messages

MESSAGE_RECEIVED = _observed(
    "message_received", "An admitted message arrived, or an edit of one that still waits.",
    e.MessageReceivedEvent, MessageContext)
INBOUND_CLAIM = Hook(
    "inbound_claim", "claim", "A message arrived in a conversation that is bound to this plugin.",
    e.InboundClaimEvent, MessageContext, e.InboundClaimResult, merge.Claim())
BEFORE_DISPATCH = Hook(
    "before_dispatch", "claim", "Answer a message before it is queued for a turn.",
    e.BeforeDispatchEvent, MessageContext, e.BeforeDispatchResult, merge.Claim())
REPLY_DISPATCH = Hook(
    "reply_dispatch", "claim", "Take over a turn, and reply through its dispatcher.",
    e.ReplyDispatchEvent, e.ReplyDispatchContext, e.ReplyDispatchResult,
    merge.Claim(), own_options=("eligible_dispatch_kinds",))
REPLY_PAYLOAD_SENDING = Hook(
    "reply_payload_sending", "gate", "Change or cancel a whole outgoing payload.",
    e.ReplyPayloadSendingEvent, MessageContext, e.ReplyPayloadSendingResult,
    merge.Payload(payload=CHAINED, reason=LAST, stop="cancel"), budget_ms=15_000,
    on_failure="withhold", own_options=("fail_closed", "previews"))
MESSAGE_SENDING = Hook(
    "message_sending", "gate", "Change or cancel outgoing text, just before it is split and sent.",
    e.MessageSendingEvent, MessageContext, e.MessageSendingResult,
    Merge(content=CHAINED, cancel_reason=LAST, metadata=LAST, stop="cancel"), budget_ms=15_000,
    on_failure="withhold", own_options=("fail_closed", "previews"))
MESSAGE_SENT = _observed(
    "message_sent", "A payload was sent, withheld or failed. A retry that works is reported too.",
    e.MessageSentEvent, MessageContext)
CHANNEL_PAIRING_REQUESTED = _observed(
    "channel_pairing_requested", "A stranger was given a pairing code.",
    e.ChannelPairingRequestedEvent, MessageContext, budget_ms=2_000)

# The agent's turn

BEFORE_AGENT_REPLY = Hook(
    "before_agent_reply", "claim", "Answer a turn in place of the model.",
    e.BeforeAgentReplyEvent, TurnContext, e.BeforeAgentReplyResult,
    merge.Claim(), own_options=("eligible_triggers",))
BEFORE_MODEL_RESOLVE = Hook(
    "before_model_resolve", "modify", "Choose the turn's model, before history loads.",
    e.BeforeModelResolveEvent, TurnContext, e.BeforeModelResolveResult, Merge(**_MODEL))
BEFORE_AGENT_START = Hook(
    "before_agent_start", "modify", "Choose the model and shape the prompt in one handler.",
    e.BeforeAgentStartEvent, TurnContext, e.BeforeAgentStartResult, merge.Prompt(**_MODEL, **_PROMPT))
AGENT_TURN_PREPARE = Hook(
    "agent_turn_prepare", "modify", "Add context, once queued injections have been taken.",
    e.AgentTurnPrepareEvent, TurnContext, e.AgentTurnPrepareResult,
    Merge(prepend_context=JOIN, append_context=JOIN, has_outside_text=ANY))
HEARTBEAT_PROMPT_CONTRIBUTION = Hook(
    "heartbeat_prompt_contribution", "modify", "Add context to a heartbeat turn.",
    e.HeartbeatPromptContributionEvent, TurnContext, e.HeartbeatPromptContributionResult,
    Merge(prepend_context=JOIN, append_context=JOIN, has_outside_text=ANY))
BEFORE_PROMPT_BUILD = Hook(
    "before_prompt_build", "modify", "Shape the prompt and system prompt, and narrow the tools.",
    e.BeforePromptBuildEvent, TurnContext, e.BeforePromptBuildResult,
    merge.Prompt(**_PROMPT), budget_ms=15_000, own_options=("requires_tool_authority",))
BEFORE_AGENT_RUN = Hook(
    "before_agent_run", "gate", "Pass or block the finished prompt.",
    e.BeforeAgentRunEvent, TurnContext, e.BeforeAgentRunResult,
    merge.RunGate(), budget_ms=15_000, on_failure="refuse")
LLM_INPUT = _observed(
    "llm_input", "An attempt at an answer begins.",
    e.LlmInputEvent, TurnContext)
TRANSFORM_LLM_INPUT = Hook(
    "transform_llm_input", "modify", "Rewrite the messages of one model call.",
    e.TransformLlmInputEvent, TurnContext, e.TransformLlmInputResult, Merge(messages=CHAINED))
MODEL_CALL_STARTED = _observed(
    "model_call_started", "A request to the provider begins. It carries no content.",
    e.ModelCallStartedEvent, TurnContext)
MODEL_CALL_ENDED = _observed(
    "model_call_ended", "A request to the provider ended. It carries no content.",
    e.ModelCallEndedEvent, TurnContext)
TRANSFORM_LLM_OUTPUT = Hook(
    "transform_llm_output", "modify", "Rewrite the text that the model gave.",
    e.TransformLlmOutputEvent, TurnContext, e.TransformLlmOutputResult, Merge(assistant_texts=CHAINED),
    own_options=("previews",))
BEFORE_AGENT_FINALIZE = Hook(
    "before_agent_finalize", "modify", "Accept the final answer, or have the model revise it.",
    e.BeforeAgentFinalizeEvent, TurnContext, e.BeforeAgentFinalizeResult,
    merge.Finalize(), budget_ms=15_000, own_options=("previews",))
LLM_OUTPUT = _observed(
    "llm_output", "An attempt at an answer ended.",
    e.LlmOutputEvent, TurnContext)
AGENT_END = _observed(
    "agent_end", "A turn ended.",
    e.AgentEndEvent, TurnContext, budget_ms=30_000)

# Tools and transcript

BEFORE_TOOL_CALL = Hook(
    "before_tool_call", "gate", "Rewrite or block a tool call, or ask an owner about it.",
    e.BeforeToolCallEvent, ToolHookContext, e.BeforeToolCallResult,
    merge.ToolGate(params=CHAINED, block_reason=LAST, require_approval=FIRST, stop="block"),
    budget_ms=15_000, on_failure="refuse", own_options=("matcher",))
RESOLVE_EXEC_ENV = Hook(
    "resolve_exec_env", "modify", "Add environment variables to a command of the `exec` tool.",
    e.ResolveExecEnvEvent, ToolHookContext, dict[str, str],
    merge.Environment(), budget_ms=15_000)
AFTER_TOOL_CALL = _observed(
    "after_tool_call", "A tool call ended.",
    e.AfterToolCallEvent, ToolHookContext, own_options=("matcher",))
TOOL_RESULT_PERSIST = Hook(
    "tool_result_persist", "sync", "Rewrite a tool's result before it is stored.",
    e.ToolResultPersistEvent, TurnContext, e.ToolResultPersistResult,
    Merge(message=CHAINED), on_failure="withhold", own_options=("fail_closed",))
BEFORE_MESSAGE_WRITE = Hook(
    "before_message_write", "sync", "Rewrite or skip any transcript entry before it is stored.",
    e.BeforeMessageWriteEvent, TurnContext, e.BeforeMessageWriteResult,
    merge.WriteGate(message=CHAINED, stop="block"), on_failure="withhold", own_options=("fail_closed",))
STORAGE_AFTER_APPEND = _observed(
    "storage.afterAppend", "A transcript entry was stored.",
    e.StorageAfterAppendEvent, TurnContext)

# Context. Each turn fires collect and project. Over the budget, prune and the compaction hooks follow in order.
# Each request then passes `before_context_send` and `transform_llm_input`.

CONTEXT_COLLECT = Hook(
    "context.collect", "modify", "Contribute text to this turn's prompt.",
    e.ContextCollectEvent, TurnContext, e.ContextCollectResult,
    merge.Contributions(), budget_ms=5_000)
CONTEXT_PROJECT = Hook(
    "context.project", "modify", "Choose the history that the model is shown.",
    e.ContextProjectEvent, TurnContext, e.ContextProjectResult,
    merge.Contributions(messages=CHAINED, projection=FIRST), budget_ms=5_000)
CONTEXT_PRUNE = Hook(
    "context.prune", "modify", "Shrink a history that is over its token budget.",
    e.ContextPruneEvent, TurnContext, e.ContextPruneResult,
    merge.Contributions(messages=CHAINED, dropped=ADD, compaction_handled=ANY), budget_ms=5_000)
COMPACTION_PLAN = Hook(
    "compaction.plan", "modify", "Say how history is to be compacted.",
    e.CompactionPlanEvent, TurnContext, e.CompactionPlanResult,
    merge.Contributions(messages=CHAINED, plan=FIRST), budget_ms=5_000)
BEFORE_COMPACTION = _observed(
    "before_compaction", "History is about to be compacted.",
    e.BeforeCompactionEvent, TurnContext, budget_ms=30_000)
AFTER_COMPACTION = _observed(
    "after_compaction", "History was compacted.",
    e.AfterCompactionEvent, TurnContext, budget_ms=30_000)
BEFORE_CONTEXT_SEND = Hook(
    "before_context_send", "modify", "Rewrite the history once it fits the model's window.",
    e.BeforeContextSendEvent, TurnContext, e.BeforeContextSendResult, Merge(messages=CHAINED))

# Sessions and subagents

SESSION_START = _observed(
    "session_start", "A session began.",
    e.SessionStartEvent, TurnContext)
SESSION_END = _observed(
    "session_end", "A session ended. At shutdown, all handlers share 2 s.",
    e.SessionEndEvent, TurnContext)
BEFORE_RESET = _observed(
    "before_reset", "A session is about to be reset, as by `/new`. The reset waits up to 2 s.",
    e.BeforeResetEvent, TurnContext)
# Each subagent hook's context names the requester's session. The turn that hears a result runs there, even if
# `subagent_delivery_target` sends the announcement elsewhere. `subagent_ended` fires once, however it ended.
SUBAGENT_SPAWNING = Hook(
    "subagent_spawning", "gate", "Allow or refuse a subagent.",
    e.SubagentSpawningEvent, TurnContext, e.SubagentSpawningResult,
    merge.SpawnGate(thread_binding_ready=ANY), own_options=("fail_closed",))
SUBAGENT_SPAWNED = _observed(
    "subagent_spawned", "A subagent was created.",
    e.SubagentSpawnedEvent, TurnContext)
SUBAGENT_PROGRESS = _observed(
    "subagent_progress", "A subagent's run started or ended.",
    e.SubagentProgressEvent, TurnContext)
SUBAGENT_DELIVERY_TARGET = Hook(
    "subagent_delivery_target", "modify", "Choose where a subagent's result is announced.",
    e.SubagentDeliveryTargetEvent, TurnContext, e.SubagentDeliveryTargetResult, Merge(origin=FIRST))
SUBAGENT_ENDED = _observed(
    "subagent_ended", "A subagent is gone.",
    e.SubagentEndedEvent, TurnContext)
TASK_OUTCOME = _observed(
    "task_outcome", "Background work came to an end.",
    e.TaskOutcomeEvent, TurnContext)

# The host and its schedules

GATEWAY_START = _observed(
    "gateway_start", "The host has started, or a reload has loaded this version of the plugin.",
    e.GatewayStartEvent, GatewayContext)
GATEWAY_STOP = _observed(
    "gateway_stop", "The host is stopping, or a reload has replaced this version of the plugin.",
    e.GatewayStopEvent, GatewayContext, budget_ms=5_000)
CRON_RECONCILED = _observed(
    "cron_reconciled", "The scheduler has loaded its jobs, even if it is off.",
    e.CronReconciledEvent, GatewayContext)
CRON_CHANGED = _observed(
    "cron_changed", "A scheduled job changed or ran. These events can come out of order.",
    e.CronChangedEvent, GatewayContext)
AGENT_IDLE = _observed(
    "agent_idle", "The agent has had nothing to do for a while.",
    e.AgentIdleEvent, HookContext)

# Skills and installing

BEFORE_INSTALL = Hook(
    "before_install", "gate", "Inspect a staged skill or plugin before it goes live.",
    e.BeforeInstallEvent, HookContext, e.BeforeInstallResult,
    Merge(findings=ADD, block_reason=LAST, stop="block"), budget_ms=15_000, on_failure="refuse")
SKILL_PROPOSAL_EVALUATE = Hook(
    "skill_proposal_evaluate", "evaluate", "Judge a proposed skill.",
    e.SkillProposalEvaluateEvent, HookContext, e.SkillProposalEvaluateResult,
    budget_ms=120_000, own_options=("fail_closed",))
SKILL_PROPOSAL_CHANGED = _observed(
    "skill_proposal_changed", "A skill proposal changed.",
    e.SkillProposalChangedEvent, HookContext, budget_ms=30_000)
SKILL_CHANGED = _observed(
    "skill_changed", "A live skill was created, updated or removed.",
    e.SkillChangedEvent, HookContext, budget_ms=30_000)

# fmt: on

HOOKS: dict[str, Hook[Any, Any, Any]] = {
    hook.name: hook for hook in list(globals().values()) if type(hook) is Hook
}
