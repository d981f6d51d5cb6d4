"""Gets a model's answer as a pydantic type. It asks in words, so it works with every provider."""

import json
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from ...hooks.models import ChatMessage, Completion, ModelError

Shape = TypeVar("Shape", bound=BaseModel)
Ask = Callable[[str, Sequence[ChatMessage]], Awaitable[Completion]]

TRIES = 2
ANSWER_IN_JSON = "Answer with JSON that fits this JSON Schema, and nothing else:"


async def extract(shape: type[Shape], ask: Ask, system: str, messages: Sequence[ChatMessage]) -> Shape:
    if not hasattr(shape, "model_json_schema"):
        raise TypeError(f"extract takes a pydantic model, not {shape!r}. For a list, use a RootModel")
    schema = shape.model_json_schema()
    opening, closing = "[]" if schema.get("type") == "array" else "{}"
    rules = f"{system}\n\n{ANSWER_IN_JSON}\n{json.dumps(schema)}".lstrip()
    for _ in range(TRIES):
        text = (await ask(rules, messages)).text
        try:
            return shape.model_validate_json(text[text.find(opening) : text.rfind(closing) + 1])
        except ValidationError as error:
            problems = error.json(include_url=False, include_input=False, include_context=False)
            correction = ChatMessage("user", f"That does not fit the schema. Answer again.\n{problems}")
            messages = [*messages, ChatMessage("assistant", text or "{}"), correction]
    raise ModelError("rejected", f"the model gave no valid {shape.__name__} in {TRIES} tries")
