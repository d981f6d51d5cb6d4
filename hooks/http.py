"""What a plugin's HTTP route is given, and what it answers."""

import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal

from .messages import Record

Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]


class HttpError(Exception):
    """Answers the request with this status and text. It does not count as a failure of the route."""

    def __init__(self, status: int, text: str = "") -> None:
        super().__init__(text)
        self.status = status


class HttpRequest(Record, frozen=True):
    method: str
    params: Mapping[str, str]
    """What stood for each `{name}` in the route's path."""
    query: Mapping[str, str]
    headers: Mapping[str, str]
    """Names match in any case."""
    body: bytes

    def json(self) -> Any:
        """A body that is no JSON is answered with 400."""
        try:
            # JavaScript cuts emoji in half, and half of one could be neither stored nor sent.
            text = json.dumps(json.loads(self.body), ensure_ascii=False)
            return json.loads(text.encode(errors="replace"))
        except (ValueError, RecursionError):
            raise HttpError(400, "The body is not JSON.") from None


HttpBody = str | bytes | dict[str, Any] | list[Any]
"""A dict or a list is sent as JSON."""


class HttpResponse(Record, frozen=True):
    status: int = 200
    body: HttpBody = ""
    content_type: str | None = None
    """By default, it follows from the body's type."""
    headers: Mapping[str, str] = {}


HttpAnswer = HttpResponse | HttpBody | None
"""`None` is sent as 204."""
RouteHandler = Callable[[HttpRequest], HttpAnswer | Awaitable[HttpAnswer]]
