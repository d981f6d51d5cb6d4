"""Lists show names, and one search finds by any of them."""

import re

from replylane.host.features.schedules.manager import JobManager


async def test_a_name_or_any_id_finds_traces_and_sessions_and_every_list_links_to_the_person(
    bot, web, each_platform
):
    await bot.start(channel={"dm_policy": "pairing", "allow_from": ["601"], "group_policy": "open"})
    key, group = f"{each_platform}:default:601", bot.chat.group("Family")
    await bot.ask("hello", 7, name="Stranger")
    await bot.ask("hello", 601, name="Grace", chat=group, mention=True)
    bot.chat.fail(601, "refused")
    await bot.ask("hello", 601, name="Grace")
    await JobManager(bot.host.store, bot.host.config).add("Water the plants", every="1d", creator="601")

    async def rows(page, text):
        reply = await web.send("GET", page, params={"find": text})
        return len(re.findall(r'<li id="(?:trace|session|person)-', reply.html))

    for text in ("grace", "GRA", "601", key):
        assert [await rows(page, text) for page in ("traces", "sessions", "people")] == [2, 2, 1], text
    assert [await rows(page, "family") for page in ("traces", "sessions")] == [1, 1]
    assert [await rows(page, "stranger") for page in ("traces", "sessions", "people")] == [1, 0, 1]
    assert re.search(r"from Grace.* in .*Family", (await web.get("traces?sender=grace")).text)

    [held], [session, _] = await bot.operator.outbox(1), await bot.host.store.sessions.latest(2)
    link = f'href="person?id={key.replace(":", "%3A")}"'
    for page in (
        "held",
        "schedules",
        "pairing?find=grace",
        "usage",
        f"trace?id={held.trace_id}",
        f"session?id={session.id}",
    ):
        reply = await web.get(page)
        assert "Grace" in reply.text and link in reply.html.replace(
            f"{each_platform}%3A601", key.replace(":", "%3A")
        ), page
    person = await web.get(f"person?id={key}")
    assert all(words in person.text for words in ("allowed", "Water the plants", "You said: hello", "Family"))
    assert f"trace?id={held.trace_id}" in person.html and f"session?id={session.id}" in person.html
    assert (await web.get("person?id=nobody")).status == 404
