"""Starts a Python program as a fork of a process that has done its imports, which are most of its time.

The fork is a real process and a child of the test, so signals, pipes and exit codes work as ever. It needs Linux.
`TEST_FRESH_PROCESSES=1` turns it off, as does the `fresh_processes` fixture.
"""

import atexit
import ctypes
import gc
import importlib
import itertools
import json
import os
import runpy
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

TESTS = Path(__file__).parent
PRELOADS = {
    "replylane.host": (
        "replylane.host.cli",
        "replylane.host.app.host",
        "replylane.host.app.reload",
        "replylane.host.admin.operator",
        "replylane.host.store.postgres",
        "replylane.channels.telegram.adapter",
        "uvloop",
    ),
    "replylane.host.documents.worker": ("replylane.host.documents.formats", "PIL.Image"),
    str(TESTS / "outside_agents/example_agent.py"): ("acp",),
    str(TESTS / "tools/mcp_example.py"): ("mcp.server.sse", "mcp.server.stdio", "uvicorn"),
}
"""By module or script."""
READ_AT_START = ("PYTHON", "SSL_", "LC_", "LANG", "COLUMNS", "TERMINAL_WIDTH", "COVERAGE")
PR_SET_CHILD_SUBREAPER = 36

_servers = {}
_lock = threading.Lock()
_python = sys.executable
_first_environment = dict(os.environ)


def install():
    if sys.platform == "linux":
        fork_exec = subprocess._fork_exec
        subprocess._fork_exec = lambda *given: _fork(*given) or fork_exec(*given)


def _fork(command, _programs, _closes, kept, cwd, variables, stdin, _1, _2, stdout, _3, stderr, *more):
    """Takes the arguments of `subprocess._fork_exec`. Gives the process's id, or None if it must start afresh."""
    if os.environ.get("TEST_FRESH_PROCESSES"):
        return None
    program, *words = map(os.fsdecode, command)
    module, *words = [*itertools.dropwhile(("-P", "-m").__contains__, words)] or [None]
    if program != _python or module not in PRELOADS or len(kept) > 1:
        return None
    environment = (
        dict(os.environ) if variables is None else dict(os.fsdecode(each).split("=", 1) for each in variables)
    )
    for name, value in environment.items():
        if name.startswith(READ_AT_START) and name != "PYTHONPATH" and value != _first_environment.get(name):
            return None
    if any(path not in sys.path for path in environment.get("PYTHONPATH", "").split(os.pathsep) if path):
        return None
    order = {
        "words": words,
        "cwd": os.fsdecode(cwd or os.getcwd()),  # noqa: PTH109
        "environment": environment,
        "leads_session": more[3],
    }
    streams = [number if given == -1 else given for number, given in enumerate((stdin, stdout, stderr))]
    server = _servers.get(module) or _servers.setdefault(module, _start_server(module))
    prctl = ctypes.CDLL(None).prctl
    with _lock:
        prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # so the fork, once its parent has gone, is our child
        try:
            socket.send_fds(server, [json.dumps(order).encode()], streams)
            return int(server.recv(32))
        finally:
            prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def _start_server(module):
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        process = subprocess.Popen(
            [_python, "-P", __file__, str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            env=_first_environment | {"MALLOC_ARENA_MAX": "1"},
            stdin=subprocess.DEVNULL,
        )
    ours.send(module.encode())
    atexit.register(process.wait)
    atexit.register(ours.close)
    return ours


def _serve(connection):
    """Returns only in a fork, with its order and its standard streams."""
    while True:
        order, streams, *_ = socket.recv_fds(connection, 2**20, 3)
        if not order:
            os._exit(0)
        reading, writing = os.pipe()
        if (parent := os.fork()) == 0:
            if fork := os.fork():
                os.write(writing, b"%d" % fork)
                os._exit(0)
            os.close(reading), os.close(writing), connection.close()
            return json.loads(order), streams
        os.waitpid(parent, 0)
        connection.send(os.read(reading, 32))
        for descriptor in (reading, writing, *streams):
            os.close(descriptor)


def _become(order, streams):
    if order["leads_session"]:
        os.setsid()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    for number, (name, errors) in enumerate(
        (("stdin", "surrogateescape"), ("stdout", "surrogateescape"), ("stderr", "backslashreplace"))
    ):
        by_line = 1 if name == "stderr" else -1
        stream = open(number, "w" if number else "r", by_line, "utf-8", errors, closefd=False)  # noqa: SIM115
        setattr(sys, name, stream), setattr(sys, f"__{name}__", stream)
    os.chdir(order["cwd"])
    os.environ.clear()
    os.environ.update(order["environment"])
    time.tzset()
    sys.argv[1:] = order["words"]


if __name__ == "__main__":
    orders = socket.socket(fileno=int(sys.argv[1]))
    main = orders.recv(4096).decode()
    gc.disable()
    for each in PRELOADS[main]:
        importlib.import_module(each)
    gc.freeze()
    gc.enable()
    _become(*_serve(orders))
    if main.endswith(".py"):
        runpy.run_path(main, run_name="__main__")
    else:
        runpy.run_module(main, run_name="__main__", alter_sys=True)
