"""The one retry policy for models and transcription: a few quick tries, and then the service counts as down."""

import contextlib
import time
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

import tenacity

from ...hooks.models import ModelError
from ..models.health import HANG_SECONDS, TROUBLES, Health, Setbacks
from .request import ModelAway

T = TypeVar("T")

LONGEST_WAIT_SECONDS = 2
"""A longer `Retry-After` is waited out in the store, with no turn slot."""

_backoff = tenacity.wait_random_exponential(multiplier=0.5, max=8)


class Asker(Protocol):
    """Whoever waits for the answer, such as a turn's control."""

    @property
    def setbacks(self) -> Setbacks: ...

    def excuse(self, seconds: float) -> None: ...

    def waiting_for_model(self) -> contextlib.AbstractAsyncContextManager[None]: ...


def _wait(state: tenacity.RetryCallState) -> float:
    return getattr(state.outcome and state.outcome.exception(), "retry_after", None) or _backoff(state)


async def with_retries(
    asker: Asker,
    health: Health,
    retries: int,
    call: Callable[[], Awaitable[T]],
    answers_others: Callable[[], Awaitable[bool]] | None = None,
) -> T:
    """Raises `ModelAway` for a failure that will pass, and `ModelError` for one that lies with the request.

    A lasting HTTP 500 lies with the request if the server meanwhile `answers_others`.
    """
    if not health.takes_calls:
        raise ModelAway([health])
    try:
        with health.call(asker.setbacks):
            async with asker.waiting_for_model():
                try:
                    return await _try(asker, health, retries, call)
                except ModelError as error:
                    if (
                        (error.kind, error.status) == ("unavailable", 500)
                        and answers_others
                        and await answers_others()
                    ):
                        raise ModelError("rejected", str(error), status=500) from None
                    raise
    except ModelError as error:
        if error.kind in TROUBLES:
            raise ModelAway([health]) from None
        raise


async def _try(asker: Asker, health: Health, retries: int, call: Callable[[], Awaitable[T]]) -> T:
    def is_worth_retrying(error: BaseException) -> bool:
        if not isinstance(error, ModelError) or error.kind not in TROUBLES:
            return False
        seconds = time.monotonic() - began
        asker.excuse(seconds)
        if error.kind == "unavailable" and seconds > HANG_SECONDS:
            return False  # each further try would keep the fallback waiting as long again
        return error.retryable and not health.failure and (error.retry_after or 0) <= LONGEST_WAIT_SECONDS

    began = time.monotonic()
    try:
        return await call()  # most calls work, and setting tenacity up costs a thirtieth of a turn
    except ModelError as error:
        first_failure = error
    async for attempt in tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(is_worth_retrying),
        wait=_wait,
        stop=tenacity.stop_after_attempt(retries + 1),
        before_sleep=lambda state: asker.excuse(state.upcoming_sleep),
        reraise=True,
    ):
        with attempt:
            if attempt.retry_state.attempt_number == 1:
                raise first_failure
            began = time.monotonic()
            return await call()
    raise AssertionError("tenacity returns or raises")
