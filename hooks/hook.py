"""What the declaration of a hook holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar, get_origin

from .events import HookContext
from .merge import MalformedResult, Merge
from .messages import Record

Event = TypeVar("Event", bound=Record)
Context = TypeVar("Context", bound=HookContext)
Result = TypeVar("Result")

Kind = Literal["modify", "gate", "claim", "observe", "sync", "evaluate"]


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Hook(Generic[Event, Context, Result]):
    name: str
    kind: Kind
    description: str
    event: type[Event]
    context: type[Context]
    result: type[Result]
    merge: Merge = field(default_factory=Merge)
    budget_ms: int | None = None
    on_failure: Literal["skip", "withhold", "refuse"] = "skip"
    """`withhold` refuses too, but an author or an operator can opt out of it."""
    own_options: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<Hook {self.name}>"

    @property
    def options(self) -> tuple[str, ...]:
        """What `api.on` takes for this hook."""
        budget = () if self.kind == "sync" else ("timeout_ms", "cancel_on_timeout")
        return ("priority", "registration_id", *budget, *self.own_options)

    def read(self, raw: Any) -> Result | None:
        """Check what a handler returned. Raises `MalformedResult`."""
        if raw is None or self.kind == "observe":
            return None
        expected: Any = get_origin(self.result) or self.result
        given = type(raw).__name__
        if not isinstance(raw, dict | expected) and not isinstance(raw, Mapping):
            raise MalformedResult(f"expected a dict, {expected.__name__} or None, got {given}")
        try:
            return self.merge.read(raw, self.result)
        except (TypeError, ValueError) as error:
            raise MalformedResult(str(error), means_to_stop=self.merge.means_to_stop(raw)) from None
