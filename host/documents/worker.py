"""The parsing process: it reads one `Job` from standard input, and writes a `Document` or why there is none."""

import contextlib
import os
import sys

import msgspec

from .document import DAMAGED, TOO_COMPLEX, Cause, Document, Job, ParseError
from .formats import parse


def _limit(job: Job) -> None:
    if sys.platform == "win32":
        return
    import resource

    os.nice(5)
    limits = {
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_CPU: job.cpu_seconds,
        resource.RLIMIT_AS: job.memory_bytes,
    }
    for kind, value in limits.items():
        with contextlib.suppress(ValueError):  # a lower limit stands, or macOS has no such limit
            resource.setrlimit(kind, (value, resource.getrlimit(kind)[1]))


def _answer(job: Job) -> Document | tuple[Cause]:
    """The cause is in a tuple, so that its type shows on the wire."""
    try:
        return parse(job)
    except ParseError as error:
        return (error.cause,)
    except (MemoryError, RecursionError):
        return (TOO_COMPLEX,)
    except ImportError:
        raise
    except BaseException:  # each library has errors of its own, and a panic in Rust is no `Exception`
        return (DAMAGED,)


if __name__ == "__main__":
    request = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=Job)
    _limit(request)
    sys.stdout.buffer.write(msgspec.msgpack.encode(_answer(request)))
