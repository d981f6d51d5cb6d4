"""People and groups are found by what they are called, and by any form of id."""

import pytest

from replylane.hooks.pairing import PairingError
from replylane.host.features.schedules.manager import JobManager
from replylane.host.features.schedules.timing import ScheduleError
from replylane.host.store.people import Contact


def person(id, name, username="", channel="telegram", **more):
    return Contact("person", f"{channel}:default:{id}", channel, "default", id, name, username, **more)


async def test_lookup_by_name_username_and_every_form_of_id(bot):
    await bot.start()
    people = bot.operator.store.people
    for each in (
        person("601", "Grace Hopper", "Grace_H", chat_id="601"),
        person("602", "601", "grace"),
        person("603", "Élodie\n\u202eGRAẞ 100%"),
        person("77", "王小明", channel="discord", chat_id="9001"),
        person("@ada:example.org", "Ada", channel="matrix"),
        Contact("chat", "telegram:default:-5", "telegram", "default", "-5", "Family"),
    ):
        await people.save(each)
    await people.save(person("601", ""))

    async def resolved(who):
        return sorted(each.id for each in await people.resolve(who))

    meanings = {
        "601": [
            "601",
            " telegram:601 ",
            "telegram:default:601",
            "tg://user?id=601",
            "hopper GRACE",
            "@grace_h",
        ],
        "602": ["@Grace", "telegram:default:@grace", "telegram:@grace", "https://t.me/grace"],
        "603": ["elodie", "grass", "100%"],
        "77": ["<@77>", "discord:default:9001", "agent:main:discord:default:direct:77", "王小明"],
        "@ada:example.org": ["@ada:example.org", "matrix:default:@ada:example.org", "ada"],
        "-5": ["family", "-5", "agent:main:telegram:default:group:-5"],
    }
    for id, forms in meanings.items():
        for form in forms:
            assert await resolved(form) == [id], form
    assert await resolved("Grace") == ["601", "602"]
    for nobody in ("", "%", "_", "hop", "@hopper", "discord:@grace", "telegram", "\0", "\ud800", "a " * 5000):
        assert await resolved(nobody) == [], nobody
    assert [each.id for each in await people.search("小明")] == ["77"]
    assert [each.label for each in await people.search("hop")] == ["Grace Hopper (@Grace_H)"]
    assert [each.label for each in await people.search("%")] == ["Élodie GRAẞ 100%"]


async def test_names_come_from_messages_also_of_strangers(bot, each_platform):
    await bot.start(channel={"dm_policy": "pairing", "allow_from": ["5"], "group_policy": "open"})
    people, group = bot.operator.store.people, bot.chat.group("Family")
    await bot.ask("hello", user=601, name="Grace")
    await bot.ask("hello", name="Ada")
    await bot.ask("hello", name="Ada King", chat=group, mention=True)
    [grace], [ada], [family] = [await people.resolve(who) for who in ("grace", "king", "family")]
    assert (grace.id, grace.is_admitted, ada.id, ada.is_admitted) == ("601", False, "5", True)
    assert await people.resolve(ada.conversation.key) == [ada]
    assert family.conversation.chat_id == str(group)


async def test_a_username_is_resolved_to_a_person_or_refused(bot):
    await bot.start(channel={"dm_policy": "pairing"})
    store, pairing = bot.operator.store, bot.operator.pairing
    jobs = JobManager(store, bot.host.config)
    for who in ("telegram:default:@grace", "@grace", "telegram:default:grace"):
        with pytest.raises(PairingError, match="use their id"):
            await pairing.approve(who, by="test")
        with pytest.raises(ScheduleError, match="use their id"):
            await jobs.add("Hello", every="1d", creator=who)

    await store.people.save(person("602", "@grace"))
    await store.people.save(person("601", "Grace", "Grace"))
    assert (await pairing.approve("telegram:default:@grace", by="test")).sender_id == "601"
    assert (await jobs.add("Hello", every="1d", creator="telegram:default:@grace")).creator.sender_id == "601"
    await store.people.save(person("603", "Another", "grace"))
    with pytest.raises(PairingError, match="say which one"):
        await pairing.block("@grace", by="test")
    assert [member.person.sender_id for member in await pairing.members()] == ["601"]
