"""Takes apart again what the host joins into one user message: the group's talk, the stamp and the words."""

from msgspec.structs import replace

from ...hooks.models import ChatMessage
from ..agent.group_talk import TALK
from ..agent.stamp import STAMP
from .model_script import SeenRequest


def as_written(request: SeenRequest) -> SeenRequest:
    messages: list[ChatMessage] = []
    stamps: list[str] = []
    for message in request.messages:
        if message.role == "user":
            stamps += (found.strip() for found in STAMP.findall(message.content))
            messages += (ChatMessage("user", talk.strip()) for talk in TALK.findall(message.content))
            message = replace(message, content=STAMP.sub("", TALK.sub("", message.content)))
        messages.append(message)
    return replace(request, messages=messages, stamps=tuple(stamps))
