"""A stand-in for trying the host before a model is configured."""

from collections.abc import Callable

from ...hooks.models import ChatMessage, ModelReply, ModelRequest

LABEL = "(echo, not a real model)"


class EchoProvider:
    async def complete(self, request: ModelRequest, on_text: Callable[[str], object]) -> ModelReply:
        said = next((message.content for message in reversed(request.messages) if message.role == "user"), "")
        text = f"{LABEL} You said: {said}"
        on_text(text)
        return ModelReply(ChatMessage("assistant", text))
