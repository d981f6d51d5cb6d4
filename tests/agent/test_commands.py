from agent_kit import GROUPS, key_of, open_group, seen

from replylane.hooks import Usage
from replylane.host.testing import OWNER, Answer, until

LISTED = {"new", "reset", "stop", "status", "model", "usage", "compact", "queue", "help"}


def extras(api):
    api.command("roll", "Roll a die")(lambda command: f"4 for {command.args}")
    api.command("purge", "Clear up", owners_only=True)(lambda command: "Purged.")
    api.command("broken", "Fail")(lambda command: 1 / 0)


async def test_every_command_is_in_the_platforms_menu_and_answers_from_there(bot, each_platform):
    await bot.start(extras)
    assert (await until(lambda: bot.chat.commands)).keys() >= LISTED | {"roll"}
    answers = {
        "help": "/roll – Roll a die",
        "new": "Started a new",
        "stop": "Nothing of yours",
        "reset": "Started a new",
        "status": f"You: {each_platform}:default:5",
        "model": "default: simulated",
        "usage": "This session: 0",
        "compact": "nothing to summarize",
        "queue": "mode is collect",
        "roll": "4 for",
    }
    for count, (name, words) in enumerate(answers.items(), 1):
        bot.discord.slash(5, name) if each_platform == "discord" else bot.say(f"/{name}")
        await until(
            lambda count=count: sum(bool(text) and text[0] != "/" for text in bot.chat.shown(5)) >= count
        )
        assert words in bot.chat.shown(5)[-1]
    assert not bot.model.requests


async def test_a_plugins_command_takes_arguments_keeps_to_owners_and_fails_briefly(bot):
    await bot.start(extras)
    assert await bot.ask("/ROLL  two  words") == ["4 for two  words"]
    assert await bot.ask("/purge") + await bot.ask("/purge", OWNER) == [
        "Only an owner can do that.",
        "Purged.",
    ]
    assert "/purge" not in (await bot.ask("/start"))[0] and "/purge" in (await bot.ask("/help", OWNER))[0]
    assert "went wrong" in (await bot.ask("/broken"))[0]
    assert await bot.ask("/etc is a folder") == ["You said: /etc is a folder"]


async def test_model_chooses_among_the_configured_ones_for_that_chat(bot):
    models = {"big": bot.model.settings | {"name": "B"}}
    await bot.start(channel=GROUPS, models=models, agent={"offered_models": ["big"]})
    assert "no such model" in (await bot.ask("/model gpt-9"))[0]
    assert await bot.ask("/model big") == ["Now using B."]
    assert "Only an owner" in (await bot.ask("/model big", **open_group(bot)))[0]
    await bot.restart()
    await bot.ask("/new")
    await bot.ask("hi")
    await bot.ask("hi", 6)
    assert "Model: B (big)" in (await bot.ask("/status"))[0]
    await bot.restart(models=None, agent=None)
    await bot.ask("hi")
    assert [request.model for request in bot.model.requests] == ["B", "simulated", "simulated"]


async def test_usage_shows_everyones_tokens_to_an_owner_alone(bot):
    bot.model.respond = lambda request: Answer("ok", usage=Usage(1000, 200))
    await bot.start()
    await bot.ask("hi")
    await bot.ask("hi", OWNER)
    assert await bot.ask("/usage") == [
        "This session: 1,200 tokens, cost unknown\nYou, today: 1,200 tokens, cost unknown"
    ]
    assert (await bot.ask("/usage", OWNER))[0].endswith("Everyone, today: 2,400 tokens, cost unknown")


async def test_compact_summarizes_on_request_and_changes_nothing_if_that_fails(bot):
    await bot.start()
    await bot.ask("a long story " * 20)
    bot.model.reply("", "", Answer("GIST", usage=Usage(1000, 0)))
    assert "nothing has changed" in (await bot.ask("/compact"))[0]
    assert await bot.ask("/compact keep the names") == ["Summarized 2 messages."]
    assert bot.model.requests[-1].system.endswith("keep the names")
    await bot.ask("next")
    assert seen(bot) == ["[A summary of the earlier conversation]\nGIST\n\nnext"]
    session = await bot.host.store.sessions.current(key_of())
    assert session.tokens == await bot.host.store.usage.tokens_today() > 1000


async def test_queue_sets_a_chats_mode_over_the_config(bot):
    await bot.start(channel=GROUPS | {"queue_mode": "followup"})
    assert await bot.ask("/queue steer") == ["The queue mode is now steer."]
    await bot.restart()
    assert "Queue: steer" in (await bot.ask("/status"))[0]
    assert await bot.ask("/queue default") == ["The queue mode is now followup."]
    assert "Only an owner" in (await bot.ask("/queue steer", **open_group(bot)))[0]


async def test_only_an_owner_chooses_the_model_of_a_session_that_all_share(bot):
    await bot.start(session={"dm_scope": "main"})
    assert "Only an owner" in (await bot.ask("/model default"))[0]
