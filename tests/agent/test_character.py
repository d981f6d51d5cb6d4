import pytest
from agent_kit import GROUPS, calls, open_group, result, use

from replylane.host.agent import character
from replylane.host.config import ConfigError
from replylane.host.testing import OWNER, USER, until

pytestmark = pytest.mark.sqlite_only


@pytest.fixture
def workspace(bot, monkeypatch):
    monkeypatch.setattr(character, "RECHECK_SECONDS", 0)
    (folder := bot.folder / "state" / "workspace").mkdir(parents=True)
    return folder


async def system(bot, user=USER, **where):
    await bot.ask("hello", user, **where)
    return bot.model.requests[-1].system


async def test_the_files_join_the_prompt_as_they_are_saved(bot, workspace, caplog):
    (workspace / "AGENTS.md").write_text("Answer in rhyme.")
    await bot.start()
    assert "## AGENTS.md\n\nAnswer in rhyme." in await system(bot)
    words = "Du bist Käthe, die fröhliche Köchin.\nGrüße jeden höflich und gib für alles größte Mühe."
    for encoding in ("utf-8-sig", "utf-16", "cp1252"):
        (workspace / "SOUL.md").write_bytes(f"{words} {encoding}".replace("\n", "\r\n").encode(encoding))
        assert f"## SOUL.md\n\n{words} {encoding}" in await system(bot)
    (workspace / "AGENTS.md").unlink()
    (workspace / "IDENTITY.md").write_text("x" * character.MAX_CHARACTERS + "the end")
    prompt = await system(bot)
    assert "rhyme" not in prompt and "the end" not in prompt and "is left out" in prompt
    assert "only the first 20000 characters" in caplog.text
    [alert] = (await bot.host.store.alerts.current()).values()
    assert "IDENTITY.md is too long" in alert.text
    (workspace / "IDENTITY.md").write_text("Shorter.")
    assert "Shorter." in await system(bot) and not await bot.host.store.alerts.current()


async def test_the_owners_file_reaches_no_other_person_and_no_group(bot, workspace):
    (workspace / "USER.md").write_text("My salary is secret.")
    (workspace / "link.md").symlink_to("USER.md")
    await bot.start(channel=GROUPS, tools={"everyone": ["read"], "private_in_groups": True})
    await system(bot, OWNER, **open_group(bot))
    assert "only for an owner" in await use(bot, "read", path="link.md")
    assert "only for an owner" in await use(bot, "message", files=["./USER.md"])
    assert "salary" not in str(bot.model.requests)
    assert "My salary is secret." in await system(bot, OWNER)


async def test_an_agent_names_its_own_files(bot, workspace):
    (workspace / "SOUL.md").write_text("A cook.")
    with pytest.raises(ConfigError, match=r"character of the agent main: .*pirate\.md is no file"):
        await bot.start(agent={"character": ["pirate.md"]})
    (workspace / "pirate.md").write_text("A pirate.")
    await bot.start(agent={"character": ["pirate.md"]})
    prompt = await system(bot)
    assert "A pirate." in prompt and "cook" not in prompt


async def test_the_model_changes_a_file_only_with_an_owners_approval(bot, workspace):
    (workspace / "SOUL.md").write_text("Kind.\n")
    (workspace / "link.md").symlink_to("SOUL.md")
    await bot.start()

    def patch(body):
        return {"input": f"*** Begin Patch\n{body}\n*** End Patch"}

    assert "Added" in await use(bot, "apply_patch", OWNER, **patch("*** Add File: plain.md\n+Rude."))
    for body, button, outcome in [
        ("*** Add File: user.md\n+Rude.", -1, "denied"),
        ("*** Update File: plain.md\n*** Move to: AGENTS.md", -1, "denied"),
        ("*** Delete File: SOUL.md", -1, "denied"),
        ("*** Update File: link.md\n-Kind.\n+Funny.", 0, "Updated"),
    ]:
        bot.model.reply(calls("apply_patch", **patch(body)), "done")
        bot.say("go", OWNER)
        [question] = await until(lambda: [each for each in bot.chat.messages(OWNER) if each.buttons])
        assert "Change my character?" in question.text and len(question.buttons) == 2
        await bot.press(question.buttons[button].label, OWNER)
        await bot.idle()
        assert outcome in result(bot)
    assert sorted(each.name for each in workspace.iterdir()) == ["SOUL.md", "link.md", "plain.md"]
    assert "Funny." in await system(bot)
