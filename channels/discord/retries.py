"""Retries for Discord's gateway and catch-up. The host retries sends itself."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import tenacity

from ...hooks.channel import NotSent

T = TypeVar("T")
_Wait = Callable[[tenacity.RetryCallState], float]


def at_least_retry_after(backoff: _Wait) -> _Wait:
    """Waits longer than `backoff` where Discord has asked for that."""

    def wait(state: tenacity.RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        asked = error.retry_after if isinstance(error, NotSent) else None
        return max(backoff(state), asked or 0)

    return wait


async def keep_trying(
    call: Callable[[], Awaitable[T]],
    temporary: type[Exception] | tuple[type[Exception], ...],
    on_failure: Callable[[BaseException], None],
) -> T:
    """Giving up would lose messages, so only cancelling or another kind of error ends this."""

    def report(state: tenacity.RetryCallState) -> None:
        error = state.outcome.exception() if state.outcome else None
        if error:
            on_failure(error)

    async for attempt in tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception_type(temporary),
        wait=at_least_retry_after(tenacity.wait_exponential(0.1, max=30)),
        before_sleep=report,
    ):
        with attempt:
            return await call()
    raise AssertionError("tenacity returns or raises")
