"""`replylane hooks` and `replylane plugins`."""

import json

import pytest
from typer.testing import CliRunner

from replylane.hooks.catalog import HOOKS
from replylane.host.cli import app
from replylane.host.cli.common import Refusal
from replylane.host.testing import HostProcess

PLUGIN = """\
print("loading")
__version__ = "2.0"
async def early(event): ...
async def late(event): ...
async def check(payload, info): return payload
async def work(): print("a service ran")

def register(api):
    api.on("message_sending", late, previews="ignore")
    api.on("message_sending", early, priority=5, timeout_ms=2000, fail_closed=True)
    api.on("before_dispatch", early, timeout_ms=1)
    api.before_deliver(check, timeout_ms=500)
    api.command("go")(lambda call: "gone")
    api.service(work)
"""
CONFIG = """\
[plugins]
paths = ["one.py", "two.py"]
entries.one.hooks.timeouts.before_dispatch = 250
entries.two.hooks.timeout_ms = 700
entries.memory.enabled = false
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "one.py").write_text(PLUGIN)
    (tmp_path / "two.py").write_text("def register(api): api.before_deliver(lambda payload, info: payload)")
    (tmp_path / "replylane.toml").write_text(CONFIG)
    return lambda *words: CliRunner().invoke(app, words, catch_exceptions=False).stdout


def budgets(hook):
    return [(h["plugin"], h["handler"], h["budget_ms"], h["budget_source"]) for h in hook["handlers"]]


def test_hooks_gives_each_hook_with_its_handlers_in_running_order(run):
    hooks = {hook["name"]: hook for hook in json.loads(run("hooks", "--json"))}
    assert list(hooks) == list(HOOKS)
    assert budgets(hooks["message_sending"]) == [
        ("one", "early", 2000, "plugin"),
        ("one", "late", 15000, "default"),
    ]
    assert budgets(hooks["before_dispatch"]) == [("one", "early", 250, "hooks.timeouts")]
    [stages] = json.loads(run("hooks", "before_deliver", "--json"))
    assert budgets(stages) == [("one", "check", 500, "plugin"), ("two", "<lambda>", 700, "hooks.timeout_ms")]


def test_hooks_prints_the_catalog_then_stages_and_handlers(run):
    catalog, handlers = run("hooks").split("\n\n")
    assert [line.split()[0] for line in catalog.splitlines()[1:]] == list(HOOKS)
    rows = [" ".join(line.split()) for line in handlers.splitlines()]
    assert rows[1] == "before_deliver one check 0.5 s plugin refuse off"
    assert "message_sending one late 0 15 s default skip ignore" in rows


def test_plugins_list_and_inspect(run):
    listed = {plugin["id"]: plugin["status"] for plugin in json.loads(run("plugins", "list", "--json"))}
    assert listed.items() >= {"pairing_chat": "loaded", "one": "loaded", "memory": "disabled"}.items()
    assert ["one", "loaded", "2.0"] in [line.split()[:3] for line in run("plugins", "list").splitlines()]
    shown = run("plugins", "inspect", "one")
    assert "commands: go\nservices: work\n" in shown and "before_dispatch" in shown
    assert json.loads(run("plugins", "inspect", "one", "--json"))["version"] == "2.0"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("hooks", "message_sendng"), 'Did you mean "message_sending"'),
        (("plugins", "inspect", "onee"), 'Did you mean "one"'),
        (("plugins", "new", "../up"), "no plugin name"),
        (("plugins", "new", "class"), "already uses the name"),
        (("plugins", "new", "telegram"), "already uses the name"),
    ],
)
def test_a_wrong_name_is_refused(run, words, said):
    with pytest.raises(Refusal, match=said):
        run(*words)


def test_new_overwrites_nothing(run):
    run("plugins", "new", "mine")
    with pytest.raises(Refusal, match="exists already"):
        run("plugins", "new", "mine", "--channel")


async def test_they_work_beside_a_running_host_and_start_nothing(bot):
    (bot.folder / "one.py").write_text(PLUGIN)
    await bot.start(plugins={"paths": ["one.py"]})
    done = await HostProcess(bot.folder, bot.tree()).command("hooks", "--json")
    assert len(json.loads(done.out)) == len(HOOKS) and "a service ran" not in done.err
    assert await bot.ask("/go") == ["gone"]
