"""What hooks are told about the message that they run for."""

import hashlib
from typing import Any, Literal

from ...hooks import events
from ...hooks.events.contexts import identity_fields
from .request import TurnRequest


def runtime_identity(request: TurnRequest, session_id: str | None = None) -> events.RuntimeIdentity:
    sender = request.message.sender
    return events.RuntimeIdentity(
        agent_id=request.agent_id,
        agent_name=request.agent.name,
        session_key=request.session_key,
        session_id=session_id,
        conversation_id=request.message.conversation.key,
        sender_id=sender.id,
        sender_name=sender.name,
        sender_username=sender.username,
        hashed_user_id=hashlib.sha256(request.identity.encode()).hexdigest()[:16],
        canonical_identity=request.identity,
        identity_source=_identity_source(request),
        sender_is_owner=request.is_owner,
        is_staff=request.is_staff,
    )


def context_fields(
    request: TurnRequest, session_id: str | None = None, sequence: int | None = None
) -> dict[str, Any]:
    """The fields that every kind of context has."""
    message = request.message
    return {
        **identity_fields(runtime_identity(request, session_id)),
        "conversation": message.conversation,
        "run_id": request.run_id,
        "turn": events.TurnInfo(request.run_id, sequence, sequence),
        "channel_context": events.ChannelContext(
            message.sender.id, message.conversation.chat_id, message.channel_data
        ),
    }


def message_fields(request: TurnRequest, session_id: str | None) -> dict[str, Any]:
    message, chat = request.message, request.message.conversation
    return context_fields(request, session_id) | {
        "channel_id": chat.channel,
        "account_id": chat.account_id,
        "conversation_id": chat.key,
        "message_id": message.message_id,
    }


def turn_context(
    request: TurnRequest, session_id: str | None, sequence: int | None = None, model_id: str | None = None
) -> events.TurnContext:
    chat = request.message.conversation
    return events.TurnContext(
        **context_fields(request, session_id, sequence),
        job_id=request.background.id if request.background and request.trigger in ("cron", "event") else None,
        trigger=request.trigger,
        workspace_dir=str(request.workspace),
        channel=chat.channel,
        account_id=chat.account_id,
        chat_id=chat.chat_id,
        model_id=model_id,
    )


def _identity_source(request: TurnRequest) -> Literal["sender", "parent_session", "job"]:
    if request.background is None:
        return "sender"
    return "parent_session" if request.trigger == "user" else "job"
