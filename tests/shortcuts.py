"""Work that every test's host would do again, with the same result."""

import functools
import importlib.metadata
import sys
from pathlib import Path

import fork_server

from replylane.host.plugins import discovery
from replylane.host.testing import harness
from replylane.host.tools.function import FunctionTool


@functools.cache
def _entry_points(group, _folders):
    return importlib.metadata.entry_points(group=group)


def entry_points(group):
    """Installing a package changes its folder's time."""
    folders = tuple((path, path.stat().st_mtime_ns) for path in map(Path, sys.path) if path.is_dir())
    return _entry_points(group, folders)


def _shared_by_built_in_tools(name):
    build, built = getattr(FunctionTool, name).func, {}

    def get(tool):
        function = tool._function
        if not getattr(function, "__module__", "").startswith("replylane.") or hasattr(
            function, "__signature__"
        ):
            return build(tool)
        key = (function.__code__, tool.name, tool._description, repr(function.__annotations__))
        return built.get(key) or built.setdefault(key, build(tool))

    shared = functools.cached_property(get)
    shared.__set_name__(FunctionTool, name)
    setattr(FunctionTool, name, shared)


def install():
    fork_server.install()
    discovery.entry_points = harness.entry_points = entry_points
    _shared_by_built_in_tools("_arguments")
    _shared_by_built_in_tools("_schema")
