"""Daemon threads for plugins' plain functions.

An executor will not do: a hung handler would hold one of its few workers, and keep the process from exiting.
"""

import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

IDLE_SECONDS = 30

_Job = tuple[Callable[[], None], Callable[[], None]]
_idle: list[SimpleQueue[_Job]] = []


def start(work: Callable[[], None], then: Callable[[], None]) -> None:
    """Run `work`, then `then`, on an idle thread or a new one. Neither may raise."""
    try:
        _idle.pop().put((work, then))
    except IndexError:
        jobs = SimpleQueue[_Job]()
        jobs.put((work, then))
        threading.Thread(target=_serve, args=(jobs,), name="replylane-plugin", daemon=True).start()


def _serve(jobs: SimpleQueue[_Job]) -> None:
    while True:
        try:
            work, then = jobs.get(timeout=IDLE_SECONDS)
        except Empty:
            try:
                return _idle.remove(jobs)
            except ValueError:  # taken just now, so a job is on its way
                continue
        work()
        _idle.append(jobs)  # before `then`, so that the call it leads to finds this thread
        then()
        del work, then
