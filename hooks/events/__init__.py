"""The events, contexts and results of every hook."""

# ruff: noqa: F403, F405

from .context import *
from .contexts import *
from .lifecycle import *
from .messages import *
from .skills import *
from .tools import *
from .turn import *

# Written out, since a type checker takes no other name as public.
# fmt: off
__all__ = [
    "AfterCompactionEvent", "AfterToolCallEvent", "AgentEndEvent", "AgentIdleEvent", "AgentTurnPrepareEvent",
    "AgentTurnPrepareResult", "ApprovalDecision", "ApprovalRequest", "ApprovalResolution", "AttachmentInfo",
    "BeforeAgentFinalizeEvent", "BeforeAgentFinalizeResult", "BeforeAgentReplyEvent",
    "BeforeAgentReplyResult", "BeforeAgentRunEvent", "BeforeAgentRunResult", "BeforeAgentStartEvent",
    "BeforeAgentStartResult", "BeforeCompactionEvent", "BeforeContextSendEvent", "BeforeContextSendResult",
    "BeforeDispatchEvent", "BeforeDispatchResult", "BeforeInstallEvent", "BeforeInstallResult",
    "BeforeMessageWriteEvent", "BeforeMessageWriteResult", "BeforeModelResolveEvent",
    "BeforeModelResolveResult", "BeforePromptBuildEvent", "BeforePromptBuildResult", "BeforeResetEvent",
    "BeforeToolCallEvent", "BeforeToolCallResult", "ChannelContext", "ChannelPairingRequestedEvent",
    "CompactionPlan", "CompactionPlanEvent", "CompactionPlanResult", "ContextCollectEvent",
    "ContextCollectResult", "ContextProjectEvent", "ContextProjectResult", "ContextPruneEvent",
    "ContextPruneResult", "ContextResult", "ContextStorage", "Contribution", "ConversationContext",
    "CronChangedEvent", "CronJob", "CronReconciledEvent", "DispatchKind", "Envelope", "Evaluation",
    "GatewayContext", "GatewayStartEvent", "GatewayStopEvent", "HeartbeatPromptContributionEvent",
    "HeartbeatPromptContributionResult", "HookContext", "HookInvocation", "InboundClaimEvent",
    "InboundClaimResult", "InboundEvent", "Injection", "InstallRequest", "LlmInputEvent", "LlmOutputEvent",
    "MessageContext", "MessageReceivedEvent", "MessageSendingEvent", "MessageSendingResult",
    "MessageSentEvent", "ModelCallEndedEvent", "ModelCallStartedEvent", "NoLongerActive", "Origin",
    "Placement", "PluginBinding", "PluginInfo", "Projection", "ProposalAction", "ReplyDispatchContext",
    "ReplyDispatchEvent", "ReplyDispatchResult", "ReplyPayloadSendingEvent", "ReplyPayloadSendingResult",
    "ResolveExecEnvEvent", "Retry", "RuntimeIdentity", "ScanFinding", "SessionEndEvent", "SessionEndReason",
    "SessionStartEvent", "SkillBundle", "SkillChangedEvent", "SkillFile", "SkillInfo", "SkillProposal",
    "SkillProposalChangedEvent", "SkillProposalEvaluateEvent", "SkillProposalEvaluateResult", "SkillVersion",
    "SpawnMode", "StorageAfterAppendEvent", "SubagentDeliveryTargetEvent", "SubagentDeliveryTargetResult",
    "SubagentEndedEvent", "SubagentProgressEvent", "SubagentSpawnedEvent", "SubagentSpawningEvent",
    "SubagentSpawningResult", "TaskOutcomeEvent", "ToolAuthority", "ToolHookContext",
    "ToolResultPersistEvent", "ToolResultPersistResult", "TransformLlmInputEvent", "TransformLlmInputResult",
    "TransformLlmOutputEvent", "TransformLlmOutputResult", "Trigger", "TurnContext", "TurnInfo",
]
# fmt: on
