"""What hooks are told about the message that they run for."""

import hashlib
from typing import TYPE_CHECKING, Any, Literal

from ...hooks import events

if TYPE_CHECKING:
    from .exchange import Exchange


def runtime_identity(exchange: "Exchange", session_id: str | None = None) -> events.RuntimeIdentity:
    sender = exchange.message.sender
    return events.RuntimeIdentity(
        agent_id=exchange.agent_id,
        session_key=exchange.session_key,
        session_id=session_id,
        conversation_id=exchange.message.conversation.key,
        sender_id=sender.id,
        sender_name=sender.name,
        sender_username=sender.username,
        hashed_user_id=hashlib.sha256(exchange.identity.encode()).hexdigest()[:16],
        canonical_identity=exchange.identity,
        identity_source=_identity_source(exchange),
        sender_is_owner=exchange.job.is_owner,
    )


def context_fields(
    exchange: "Exchange", session_id: str | None = None, sequence: int | None = None
) -> dict[str, Any]:
    """The fields that every kind of context has."""
    message = exchange.message
    return {
        "conversation": message.conversation,
        "session_key": exchange.session_key,
        "run_id": exchange.run_id,
        "runtime_identity": runtime_identity(exchange, session_id),
        "turn": events.TurnInfo(exchange.run_id, sequence, sequence),
        "channel_context": events.ChannelContext(
            message.sender.id, message.conversation.chat_id, message.channel_data
        ),
    }


def message_fields(exchange: "Exchange") -> dict[str, Any]:
    message, chat = exchange.message, exchange.message.conversation
    return context_fields(exchange) | {
        "channel_id": chat.channel,
        "account_id": chat.account_id,
        "conversation_id": chat.key,
        "message_id": message.message_id,
        "sender_id": message.sender.id,
    }


def turn_context(
    exchange: "Exchange", session_id: str | None, sequence: int | None = None
) -> events.TurnContext:
    chat, errand = exchange.message.conversation, exchange.job.errand
    return events.TurnContext(
        **context_fields(exchange, session_id, sequence),
        agent_id=exchange.agent_id,
        session_id=session_id,
        job_id=errand.id if errand and errand.kind == "cron" else None,
        trigger=errand.trigger if errand else "user",
        workspace_dir=str(exchange.host.config.workspace),
        channel=chat.channel,
        account_id=chat.account_id,
        chat_id=chat.chat_id,
        sender_id=exchange.message.sender.id,
        model_id=exchange.model and exchange.model.name,
    )


def _identity_source(exchange: "Exchange") -> Literal["sender", "parent_session", "job"]:
    if (errand := exchange.job.errand) is None:
        return "sender"
    return "parent_session" if errand.trigger == "user" else "job"
