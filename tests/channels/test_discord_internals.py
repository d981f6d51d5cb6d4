"""What the adapter assumes about discord.py beyond its documented API."""

import ast
import inspect
from pathlib import Path

import pytest
from discord import utils
from discord.gateway import DiscordWebSocket

from replylane.channels.discord import internals

MODULES = {path.name: ast.parse(path.read_text()) for path in Path(internals.__file__).parent.glob("*.py")}
SET_ON_THE_SOCKET = {"_discord_parsers", "_max_heartbeat_timeout"}


def attributes(tree, context=ast.expr_context):
    return {n.attr for n in ast.walk(tree) if isinstance(n, ast.Attribute) and isinstance(n.ctx, context)}


@pytest.mark.parametrize("name", sorted(SET_ON_THE_SOCKET | {"token", "shard_id", "session_id", "sequence"}))
def test_discord_py_reads_what_is_set_on_its_socket(name):
    """Setting a name that it no longer reads would raise nothing."""
    assert name in attributes(ast.parse(inspect.getsource(DiscordWebSocket)), ast.Load)


def test_the_other_names_exist():
    assert utils._ActiveDecompressionContext.COMPRESSION_TYPE in ("zlib-stream", "zstd-stream")
    for name in ("poll_event", "resume", "send_as_json", "close", "IDENTIFY"):
        assert hasattr(DiscordWebSocket, name)
    assert internals.MultipartParameters._fields == ("payload", "multipart", "files")


def test_only_one_module_uses_them():
    def uses_internals(tree):
        imported = {node.module or "" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
        undocumented = {name for name in imported if name.startswith("discord.")} - {"discord.utils"}
        return undocumented or attributes(tree) & {*SET_ON_THE_SOCKET, "_ActiveDecompressionContext"}

    assert [name for name, tree in MODULES.items() if uses_internals(tree)] == ["internals.py"]
