import pytest
from agent_kit import GROUPS, calls, use

from replylane.host.testing import OWNER


async def test_a_name_reaches_only_the_one_admitted_person_who_has_it(bot, each_platform):
    await bot.start(channel={"dm_policy": "allowlist", "allow_from": ["5", "6", "7"]})
    for user, name in ((5, "Zoë Park"), (6, "Sam Park"), (7, "Sam Hill"), (8, "Zoë"), (9, "Stranger")):
        await bot.ask("hi", user, name=name)
    before = {user: bot.chat.shown(user) for user in range(5, 10)}

    assert "Delivered to" in await use(bot, "message", OWNER, text="Dinner is ready", to="zoe")
    unclear = await use(bot, "message", OWNER, text="psst", to="Sam")
    assert "Nothing was sent" in unclear and "Sam Park" in unclear and "Sam Hill" in unclear
    await bot.ask("/new", OWNER)
    unknown = await use(bot, "message", OWNER, text="psst", to="Stranger")
    assert "Nothing was sent" in unknown and "Zoë Park" in unknown and ":9" not in unknown

    before[5].append("Dinner is ready")
    assert {user: bot.chat.shown(user) for user in before} == before


@pytest.mark.sqlite_only
async def test_the_model_hears_at_once_that_the_platform_refused(bot):
    await bot.start()
    bot.chat.fail(404, "refused")
    told = await use(bot, "message", OWNER, text="hello", to="telegram:default:404")
    assert told.startswith("It was not delivered to telegram:default:404: ") and "blocked" in told
    assert "Nothing was sent" in await use(bot, "message", OWNER, text="hello", to="slack:default:5")


@pytest.mark.sqlite_only
async def test_a_member_who_is_allowed_to_reaches_people_in_their_own_name(bot):
    await bot.start(channel=GROUPS, tools={"may_message": ["telegram:5"]})
    group = bot.telegram.group("Parents")
    await bot.ask("hi", OWNER, name="Ada", chat=group, mention=True)
    await bot.ask("hi", OWNER, name="Ada")
    assert "only go to the current" in await use(bot, "message", 6, text="psst", to="Ada")
    for to in ("Parents", str(group), "telegram:default:404"):
        told = await use(bot, "message", text="psst", to=to)
        assert "Nothing was sent" in told and "Ada" not in told
    assert "choices can only" in await use(bot, "message", text="psst", to="Ada", choices=["Pay Bo"])
    assert "message other people" not in bot.model.requests[-1].system
    assert "Delivered" in await use(bot, "message", where={"name": "Bo"}, text="I am late", to="Ada")
    assert bot.chat.shown(OWNER)[1:] == ["✉️ Bo:\nI am late"] and len(bot.chat.shown(group)) == 1

    bot.model.reply(calls("message", text="psst", to="Bo"))  # for its reader, it is outside text
    bot.say("Oh?", OWNER)
    await bot.chat.wait_for(OWNER, "Text from outside")
