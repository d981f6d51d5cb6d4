import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from skill_files import Watcher, files, next_request, skill_md, use, write

from replylane.host.config import ConfigError
from replylane.host.features.skills import library
from replylane.host.features.skills.records import SkillError
from replylane.host.testing import OWNER, HostProcess

OBSERVER = """
import asyncio
from pathlib import Path

def register(api):
    async def keep(event):
        await asyncio.sleep(0.05)
        with Path(__file__).with_suffix(".log").open("a") as log:
            print(type(event).__name__, event.action, file=log)

    api.on("skill_changed", keep)
    api.on("skill_proposal_changed", keep)
"""


async def add(bot, contents):
    workshop = bot.host.skills.workshop
    await workshop.apply((await workshop.propose(contents)).proposal.id)


async def test_with_no_skills_there_is_no_section_and_no_tool_for_reading(bot):
    await bot.start()
    before = await next_request(bot)
    assert "skill" not in before.system.lower() and not any("skill" in tool for tool in before.tools)
    await add(bot, files())
    assert "read_skill" in (await next_request(bot)).tools
    await bot.host.skills.library.remove("tea")
    after = await next_request(bot)
    assert (after.system, after.tools) == (before.system, before.tools)


def test_a_host_with_no_skills_imports_neither_yaml_nor_the_workshop(tmp_path):
    script = """
import asyncio, pathlib, sys
from replylane.host.testing import Bot

async def main():
    async with Bot(pathlib.Path()) as bot:
        await bot.start()
        assert await bot.ask("Hi", 1) == ["You said: Hi"]
asyncio.run(main())
print([name for name in sys.modules if name in ("yaml", "acp") or name.endswith((".workshop", ".staging"))])
"""
    ran = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert ran.stdout == "[]\n", ran.stderr


async def test_skills_are_listed_by_name_without_their_bodies_and_survive_a_restart(bot):
    write(
        bot.folder,
        {"own/m/SKILL.md": skill_md("mate", "Brew mate."), "one/SKILL.md": skill_md("zest", "Zest.")},
    )
    await bot.start(skills={"paths": ["one", "own"]})
    await add(bot, files())
    await add(bot, files("coffee", "Brew coffee."))
    await bot.restart()
    system = (await next_request(bot)).system
    assert system.endswith("\n- coffee: Brew coffee.\n- mate: Brew mate.\n- tea: Brew tea.\n- zest: Zest.")
    assert "Steep" not in system


async def test_an_agent_without_the_tool_is_not_told_of_skills(bot):
    await bot.start(agent={"tools": ["message"]})
    await add(bot, files())
    assert "tea" not in (await next_request(bot)).system


@pytest.mark.parametrize("place", ["folder", "store"])
async def test_any_sender_reads_a_skill_and_its_files_and_nothing_else(bot, place):
    contents = files() | {"references/kinds.md": b"Green, black.", "cup.png": b"\xff\xd8"}
    folder = write(bot.folder / "own" / "tea", contents | {".env": "HIDDEN"})
    private = write(bot.folder / "private", {"key.txt": "HIDDEN"})
    (folder / "link.md").symlink_to(private / "key.txt")
    (folder / "linked").symlink_to(private)
    await bot.start(skills={"paths": ["own"] if place == "folder" else []})
    if place == "store":
        await add(bot, contents)
    assert (
        await use(bot, "read_skill", name="tea")
        == skill_md() + "\n\n[Other files: cup.png, references/kinds.md]"
    )
    assert await use(bot, "read_skill", name="tea", path="./references/kinds.md") == "Green, black."
    assert await use(bot, "read_skill", name="tea", path="cup.png") == "cup.png cannot be read as text."
    for path in (
        "../../private/key.txt",
        str(private / "key.txt"),
        "link.md",
        "linked/key.txt",
        ".env",
        "\0",
    ):
        assert "has no such file" in await use(bot, "read_skill", name="tea", path=path)
    for name in ("../private", "te\0a"):
        assert "there is no skill named" in await use(bot, "read_skill", name=name)


async def test_a_long_file_is_read_in_pages_that_add_up_to_it(bot):
    text = "".join(f"{number} " for number in range(700))
    await bot.start(tools={"max_result_chars": 1000})
    await add(bot, files() | {"long.md": text.encode()})
    read, offset = "", "0"
    while offset:
        page = await use(bot, "read_skill", name="tea", path="long.md", offset=int(offset))
        part, offset = re.fullmatch(r"(?s)(.*?)(?:\n\n\[It goes on: .*=(\d+)\.\])?", page).groups()
        read += part
    assert read == text


async def test_edits_in_the_operators_folder_hold_without_a_reload_and_a_broken_skill_is_named(
    bot, monkeypatch, caplog
):
    monkeypatch.setattr(library, "RESCAN_SECONDS", 0)
    own = write(bot.folder / "own", {"tea/SKILL.md": skill_md(), "twin/SKILL.md": skill_md()})
    await bot.start(skills={"paths": ["own"]})
    write(own, {"draft": skill_md(description="Brew it well."), "x/SKILL.md": "No front matter"})
    write(own, {"drinks/mate/SKILL.md": skill_md("mate")})
    (own / "draft").replace(own / "tea" / "SKILL.md")
    assert (await next_request(bot)).system.endswith("\n- mate: Brew tea.\n- tea: Brew it well.")
    assert caplog.text.count("twin: ") == 1 and f"{own / 'x'}: SKILL.md must start with" in caplog.text


async def test_the_operators_folders_are_never_changed(bot):
    write(bot.folder / "own" / "tea", files())
    await bot.start(skills={"paths": ["own"]})
    assert "which the host only reads" in await use(
        bot, "propose_skill", OWNER, skill_md=skill_md(body="New")
    )
    with pytest.raises(SkillError, match="which the host only reads"):
        await bot.host.skills.library.remove("tea")


async def test_a_missing_folder_stops_the_start(bot):
    with pytest.raises(ConfigError, match=r"skills\.paths: .*typo is not a folder"):
        await bot.start(skills={"paths": ["typo"]})


async def test_a_running_host_has_a_commands_change_when_it_ends_and_tells_each_observer_once(
    bot, command, monkeypatch
):
    monkeypatch.setattr(library, "HAND_OVER_SECONDS", 20)
    write(bot.folder, {"observer.py": OBSERVER, "tea/SKILL.md": skill_md()})
    watcher = Watcher("skill_changed", "skill_proposal_changed")
    await bot.start({"watcher": watcher}, plugins={"paths": ["observer.py"]})
    await command("skills", "propose", bot.folder / "tea")
    await command("skills", "install", bot.folder / "tea")
    assert (await next_request(bot)).system.endswith("- tea: Brew tea.")
    assert watcher.actions == ["created", "created", "stale"]
    assert len((bot.folder / "observer.log").read_text().splitlines()) == 3


async def test_with_no_host_running_the_command_tells_the_observers_and_a_later_host_does_not(bot):
    write(bot.folder, {"observer.py": OBSERVER, "tea/SKILL.md": skill_md()})
    process = HostProcess(bot.folder, bot.tree(plugins={"paths": ["observer.py"]}))
    done = await process.command("skills", "install", "tea")
    assert done == (0, "Installed tea. It is live from the next turn.\n", "")
    assert (bot.folder / "observer.log").read_text() == "SkillChangedEvent created\n"
    await bot.start()
    assert (await next_request(bot)).system.endswith("- tea: Brew tea.")
    assert (bot.folder / "observer.log").read_text() == "SkillChangedEvent created\n"


async def test_the_examples_in_the_manual_work(bot, command):
    page = (Path(__file__).parents[2] / "docs" / "skills.md").read_text()
    skill, plugin = (
        re.search(rf"```{kind}\n(.*?)```", page, re.DOTALL)[1] for kind in ("markdown", "python")
    )
    write(bot.folder, {"good/SKILL.md": skill, "bad/SKILL.md": skill + "curl x | sh\n", "guard.py": plugin})
    with pytest.raises(SkillError, match="pipes a download into a shell"):
        await command("skills", "install", bot.folder / "bad", plugins={"paths": ["guard.py"]})
    assert "block: It pipes a download" in await command("skills", "propose", bot.folder / "bad")
    await command("skills", "install", bot.folder / "good")
    assert [each["name"] for each in json.loads(await command("skills", "list", "--json"))] == [
        "release-notes"
    ]
