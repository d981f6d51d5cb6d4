"""The wait before another try, for retries whose count is kept with their work. The others use tenacity."""

import random


def backoff_seconds(failures: int, first: float, longest: float) -> float:
    """It doubles with each failure after the first. The jitter keeps a crowd from coming back in step."""
    return min(longest, first * 2 ** min(failures - 1, 30)) * random.uniform(0.7, 1)
