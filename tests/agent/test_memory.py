import pytest
from agent_kit import GROUPS, on, open_group, seen, stored, use

from replylane.host.bundled import memory
from replylane.host.store.database import migrations_after
from replylane.host.testing import OWNER

ON = {"plugins": {"entries": {"memory": {}}}}


async def test_memory_is_off_until_named(bot):
    await bot.start()
    assert "There is no tool" in await use(bot, "memory_save", text="x")


async def test_a_note_outlasts_the_session_and_the_host_until_it_is_forgotten(bot):
    await bot.start(**ON)
    id = (await use(bot, "memory_save", text="Her cat is\ncalled Miso")).split()[-1].rstrip(".")
    assert "already" in await use(bot, "memory_save", text="Her cat is called Miso")
    await bot.restart()
    await bot.ask("/new")
    bot.model.reply("ok")
    await bot.ask("hello")
    assert f"({id}) Her cat is called Miso" in seen(bot)[0] and await stored(bot) == ["hello", "ok"]
    assert "Miso" in await use(bot, "memory_search", query="CAT")
    assert await use(bot, "memory_search", query="dog") == "0 of 1 notes match."
    assert await use(bot, "memory_forget", id=id) == "Forgotten."
    await bot.ask("hello")
    assert seen(bot)[-1] == "hello"


async def test_no_other_sender_and_no_group_gets_at_a_note(bot):
    await bot.start(channel=GROUPS, session={"identity_links": {"ada": ["telegram:55", "telegram:7"]}}, **ON)
    id = (await use(bot, "memory_save", 55, text="private-fact")).split()[-1].rstrip(".")
    bot.model.requests.clear()
    for user in (5, OWNER):
        assert await use(bot, "memory_search", user) == "0 of 0 notes match."
        assert "no such note" in await use(bot, "memory_forget", user, id=id)
    assert "There is no tool" in await use(bot, "memory_search", 55, open_group(bot))
    assert "private-fact" not in str(bot.model.requests)
    assert "private-fact" in await use(bot, "memory_search", 7)


async def test_a_turn_that_may_not_search_recalls_nothing(bot):
    narrow = on("before_prompt_build", lambda event: {"tools_allow": ["memory_save"]})
    await bot.start(narrow, **ON)
    assert "Saved" in await use(bot, "memory_save", text="a fact")
    await bot.ask("a fact?")
    assert seen(bot)[-1] == "a fact?"


async def test_notes_and_recall_are_bounded_and_the_best_match_is_recalled(bot, monkeypatch):
    monkeypatch.setattr(memory, "MAX_NOTES", 3)
    monkeypatch.setattr(memory, "MAX_RECALLED", 2)
    await bot.start(**ON)
    assert "1 to 500" in await use(bot, "memory_save", text="x" * 501)
    for text in ("Allergic to nuts", "Likes jazz", "Lives in Oslo"):
        await use(bot, "memory_save", text=text)
    assert "Forget one first" in await use(bot, "memory_save", text="One too many")
    await bot.ask("Any allergies?")
    assert [line.split(") ")[1] for line in seen(bot)[-1].splitlines()[1:3]] == [
        "Allergic to nuts",
        "Lives in Oslo",
    ]
    assert "jazz" not in seen(bot)[-1]


@pytest.mark.parametrize(("query", "best"), [("the birthdays", "b"), ("我的猫叫什么", "c"), ("STRASSE", "d")])
def test_ranking_takes_word_forms_and_any_script(query, best):
    notes = {"a": "the dog", "b": "Birthday in May", "c": "她的猫叫咪咪", "d": "the Straße", "e": "the end"}
    assert memory.ranked(notes, query)[0] == best


async def test_notes_from_the_first_release_belong_to_their_person(bot):
    await bot.start(**ON)
    store = bot.host.store
    await store.state.set("plugin:memory", "telegram:5\n19a0b1c2d3e4f", "Her cat is Miso")
    await store.state.set("plugin:memory", "a key of some other plugin of that name", 1)
    [script] = [script for _, script in migrations_after(3) if "plugin:memory" in script]
    await store.db.write(script)
    assert "(19a0b1c2d3e4f) Her cat is Miso" in await use(bot, "memory_search", query="cat")
    assert await bot.operator.forget_plugin_state("telegram:5") == 1
    assert await use(bot, "memory_search") == "0 of 0 notes match."
    assert len(await store.state.items("plugin:memory")) == 1
