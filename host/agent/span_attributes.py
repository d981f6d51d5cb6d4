"""Model and tool calls in the terms of OpenTelemetry's GenAI conventions. No content is among them."""

from urllib.parse import urlsplit

from ...hooks.models import ModelReply
from ...hooks.tools import ToolContext
from ...hooks.tracing import Attributes
from ..config.models import ModelSettings

# The conventions name the API's dialect, and leave it to `server.address` to tell who serves it.
_PROVIDERS = {"openai-responses": "openai"}
_FINISH_REASONS = {"end": "stop", "length": "length", "refusal": "content_filter"}


def of_model_call(
    settings: ModelSettings, reply: ModelReply | None, session_id: str | None = None
) -> Attributes:
    server = urlsplit(settings.base_url or "")
    attributes: Attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDERS.get(settings.provider, settings.provider),
        "gen_ai.request.model": settings.name,
        "gen_ai.request.max_tokens": settings.max_output_tokens,
        "gen_ai.request.temperature": settings.temperature,
        "gen_ai.conversation.id": session_id,
        "server.address": server.hostname,
        "server.port": server.port or {"http": 80, "https": 443}.get(server.scheme),
    }
    if reply is None:
        return attributes
    reason = "tool_call" if reply.message.tool_calls else _FINISH_REASONS[reply.stop]
    attributes["gen_ai.response.finish_reasons"] = (reason,)
    if reply.time_to_first_byte_ms is not None:
        attributes["gen_ai.response.time_to_first_chunk"] = reply.time_to_first_byte_ms / 1000
    if (usage := reply.usage) and not usage.is_estimate:
        attributes |= {
            "gen_ai.usage.input_tokens": usage.input,
            "gen_ai.usage.output_tokens": usage.output,
            "gen_ai.usage.cache_read.input_tokens": usage.cache_read,
            "gen_ai.usage.cache_write.input_tokens": usage.cache_write,
            "replylane.cost_usd": usage.cost,
        }
    return attributes


def of_tool_call(name: str, ctx: ToolContext) -> Attributes:
    """`name` is empty for a tool that the model made up, since that is the model's text."""
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name or "unknown",
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": ctx.tool_call_id,
        "gen_ai.agent.name": ctx.agent_id,
        "gen_ai.conversation.id": ctx.session_id,
    }
