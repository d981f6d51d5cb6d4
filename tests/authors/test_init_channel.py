"""Setting up a channel that is a plugin's, or an extra."""

import ast
import subprocess
import sys
import tomllib
from pathlib import Path

from replylane import channels, hooks

PLUGIN = """
from pydantic import SecretStr
from replylane.channels import BaseChannel
from replylane.hooks import Settings

class Keys(Settings):
    url: str
    api_secret: SecretStr
    rooms: tuple[str, ...] = ()

class Acme(BaseChannel):
    name = "acme"
    settings_model = Keys
    async def receive(self, inbox, shard): ...
    async def send(self, to, chunk, key): ...

def register(api):
    api.channel(Acme)
"""
CONFIG = '[model]\nprovider = "echo"\n[plugins]\npaths = ["acme.py"]\n'


def test_init_adds_a_plugins_channel_once_it_has_the_required_keys(tmp_path):
    def init(*words):
        command = [sys.executable, "-m", "replylane.host", "init", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, stdin=subprocess.DEVNULL)

    (tmp_path / "acme.py").write_text(PLUGIN)
    file = tmp_path / "replylane.toml"
    file.write_text(CONFIG)
    assert "acme" in init("--channel=acne").stderr
    assert "--set url=VALUE" in init("--channel=acme").stderr
    assert file.read_text() == CONFIG
    done = init("--channel=acme", "--owner=U-7", "--set=url=x", "--set=apiSecret=hush", "--set=rooms=a,b")
    assert done.returncode == 0, done.stderr
    keys = {"owners": ["U-7"], "url": "x", "api_secret": "${ACME_API_SECRET}", "rooms": ["a", "b"]}
    assert tomllib.loads(file.read_text())["channels"]["acme"] == keys
    assert "ACME_API_SECRET=hush" in (tmp_path / ".env").read_text()


def test_matrix_imports_only_the_public_api():
    public = {(2, None): channels.__all__, (3, "hooks"): hooks.__all__, (3, "hooks.language"): ["_"]}
    imports = [
        (node.level, node.module, name.name)
        for file in (Path(channels.__file__).parent / "matrix").glob("*.py")
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.ImportFrom)
        and (node.level > 1 or (node.module or "").startswith("replylane"))
        for name in node.names
    ]
    assert imports and [each for each in imports if each[2] not in public.get(each[:2], ())] == []
