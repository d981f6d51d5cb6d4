"""Skills as they are published: many in a repository, with needs, and in great numbers."""

import subprocess

import pytest
from skill_files import next_request, skill_md, use, write

from replylane.host.features.skills import library
from replylane.host.features.skills.folders import Folders
from replylane.host.features.skills.git import split_page_address
from replylane.host.features.skills.records import SkillError
from replylane.host.testing import OWNER

pytestmark = pytest.mark.sqlite_only


def needing(name, lines):
    return skill_md(name, f"Do it.\n{lines}")


async def test_a_skill_that_cannot_work_here_is_kept_from_the_model(bot, command):
    skills = {
        "mac": 'metadata: { "openclaw": { "os": ["darwin-only"] } }',
        "tool": 'metadata:\n  {\n    "clawdbot": { "requires": { "bins": ["sh", "folder"] }, },\n  }',
        "keyed": """metadata: '{"nanobot": {"requires": {"env": ["OTHER_KEY"]}}}'""",
        "neither": "requires:\n  anyBins: [no-such, nor-such]",
        "fine": "platforms: [macos, linux]\nrequires: {anyBins: [no-such, sh], env: [KEY], config: [a.b]}",
        "odd": "os: {a: b}\nrequires: 3",
    }
    write(bot.folder / "own", {f"{name}/SKILL.md": needing(name, lines) for name, lines in skills.items()})
    write(bot.folder, {"kit/folder/file": ""})
    config = {"skills": {"paths": ["own"]}, "tools": {"exec": {"env": {"KEY": "k"}, "paths": ["kit"]}}}
    await bot.start(**config)
    assert (await next_request(bot)).system.endswith("follow it.\n- fine: Do it.\n- odd: Do it.")
    listing = await command("skills", "list", **config)
    assert (
        "tool is not in use: it needs the program folder." in listing
        and "OTHER_KEY in tools.exec.env" in listing
    )


@pytest.mark.parametrize("kind", ["git", "folder"])
async def test_installing_from_a_source_of_many(bot, command, kind):
    source = write(
        bot.folder / "many",
        {
            "skills/tea/SKILL.md": skill_md(description="Long. " * 200),
            "skills/tea/examples/inner/SKILL.md": skill_md("inner"),
            ".claude/skills/tea/SKILL.md": skill_md(),
            "skills/broken/SKILL.md": "No front matter",
            "skills/mate/SKILL.md": needing("mate", "requires: {bins: [no-such]}"),
        },
    )
    (source / "CLAUDE.md").symlink_to("README.md")
    if kind == "git":
        commit = "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm all"
        subprocess.run(commit, shell=True, cwd=source, check=True)
        source = source.as_uri()
    with pytest.raises(SkillError, match=r"--skill NAME, or add --all\. Its skills are: broken, mate, tea$"):
        await command("skills", "install", source)
    assert "Warning: only the first 1,024" in await command("skills", "install", source, "--skill", "tea")
    with pytest.raises(SkillError, match=r"^broken: SKILL\.md must start[^\n]*$"):
        await command("skills", "install", source, "--all", "--update")
    assert "mate is not in use: it needs the program no-such" in await command("skills", "list")


def test_a_folders_page_names_its_repository():
    repository = "https://github.com/acme/skills"
    assert split_page_address(f"{repository}/tree/main/skills/a%20b") == (repository, "main", "skills/a b")
    assert split_page_address(f"{repository}/blob/v1/tea/SKILL.md") == (repository, "v1", "tea")
    assert split_page_address(repository) == (repository, None, None)


async def test_many_skills_keep_the_prompt_small_and_only_turns_look_at_them(bot, monkeypatch):
    many = {
        f"s{n}/SKILL.md": skill_md(f"s{n}", f"Use for task {n}, and for all that goes with it.")
        for n in range(120)
    }
    write(
        bot.folder / "own", many | {"sheets/SKILL.md": skill_md("sheets", "Use for charts of spreadsheets.")}
    )
    monkeypatch.setattr(library, "RESCAN_SECONDS", 0)
    await bot.start(skills={"paths": ["own"]})
    await next_request(bot)
    scans = []
    monkeypatch.setattr(Folders, "scan", lambda self: scans.append(self))
    await bot.ask("Make a chart for my spreadsheet", OWNER)
    request = bot.model.requests[-1]
    assert len(scans) == 1 and "There are 121." in request.system and "task 7" not in request.system
    assert "[Skills that may fit]\n- sheets: " in request.prompt
    assert (await use(bot, "read_skill", name="spreadsheet chart")).endswith(
        "\n- sheets: Use for charts of spreadsheets."
    )
    assert "Steep" in await use(bot, "read_skill", name="sheets")
