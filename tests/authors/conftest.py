"""Environments outside the checkout, which hold replylane as users install it."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from pages import ROOT

PACKAGES = ("hooks", "pairing", "dispatcher", "channels", "host")


class Environment:
    """Borrows this environment's libraries by path, which leaves out its editable replylane."""

    def __init__(self, folder, build_tools=None):
        venv.create(folder, symlinks=True)
        self.folder, self.python = folder, folder / "bin/python"
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
        borrowed = filter(None, (build_tools, sysconfig.get_path("purelib")))
        (self.site / "borrowed.pth").write_text("".join(f"{path}\n" for path in borrowed))

    def run(self, *command, cwd=None, input="", check=True):
        """Gives standard output. No variable of the tester's can point the command at a real service."""
        kept = ("PIP_", "SSL_", "REQUESTS_", "HOME", "TMP", "CI", "LANG")
        env = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(kept) or "proxy" in name.lower()
        }
        env |= {"PATH": f"{self.python.parent}:{os.environ['PATH']}", "XDG_STATE_HOME": str(self.folder)}
        done = subprocess.run(
            command, cwd=cwd or self.folder, env=env, input=input, capture_output=True, text=True
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.stdout

    def shell(self, script, cwd):
        """Runs a block of the docs. A borrowed library has no command here, and pip must find all in place."""
        commands = 'pip() { python -m pip "$@" --no-index; }; pytest() { python -P -m pytest "$@"; }'
        return self.run("sh", "-ec", f"{commands}\n{script}", cwd=cwd)

    def pip(self, verb, *words):
        quick = ["--quiet", "--disable-pip-version-check", "--no-deps", "--no-build-isolation"]
        self.run(self.python, "-m", "pip", verb, *quick, *words)

    def install(self, *words):
        self.pip("install", "--ignore-installed", "--no-compile", *words)

    def pytest(self, *words, cwd):
        # -P keeps the current folder off the path, as the `pytest` command does.
        return self.run(self.python, "-P", "-m", "pytest", "-q", "-rs", *words, cwd=cwd)


@pytest.fixture(scope="session")
def new_environment(tmp_path_factory):
    from importlib.metadata import distributions

    tools = None
    if not any(int(found.version.split(".")[0]) >= 77 for found in distributions(name="setuptools")):
        tools = tmp_path_factory.mktemp("tools")
        command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", tools]
        subprocess.run([*command, "setuptools>=77"], check=True, capture_output=True)
    return lambda: Environment(tmp_path_factory.mktemp("env"), tools)


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """A copy to build from, so that the checkout gets no build folder."""
    copy = tmp_path_factory.mktemp("source")
    for package in PACKAGES:
        shutil.copytree(ROOT / package, copy / package, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    return copy


@pytest.fixture(scope="session")
def wheel(new_environment, source):
    builder = new_environment()
    builder.pip("wheel", shutil.copytree(source, builder.folder / "source"))
    return next(builder.folder.glob("*.whl"))


@pytest.fixture(scope="session")
def installed(new_environment, wheel):
    """Shared between tests, so install nothing more in it."""
    (environment := new_environment()).install(wheel)
    return environment
