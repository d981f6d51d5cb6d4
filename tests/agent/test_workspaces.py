"""Each agent has a workspace and a list of skills of its own."""

import pytest
from skill_files import next_request, skill_md, use, write

from replylane.host.config import ConfigError
from replylane.host.config.resolved import parse_config
from replylane.host.testing import OWNER, USER

pytestmark = pytest.mark.sqlite_only


async def test_an_agent_reaches_only_its_own_files_and_skills(bot):
    write(bot.folder / "own", {f"{name}/SKILL.md": skill_md(name) for name in ("faq-billing", "diary")})
    support = {"serves": [f"telegram:default:{USER}"]}
    config = {"tools": {"everyone": ["read"]}, "skills": {"paths": ["own"]}}
    await bot.start(agents={"support": support | {"skills": ["faq-*"]}}, **config)
    private = write(bot.host.config.workspace, {"notes.txt": "the owner's", "faq.txt": "the owner's"})
    write(bot.host.config.workspace_of("support"), {"faq.txt": "for members"})

    assert await use(bot, "read", OWNER, path="notes.txt") == "the owner's"
    assert await use(bot, "read") == "faq.txt"
    assert "outside the workspace" in await use(bot, "read", path=str(private / "notes.txt"))
    assert "outside the workspace" in await use(bot, "message", files=[str(private / "notes.txt")])
    await use(bot, "message", files=["faq.txt"])
    assert [each.upload.data for each in bot.chat.messages(USER) if each.upload] == [b"for members"]

    assert "diary" in (await next_request(bot, OWNER)).system
    system = (await next_request(bot)).system
    assert "faq-billing" in system and "diary" not in system
    assert "Steep" in await use(bot, "read_skill", name="faq-billing")
    assert "no skill named" in await use(bot, "read_skill", name="diary")
    assert "diary" not in await use(bot, "read_skill", name="diarx")


def test_defaults_and_a_workspace_that_holds_the_store(tmp_path):
    config = parse_config({"workspace": "mine", "agents": {"a": {}, "b": {"workspace": "mine"}}}, tmp_path)
    assert config.workspace_of("main") == config.workspace_of("b") == tmp_path / "mine"
    assert config.workspace_of("a") == tmp_path / "state" / "workspace-a"
    assert (config.skills_of("main"), config.skills_of("a")) == (("*",), ())
    with pytest.raises(ConfigError, match=r"agents\.a\.workspace: it holds"):
        parse_config({"agents": {"a": {"workspace": "."}}}, tmp_path)
