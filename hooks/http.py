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
            return json.loads(self.body)
        except (ValueError, RecursionError):
            raise HttpError(400, "The body is not JSON.") from None


class HttpResponse(Record, frozen=True):
    status: int = 200
    body: str | bytes = ""
    content_type: str = "text/plain"
    headers: Mapping[str, str] = {}


HttpAnswer = HttpResponse | str | dict[str, Any] | list[Any] | None
"""A dict or a list is sent as JSON, and `None` as 204."""
RouteHandler = Callable[[HttpRequest], HttpAnswer | Awaitable[HttpAnswer]]
