"""Everything that a plugin imports. Each hook's event, context and result type is here too."""

from msgspec.structs import replace

from . import events
from .api import Invocation, PluginApi, PluginState, ReactionEvent
from .attachments import StoredAttachment
from .channel import Finding
from .dispatch import Dispatcher, PayloadLike, Receipt, ReplyInfo, Stage, StageSpec
from .events import *  # noqa: F403
from .http import HttpError, HttpRequest, HttpResponse
from .messages import (
    Attachment,
    Button,
    Conversation,
    InboundMessage,
    Presentation,
    Quote,
    Reaction,
    ReplyPayload,
    Sender,
)
from .models import (
    CapReached,
    ChatMessage,
    Completion,
    Image,
    ModelError,
    ModelProvider,
    ModelReply,
    ModelRequest,
    ToolCall,
    Usage,
)
from .pairing import Invite, Member, PairingError, PairingRequest, Person, could_be_id, deciders
from .proxies import Proxies, ProxySettings
from .sent import Sending, SendOutcome, SentMessage
from .settings import Settings
from .skills import ProposalError, ProposalEvents, ProposalReview, SkillsApi
from .tools import ToolContext, ToolError

__all__ = [
    "Attachment",
    "Button",
    "CapReached",
    "ChatMessage",
    "Completion",
    "Conversation",
    "Dispatcher",
    "Finding",
    "HttpError",
    "HttpRequest",
    "HttpResponse",
    "Image",
    "InboundMessage",
    "Invite",
    "Invocation",
    "Member",
    "ModelError",
    "ModelProvider",
    "ModelReply",
    "ModelRequest",
    "PairingError",
    "PairingRequest",
    "PayloadLike",
    "Person",
    "PluginApi",
    "PluginState",
    "Presentation",
    "ProposalError",
    "ProposalEvents",
    "ProposalReview",
    "Proxies",
    "ProxySettings",
    "Quote",
    "Reaction",
    "ReactionEvent",
    "Receipt",
    "ReplyInfo",
    "ReplyPayload",
    "SendOutcome",
    "Sender",
    "Sending",
    "SentMessage",
    "Settings",
    "SkillsApi",
    "Stage",
    "StageSpec",
    "StoredAttachment",
    "ToolCall",
    "ToolContext",
    "ToolError",
    "Usage",
    "could_be_id",
    "deciders",
    "replace",
]
__all__ += events.__all__
