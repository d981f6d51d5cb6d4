"""Property tests run quickly on fixed input, or for `FUZZ_SECONDS` each on fresh random input."""

import functools
import os
import time

import pytest
from hypothesis import HealthCheck, settings

SECONDS = float(os.environ.get("FUZZ_SECONDS") or 0)


def fuzzed(test):
    """Put this above `@given`, in place of `@settings`."""
    test = settings(
        max_examples=500 if SECONDS else 100,
        derandomize=not SECONDS,
        database=None,
        deadline=None,
        print_blob=True,
        suppress_health_check=list(HealthCheck),
    )(test)
    if not SECONDS:
        return test

    @functools.wraps(test)
    def until_time_is_up(*args, **kwargs):
        deadline = time.monotonic() + SECONDS
        while time.monotonic() < deadline:
            test(*args, **kwargs)

    return pytest.mark.timeout(SECONDS + 600)(until_time_is_up)
