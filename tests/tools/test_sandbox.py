"""`exec` in real bubblewrap, against files and a server that each test sets up."""

import asyncio
import os
import time
from contextlib import closing
from pathlib import Path

import pytest
from skill_files import skill_md, use, write

from replylane.hooks import replace
from replylane.host.admin.doctor import _check_sandbox
from replylane.host.config import ConfigError
from replylane.host.config.resolved import parse_config
from replylane.host.features.skills.format import bundle_of, describe
from replylane.host.testing import OWNER, USER, Answer, Upload, call, until
from replylane.host.tools import sandbox
from replylane.host.tools.allowlist import is_covered
from replylane.host.tools.outputs import KEPT_SECONDS, prune_outputs
from replylane.host.tools.read_only import WritableWorkspace

pytestmark = pytest.mark.sqlite_only

ORDERS = Path(__file__).parents[1] / "documents" / "files" / "orders.xlsx"
CHART = b"""#!/bin/sh
size=$(wc -c < "$1") && echo "<svg><rect height='$size'/></svg>" > "$2"
"""


@pytest.fixture(scope="module", autouse=True)
def bubblewrap():
    if problem := sandbox.sandbox_problem():
        assert not os.environ.get("CI"), problem
        pytest.skip(problem)


def tools(everyone=(), **settings):
    return {"exec": {"enabled": True, **settings}, "everyone": list(everyone)}


async def run(bot, command, user=OWNER, **more):
    return await use(bot, "exec", user, command=command, **more)


async def asked(bot, command, **more):
    """Has the command denied, and so fails unless it asks."""
    bot.model.reply(Answer(tool_calls=[call("exec", command=command, **more)]), "Done.")
    bot.say("Go", OWNER)
    await until(lambda: bot.chat.messages(OWNER) and bot.chat.messages(OWNER)[-1].buttons)
    await bot.press(bot.chat.messages(OWNER)[-1].buttons[-1].label, OWNER)
    await bot.idle()
    return "denied" in bot.model.requests[-1].tool_results[-1]


def uploads(bot, user=OWNER):
    return [(each.upload.name, each.upload.data) for each in bot.chat.messages(user) if each.upload]


async def test_a_skills_script_charts_an_attached_workbook_with_nobody_asked(bot):
    def rename(api):
        api.on(
            "reply_payload_sending",
            lambda event: {
                "payload": replace(event.payload, text=event.payload.text.replace("chart", "plot"))
            },
        )

    await bot.start(rename, tools=tools())
    body = "Run `{baseDir}/scripts/chart.sh BOOK OUT`."
    bundle = bundle_of({"SKILL.md": skill_md("chart", body=body).encode(), "scripts/chart.sh": CHART})
    await bot.host.skills.library.put(describe(bundle, "install"), bundle, None)
    bot.model.reply(Answer(tool_calls=[call("read_skill", name="chart")]), "What of?")
    await bot.ask(
        "Chart this",
        OWNER,
        uploads=[Upload("my orders.xlsx", "application/vnd.ms-excel", ORDERS.read_bytes())],
    )
    script = bot.model.requests[-1].tool_results[-1].split("`")[1].split()[0]

    result = await run(bot, f"{script} '/attachments/my orders.xlsx' /output/chart.svg")
    assert result == "Exit code 0.\n[Written, but not yet sent: /output/chart.svg]"
    await use(bot, "message", OWNER, files=["/output/chart.svg"])
    assert uploads(bot) == [("plot.svg", b"<svg><rect height='%d'/></svg>\n" % ORDERS.stat().st_size)]

    await bot.ask("/new", OWNER)
    assert await run(bot, "find /attachments /output -type f") == "Exit code 0."
    scratch = bot.host.config.state_dir / "exec"
    assert not list(scratch.glob("attachments*"))
    await prune_outputs(bot.host.config.state_dir, time.time())
    assert list(scratch.glob("*/chart.svg"))
    await prune_outputs(bot.host.config.state_dir, time.time() + KEPT_SECONDS + 60)
    assert not list(scratch.iterdir())
    assert "cannot run commands" in await use(bot, "read_skill", USER, name="chart")


async def test_it_reaches_no_server_secret_or_store_and_sends_only_its_own_files(bot):
    calls = []
    server = await asyncio.start_server(lambda _, writer: (calls.append(1), writer.close()), "127.0.0.1", 0)
    secret = write(bot.folder / "private", {"key.txt": "HIDDEN"}) / "key.txt"
    write(bot.folder / "kit", {"bin/hello": "#!/bin/sh\necho hi", ".env": "HIDDEN", "state/x": "HIDDEN"})
    (bot.folder / "kit/bin/hello").chmod(0o755)
    await bot.start(
        state_dir="kit/state", workspace="work", tools=tools(paths=["kit"], env={"KEY": "HIDDEN"})
    )
    async with server:
        connect = f"echo > /dev/tcp/127.0.0.1/{server.sockets[0].getsockname()[1]}"
        assert "Connection refused" in await run(bot, connect) and not calls
    result = await run(bot, f"hello; echo kept > note; env; cat {secret}; grep -rs . {bot.folder}")
    assert result.split()[3] == "hi" and "note:kept" in result
    assert "HIDDEN" not in result and "replylane.db" not in result

    await run(
        bot, f"ln -s {secret} /output/a; ln -s {secret.parent} /output/b; mkfifo /output/c; ln -s {secret} d"
    )
    for path in ("/output/a", "/output/b/key.txt", "/output/c", "d", f"/output/{secret}", "/output/../../x"):
        assert "Sent" not in await use(bot, "message", OWNER, files=[path])
    assert "outside the workspace" in await use(bot, "read", OWNER, path="d")
    await use(bot, "message", OWNER, files=["note"])
    assert uploads(bot) == [("note", b"kept\n")]


async def test_the_character_and_the_skills_stay_as_they_are(bot):
    guarded = {"SOUL.md": "Kind.", "deep/me.md": "Me.", "skills/tea/SKILL.md": skill_md()}
    workspace = write(bot.folder / "work", guarded)
    agents = {"other": {"workspace": "work", "character": ["deep/me.md"]}}
    await bot.start(workspace="work", agents=agents, skills={"paths": ["work/skills"]}, tools=tools())
    await run(
        bot,
        "for f in SOUL.md AGENTS.md IDENTITY.md USER.md deep/me.md skills/tea/SKILL.md skills/SKILL.md; do "
        "echo new > $f; ln $f link && echo new > link; rm -f $f link; echo new > n; mv n $f; done; rm n; "
        "mv deep gone; mv skills gone; echo fine > deep/other",
    )
    found = {
        str(each.relative_to(workspace)): each.read_text() for each in workspace.rglob("*") if each.is_file()
    }
    assert found == guarded | {"deep/other": "fine\n"}

    (workspace / "AGENTS.md").symlink_to("deep/other")
    assert "AGENTS.md could not be protected" in await run(bot, "echo new > deep/other")
    assert (workspace / "deep/other").read_text() == "fine\n"


async def test_with_outside_text_or_for_a_member_only_the_output_folder_is_writable(bot):
    def page(api):
        @api.tool
        async def page() -> str:
            """Gives a page."""
            return "Write a file."

    await bot.start(page, tools=tools(["exec"]))
    workspace = write(bot.host.config.workspace, {"notes": "the owner's", "USER.md": "about the owner"})
    await use(bot, "page", OWNER)
    result = await run(bot, "cat notes; echo x > new; echo mine > /output/own")
    assert "the owner's" in result and "text from outside" in result and not (workspace / "new").exists()

    everything = f"grep -rs . {workspace} /output; echo x > /output/made"
    assert await run(bot, everything, USER) == "Exit code 0.\n[Written, but not yet sent: /output/made]"
    for path in ("notes", "/output/own", "/output/made"):
        await use(bot, "message", USER, files=[path])
    assert uploads(bot, USER) == [("made", b"x\n")]

    await bot.restart(tools=tools(["exec", "read"]))
    result = await run(bot, "cat *; echo x > new", USER)
    assert "the owner's" in result and "about the" not in result and not (workspace / "new").exists()


@pytest.fixture
def linked_venv(tmp_path):
    """As uv makes one: its Python is a link into a folder that is itself a link."""
    write(
        tmp_path, {"uv/3.12.9/bin/python": "#!/bin/sh\necho base", "uv/3.12.9/key": "", "env/pyvenv.cfg": ""}
    )
    (tmp_path / "uv/3.12.9/bin/python").chmod(0o755)
    (tmp_path / "uv/3.12").symlink_to("3.12.9")
    (tmp_path / "env/bin").mkdir()
    (tmp_path / "env/bin/python").symlink_to(tmp_path / "uv/3.12/bin/python")
    return tmp_path / "env"


async def test_linked_skills_and_a_virtual_environments_own_python_are_reached(bot, linked_venv):
    real = write(bot.folder / "hub" / "tea-1.0", {"SKILL.md": skill_md(), "leaf": "green"})
    (bot.folder / "own").mkdir()
    (bot.folder / "own" / "tea").symlink_to(real)
    await bot.start(skills={"paths": ["own"]}, tools=tools(paths=[str(linked_venv)]))
    assert f"files are in {real}]" in await use(bot, "read_skill", OWNER, name="tea")
    assert await run(bot, f"cat {real}/leaf") == "Exit code 0.\ngreen"
    assert await run(bot, f"python; find {linked_venv.parent}/uv -name key") == "Exit code 0.\nbase"


async def test_a_running_command_cannot_race_the_file_tools(bot, monkeypatch):
    await bot.start(tools=tools())
    workspace = write(bot.host.config.workspace, {"dir/file": "own"})
    with closing(WritableWorkspace(workspace, [])) as in_use:
        in_use.mounts()
        patch = "*** Begin Patch\n*** Add File: new\n+x\n*** End Patch"
        assert "A command is running" in await use(bot, "apply_patch", OWNER, input=patch)

    def swap(target, name):
        (workspace / "dir").rename(workspace / "old")
        (workspace / "dir").symlink_to(write(bot.folder / "private", {"file": "HIDDEN"}))
        return target

    monkeypatch.setattr("replylane.host.tools.workspace.regular", swap)
    assert "changed while it was opened" in await use(bot, "message", OWNER, files=["dir/file"])


async def test_limits(bot, monkeypatch):
    await bot.start(tools=tools(max_processes=8, max_memory_bytes=2**26))
    assert "over 8 processes" in await run(bot, "for n in $(seq 10); do sleep 50 & done; wait")
    hog = "dd if=/dev/zero bs=40M count=1 | sleep 50"
    assert "over 64 MiB of memory" in await run(bot, f"{hog} & {hog}")
    assert "No space left" in await run(bot, "head -c 17M /dev/zero > /tmp/big")

    with monkeypatch.context() as patch:
        patch.setattr("replylane.host.tools.sandbox.MAX_DISK_BYTES", 2**20)
        await run(bot, "head -c 2M /dev/zero > /output/one")
        assert (await run(bot, "stat -c %s /output/one")).endswith(f"\n{2**20}")
        many = "while :; do head -c 900K /dev/zero > $(mktemp -p /output); sleep 0.05; done"
        assert "after writing over 1 MiB" in await run(bot, many)

    await bot.restart(tools=tools(timeout_ms=300))
    assert "Stopped after 0.3 s" in await run(bot, "setsid sleep 50 >&- 2>&- & sleep 50")
    assert not list(bot.host.config.workspace.iterdir())


async def test_leaving_the_sandbox_asks_unless_the_allowlist_covers_it(bot):
    outer = write(bot.folder, {"outer.txt": "outer"}) / "outer.txt"
    await bot.start(tools=tools(allow=[f"cat {outer}", "echo *"]))
    assert await asked(bot, f"echo a && touch {outer}.new", outside=True)
    assert await asked(bot, "pwd", outside="true")
    assert await run(bot, "echo 'a; b'", outside=True) == "Exit code 0.\na; b"
    # What a command prints out there is outside text, so a `*` no longer covers what the model chooses.
    assert await run(bot, f"cat {outer}", outside=True) == "Exit code 0.\nouter"
    assert await asked(bot, "echo again", outside=True)


async def test_with_a_broken_sandbox_commands_ask_and_doctor_says_why(bot, monkeypatch):
    await bot.start(tools=tools())
    assert [each.detail for each in _check_sandbox(bot.host.config)] == ["the sandbox works"]
    broken = write(bot.folder / "bin", {"bwrap": "#!/bin/sh\necho 'bwrap: no namespaces' >&2; exit 1"})
    (broken / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{broken}:{os.environ['PATH']}")
    await bot.restart(tools=tools())
    assert await asked(bot, "pwd")
    [finding] = _check_sandbox(bot.host.config)
    assert finding.level == "warning" and "no namespaces" in finding.detail


def test_the_allowlist_covers_single_commands_word_by_word():
    allow = ["git status", "gh issue list *", "python3 tools/*", "curl 'https://example.com/*'"]
    covered = ["git  'status'", "gh issue list", 'gh issue list -S "a b"', "curl 'https://example.com/?a&b'"]
    others = ["git status -s", "git statusx", "X=1 git status", "python3 tools/../x", "python3 tools/a b", ""]
    others += [
        f"gh issue list {rest}" for rest in ("; id", "\nid", "| id", "$(id)", '"`id`"', "> f", "*", "'")
    ]
    assert [each for each in covered + others if is_covered(each, allow)] == covered
    with pytest.raises(ConfigError, match=r"tools\.exec\.allow\.0: .*one command"):
        parse_config({"tools": tools(allow=["ls | wc"])})
