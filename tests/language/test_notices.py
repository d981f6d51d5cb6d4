"""The host writes to each person in their language, and to the model, the trace and the operator in English."""

import re
import subprocess
import sys

import pytest
from alerting import prompt_alerts  # noqa: F401

from replylane.hooks import language
from replylane.hooks.events import ApprovalRequest
from replylane.hooks.language import _, closest_language, ngettext, translate
from replylane.host.config import ConfigError
from replylane.host.testing import OWNER, USER, Answer, Upload, call, until

NEW = {
    "en": "Started a new conversation.",
    "ru": "Начат новый разговор.",
    "de": "Neues Gespräch begonnen.",
    "pt": "Nova conversa iniciada.",
    "es": "Conversación nueva iniciada.",
    "zh": "已开始新对话。",
}
UNREADABLE = Upload("a.pdf", "application/pdf", b"%PDF-1.4 and no more")


def unsendable(api):
    api.command("file", "░")(lambda call: {"media_url": "/nowhere/a.png"})


def broken(*arguments):
    raise RuntimeError("down")


@pytest.mark.parametrize(
    ("tag", "closest"),
    [
        ("pt-BR", "pt"),
        ("pt-br", "pt"),
        ("zh-hans", "zh"),
        ("es-419", "es"),
        ("EN-us", "en"),
        ("tlh", None),
        ("", None),
    ],
)
def test_the_closest_language(tag, closest):
    assert closest_language(tag) == closest


def test_plurals_and_numbers():
    def tokens(count, into):
        return translate(ngettext("{count:,} tokens", "{count:,} tokens", count), into)

    assert [tokens(n, "ru") for n in (1, 3, 5, 11, 21)] == [
        "1 токен",
        "3 токена",
        "5 токенов",
        "11 токенов",
        "21 токен",
    ]
    assert [tokens(1234, into) for into in ("en", "de", "zh")] == [
        "1,234 tokens",
        "1.234 Tokens",
        "1,234 个 token",
    ]


def test_somebodys_words_are_neither_translated_nor_formatted():
    assert translate("Stopped.", "de") == "Stopped."
    assert (
        translate(_("File left out: {name}", name="{name} Stopped."), "de")
        == "Datei ausgelassen: {name} Stopped."
    )


async def test_each_sender_gets_their_own_or_else_the_configs(bot):
    await bot.start(language="de")
    for user, (tag, expected) in enumerate(
        [*((each, each) for each in NEW), ("pt-br", "pt"), ("tlh", "de"), (None, "de")], 100
    ):
        assert await bot.ask("/new", user, language=tag) == [NEW[expected]]


async def test_a_language_with_no_catalog_is_refused_in_the_config(bot):
    with pytest.raises(ConfigError, match="language: must be one of de, en, es"):
        await bot.start(language="tlh")


async def test_a_language_is_remembered_until_another_comes(bot, each_platform):
    async def write_from(tag):
        if each_platform == "telegram":
            bot.say("/new", language=tag)
        else:
            await until(lambda: bot.chat.commands and bot.chat.connected)
            bot.chat.slash(USER, "new", language=tag)

    await bot.start()
    await write_from("ru")
    await bot.chat.wait_for(USER, NEW["ru"])
    await bot.restart()
    assert await bot.ask("/new") == [NEW["ru"]]
    await write_from("en-GB")
    await bot.chat.wait_for(USER, NEW["en"])
    assert await bot.ask("/new") == [NEW["en"]]


async def test_the_menu_gains_a_language_with_its_first_speaker_and_stays_current(bot, each_platform):
    def plugin(api):
        api.command("roll", "Roll a die")(lambda call: "six")

    await bot.start(language="de")
    await until(lambda: bot.chat.commands and bot.chat.connected)
    assert (bot.chat.commands["help"], bot.chat.menus) == ("Die Befehle auflisten", {})
    if each_platform == "telegram":
        bot.say("/new", language="es-mx")
    else:
        bot.chat.slash(USER, "new", language="es-419")
    codes = {"telegram": {"es"}, "discord": {"es-ES", "es-419"}}[each_platform]
    await until(lambda: bot.chat.menus.keys() == codes)
    await bot.stop()
    await bot.start(plugin, language="de")
    await until(lambda: all("roll" in bot.chat.menus[code] for code in codes))
    for menu in bot.chat.menus.values():
        assert (menu["help"], menu["roll"]) == ("Listar los comandos", "Roll a die")


async def test_pairing_speaks_to_each_side_in_its_language(bot):
    await bot.start(channel={"dm_policy": "pairing"})
    await bot.ask("/new", OWNER, language="de")
    [notice] = await bot.ask("hello", language="ru")
    code = re.search(r"Ваш код доступа: (\w+)", notice)[1]
    await bot.chat.wait_for(OWNER, f"Code: {code}")
    await bot.press("Freigeben", OWNER)
    await bot.chat.wait_for(USER, "Доступ одобрен")
    await bot.chat.wait_for(OWNER, "Freigegeben:")


async def test_an_owner_is_asked_in_their_language_and_the_sender_told_in_theirs(bot):
    def shop(api):
        @api.tool
        async def pay() -> str:
            """Pay."""
            return "paid"

        request = ApprovalRequest(title="Pay?", description="For good.")
        api.on("before_tool_call", lambda event: {"require_approval": request})

    await bot.start(shop)
    await bot.ask("/new", OWNER, language="es")
    bot.model.reply(Answer(tool_calls=[call("pay")]), "Done")
    bot.say("pay", language="de")
    await bot.chat.wait_for(USER, "Ich habe einen Besitzer um Freigabe gebeten.")
    await bot.chat.wait_for(OWNER, "Pay?\nFor good.\n\nSolicitado por")
    await bot.press("Permitir una vez", OWNER)
    await bot.chat.wait_for(OWNER, "Aprobado.")
    await bot.chat.wait_for(USER, "Done")


async def test_a_failed_send_is_told_to_the_sender_and_the_owner_in_theirs(bot):
    await bot.start(unsendable)
    await bot.ask("/new", OWNER, language="zh")
    await bot.restart()
    assert (await bot.ask("/file", language="ru"))[0].startswith("Не удалось доставить ответ.")
    await bot.chat.wait_for(OWNER, "它未通过检查")
    await bot.press("丢弃", OWNER)
    await bot.chat.wait_for(OWNER, "警报解除。以下情况已结束：有回复或消息被搁置。")


async def test_a_stored_alert_is_translated_for_its_reader_alone(bot):
    await bot.start(limits={"daily_tokens_per_sender": 1})
    await bot.ask("/new", OWNER, language="de")
    await bot.ask("one", language="ru")
    assert (await bot.ask("two", language="ru"))[0].startswith("Ваш дневной лимит")
    await bot.chat.wait_for(OWNER, "Ein Absender hat limits.daily_tokens_per_sender (1) erreicht.")
    alerts = await bot.host.store.alerts.current()
    assert any(alert.text.startswith("A sender has reached") for alert in alerts.values())


async def test_a_jobs_notice_is_in_its_creators_language(bot):
    await bot.start()
    bot.model.reply(
        Answer(tool_calls=[call("cron", action="add", prompt="hello", at="in 1s")]), "Set", Answer(status=400)
    )
    await bot.ask("remind me", OWNER, language="pt-br")
    await bot.chat.wait_for(OWNER, "A tarefa agendada")


async def test_the_repeat_mark(bot):
    await bot.start()
    bot.model.reply("Hallo")
    bot.chat.fail(USER, "cut_after")
    bot.say("hello", language="de")
    await bot.chat.wait_for(USER, "Hallo (evtl. doppelt)")


async def test_a_translated_notice_passes_a_failing_guard(bot):
    await bot.start(
        {"guard": lambda api: api.on("message_sending", broken)}, channel={"dm_policy": "pairing"}
    )
    bot.model.reply(Answer(status=400))
    assert "Ваш код доступа" in (await bot.ask("hello", language="ru"))[0]
    assert "Моя модель" in "".join(await bot.ask("hello", OWNER, language="ru"))
    assert NEW["ru"] in await bot.ask("/new", OWNER, language="ru")


async def test_the_model_reads_english(bot):
    await bot.start(language="ru")
    problem, _answer = await bot.ask("look", uploads=(UNREADABLE,))
    assert problem.startswith("Не удалось прочитать a.pdf: файл повреждён")
    assert "could not be read" in bot.model.requests[-1].prompt
    assert not re.search("[а-я]", repr(bot.model.requests))


class Blots:
    """A pseudo-language: it blots out each word of a message, so that what is left came from elsewhere."""

    def gettext(self, message):
        return re.sub(r"(\{.*?\})|[A-Za-z]", lambda found: found[1] or "░", message)

    def ngettext(self, singular, plural, count):
        return self.gettext(plural)


async def test_no_english_is_left_in_a_pseudo_language(bot, each_platform, monkeypatch):
    monkeypatch.setattr(language, "_catalog", lambda name: Blots())
    await bot.start(unsendable, language="de", limits={"sender_per_minute": 1000})
    await until(lambda: bot.chat.commands)
    bot.model.respond = lambda request: "1"
    commands = {*bot.chat.commands, "start", "approve", "skills"}
    for user in (OWNER, USER):
        for name in sorted(commands):
            for arguments in ("", " 0"):
                assert await bot.ask(f"/{name}{arguments}", user)
    for text in ("/pairing invite", "/pairing approve x", "/pairing block 77", "/pairing", "/queue steer"):
        assert await bot.ask(text, OWNER)
    assert await bot.ask("", uploads=(UNREADABLE,))
    bot.model.respond = lambda request: Answer(status=400)
    assert await bot.ask("1")
    await until(lambda: any(each.buttons for each in bot.chat.messages(OWNER)))

    messages = [*bot.chat.messages(OWNER), *bot.chat.messages(USER)]
    labels = [button.label for each in messages for button in each.buttons]
    assert [text for text in (*labels, *bot.chat.commands.values()) if re.search("[A-Za-z]", text)] == []
    for each in messages:
        assert "░" in each.text and not re.search(r"\b[A-Za-z][a-z]+ [a-z]+\b(?!:)", each.text), each.text


def test_an_english_host_loads_no_catalog(tmp_path):
    program = """
import asyncio, pathlib, sys
from replylane.host.testing import Bot, until

async def main():
    async with Bot(pathlib.Path(sys.argv[1])) as bot:
        await bot.start()
        await until(lambda: bot.chat.commands)
        for tag in (None, "en-US", "tlh", "de"):
            await bot.ask("/status", language=tag)
            print("polib" in sys.modules)

asyncio.run(main())
"""
    done = subprocess.run(
        [sys.executable, "-c", program, tmp_path], capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == ["False", "False", "False", "True"]
