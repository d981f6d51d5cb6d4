"""What an author is likely to pass either works, or is refused with its name."""

from datetime import timedelta

import pytest
from lending import api_of, chat_of
from pydantic import BaseModel, RootModel

from replylane.hooks import ChatMessage, HttpResponse
from replylane.host.testing import USER


class Ride(BaseModel):
    fare: int


@pytest.mark.sqlite_only
async def test_a_route_answers_with_one_content_type_however_it_is_named(bot, caplog):
    html, json = "text/html; charset=utf-8", "application/json; charset=utf-8"
    cases = [
        (HttpResponse(body="é", content_type=html), 200, html, "é".encode()),
        (HttpResponse(body="é", content_type="text/html"), 200, html, "é".encode()),
        (HttpResponse(body="x", headers={"Content-Type": "text/html"}), 200, html, b"x"),
        (HttpResponse(body=b"x", headers={"content-type": "image/png"}), 200, "image/png", b"x"),
        (HttpResponse(202, {"a": 1}), 202, json, b'{"a":1}'),
        (b"raw", 200, "application/octet-stream", b"raw"),
    ]
    answers = [*(answer for answer, *_ in cases), ("busy", 503)]
    await bot.start({"p": lambda api: api.route("GET", "/")(lambda request: answers.pop(0))})
    for _, status, content_type, body in cases:
        reply = await bot.request("GET", "/plugins/p/")
        assert (reply.status, reply.headers.getall("Content-Type"), reply.body) == (
            status,
            [content_type],
            body,
        )
        assert reply.headers["Content-Security-Policy"] == "sandbox"
    assert (await bot.request("GET", "/plugins/p/")).status == 500
    assert "not tuple" in caplog.text


async def test_a_webhook_with_half_an_emoji_still_starts_its_turn(bot):
    def plugin(api):
        @api.route("POST", "/")
        async def wake(request):
            chat, person = await chat_of(bot, api, USER)
            await api.start_turn(chat, request.json()["title"], key="1", sender=person)

    await bot.start({"p": plugin})
    assert (await bot.request("POST", "/plugins/p/", json={"title": "👍 cut \ud83d"})).status == 204
    await bot.chat.wait_for(USER, "👍 cut ?")


@pytest.mark.sqlite_only
async def test_a_list_is_extracted(bot):
    api = await api_of(bot)
    bot.model.reply('```json\n[{"fare": 1}, {"fare": 2}]\n```')
    assert (await api.extract(RootModel[list[Ride]], "receipts")).root == [Ride(fare=1), Ride(fare=2)]


@pytest.mark.sqlite_only
async def test_a_wrong_argument_is_named_and_nothing_happens(bot):
    api = await api_of(bot)
    chat, person = await chat_of(bot, api, USER)
    message = await api.post(chat, "hi")
    for named, call in [
        ("prompt", lambda: api.complete("")),
        ("`system`", lambda: api.complete([ChatMessage("system", "Be brief")])),
        ("`system`", lambda: api.extract(Ride, "x", system=None)),
        ("`sender`", lambda: api.complete("x", sender=str(USER))),
        ("`seconds`", lambda: api.complete("x", seconds="3")),
        ("pydantic model", lambda: api.extract(list[Ride], "x")),
        ("`text`", lambda: api.start_turn(chat, {"a": 1}, key="k", sender=person)),
        ("`instruction`", lambda: api.start_turn(chat, "x", key="k", sender=person, instruction=None)),
        ("`tools`", lambda: api.start_turn(chat, "x", key="k", sender=person, tools="exec")),
        ("`seconds`", lambda: message.outcome(None)),
        ("`text`", lambda: api.alert("disk", OSError("full"))),
        ("`seconds`", lambda: api.state.set("k", 1, seconds=timedelta(days=1))),
        ("sender's id", lambda: api.state_of(str(USER)).set("k", 1)),
        ("Person", lambda: api.direct_chat(str(USER))),
    ]:
        with pytest.raises((TypeError, ValueError), match=named):
            await call()
    await bot.idle()
    assert not (bot.model.requests or await bot.alerts() or await api.people_with_state())


@pytest.mark.sqlite_only
async def test_a_subcommand_that_raises_fails_in_the_kit_as_on_the_command_line(bot):
    await bot.start({"p": lambda api: api.subcommand(lambda: 1 / 0, name="divide")})
    ended = await bot.subcommand("p", "divide")
    assert ended.code == 1 and "ZeroDivisionError" in ended.err
