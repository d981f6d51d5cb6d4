"""Shows stamps to a plugin's model, whose provider need not know of them."""

from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from ...hooks.models import ChatMessage, ModelProvider, ModelReply, ModelRequest


class StampingProvider:
    def __init__(self, provider: ModelProvider) -> None:
        self._provider = provider

    async def complete(self, request: ModelRequest, on_text: Callable[[str], object]) -> ModelReply:
        messages = tuple(_with_stamps_apart(request.messages))
        return await self._provider.complete(replace(request, messages=messages), on_text)


def _with_stamps_apart(messages: Iterable[ChatMessage]) -> Iterator[ChatMessage]:
    """Each is a message of its own, since a provider may take the last one for the person's words."""
    for message in messages:
        if message.stamp:
            yield ChatMessage("user", message.stamp)
        yield replace(message, stamp=None)
