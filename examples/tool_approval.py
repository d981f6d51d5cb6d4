"""Makes chosen tools wait for an owner, who sees the exact arguments. No answer means no."""

import json

from replylane.hooks import ApprovalRequest, BeforeToolCallEvent, BeforeToolCallResult, PluginApi, Settings


class Config(Settings):
    tools: tuple[str, ...] = ("exec", "apply_patch")


def register(api: PluginApi) -> None:
    # Last in line, so that the owner judges what other plugins have made of the arguments.
    @api.on("before_tool_call", matcher=api.config(Config).tools, priority=-100)
    async def ask(event: BeforeToolCallEvent) -> BeforeToolCallResult:
        request = ApprovalRequest(
            title=f"Run {event.tool_name}?",
            description=json.dumps(event.params),
            allowed_decisions=("allow-once", "deny"),
        )
        return BeforeToolCallResult(require_approval=request)
