import subprocess
import sys
from importlib.metadata import version


def test_version_is_printed_without_loading_the_host(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "replylane.host", "--version"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout == f"replylane {version('replylane')}\n"
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"aiohttp", "pydantic", "telegram", "discord"}
