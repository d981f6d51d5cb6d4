"""replylane, and a channel of someone else's, installed outside the checkout."""

import json
import os
import shutil

import pytest
from pages import ROOT


def files_in(folder):
    files = (file for file in folder.glob("*/**/*") if file.is_file() and "__pycache__" not in file.parts)
    return {str(file.relative_to(folder)) for file in files}


@pytest.fixture
def from_git(new_environment, source, tmp_path):
    environment, repository = new_environment(), shutil.copytree(source, tmp_path / "repository")
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], [*author, "commit", "-m", "All"]):
        environment.run("git", *words, cwd=repository)
    environment.install(f"git+{repository.as_uri()}")
    return environment


@pytest.mark.parametrize("how", ["installed", "from_git"])
def test_an_install_holds_every_file_and_chats(how, request, source, tmp_path):
    environment = request.getfixturevalue(how)
    assert files_in(environment.site / "replylane") == files_in(source)
    where = environment.run("python", "-c", "import replylane.host as h; print(h.__file__)")
    assert where.startswith(str(environment.site))
    assert "knock knock" in environment.run("replylane", "run", cwd=tmp_path, input="knock knock\n")


def test_the_irc_example_installs_and_passes_its_tests_against_ngircd(new_environment, wheel, tmp_path):
    if not (shutil.which("ngircd", path=f"{os.environ['PATH']}:/usr/sbin") or os.environ.get("CI")):
        pytest.skip("ngircd is not installed")
    environment, project = new_environment(), shutil.copytree(ROOT / "examples/irc", tmp_path / "irc")
    environment.install(wheel, project)
    (project / "replylane_irc.py").unlink()
    plugin = json.loads(environment.run("replylane", "plugins", "inspect", "irc", "--json"))
    assert (plugin["source"], plugin["channels"]) == ("package replylane-irc", ["irc"])
    report = environment.pytest(cwd=project)
    skips = [line for line in report.splitlines() if line.startswith("SKIPPED")]
    not_in_irc = ("does not declare", "deliver a message twice", "keeps no messages")
    assert " passed" in report and all(any(reason in line for reason in not_in_irc) for line in skips)
