"""A household's first week, by the tutorial, with real processes."""

import re
import shlex
import tomllib
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from agent_kit import calls, result
from operator_shell import Shell
from pages import blocks
from sample_documents import image, pdf, workbook
from skill_files import skill_md, write

from replylane.host.testing import Answer, SimulatedMedia, SimulatedSearch, Upload, until
from replylane.host.tools.sandbox import sandbox_problem

TUTORIAL = "docs/tutorial-assistant.md"
ADA, BO = 42, 43
ZONE = "Pacific/Auckland"
# In place of the published skill and its libraries, which take the network.
SKILLS = {
    "skills/xlsx/SKILL.md": skill_md(
        "xlsx", "Chart spreadsheets.", "Run: chart {baseDir}/scripts/bars.sh FILE"
    ),
    "skills/xlsx/scripts/bars.sh": 'echo "<svg>$(wc -c < "$1")</svg>" > /output/chart.svg',
    "skills/pdf/SKILL.md": skill_md("pdf"),
}
LIBRARY = {"skill-env/bin/chart": '#!/bin/sh\nexec sh "$@"\n'}
# A real outage is announced after 15 s, and an hour is too long for a test.
SOONER = "from replylane.host.inbound import outages\ndef register(api): outages.NOTICE_AFTER_SECONDS = 0.1\n"


def words(line):
    program, *rest = shlex.split(line)
    assert program == "replylane"
    return rest


@pytest.mark.sqlite_only
@pytest.mark.skipif(bool(sandbox_problem()), reason="bubblewrap does not work here")
async def test_a_household_keeps_an_assistant(bot):
    telegram, model, folder = bot.telegram, bot.model, bot.folder
    shell = Shell(folder, TZ=ZONE)
    init, run, skill, doctor = (words(block.splitlines()[0]) for block in blocks(TUTORIAL, "sh"))
    [invite], [allergy, reminder, brief] = map(str.splitlines, blocks(TUTORIAL, "text"))
    [character], [libraries] = blocks(TUTORIAL, "markdown"), blocks(TUTORIAL, "toml")

    async def talk(user, text, *answers, **details):
        """The model gives these answers. Gives its last request."""
        model.reply(*answers)
        telegram.say(user, text, name={ADA: "Ada", BO: "Bo"}[user], **details)
        await telegram.wait_for(user, answers[-1])
        return model.requests[-1]

    def files(user):
        return [message for message in telegram.messages(user) if message.upload]

    async with SimulatedSearch() as search, SimulatedMedia() as media:
        async with shell.on_terminal(*init, "--api-root", telegram.url) as terminal:
            for question, answer in [
                ("Channel", ""),
                ("Bot token", telegram.token),
                ("Model service", "other"),
                ("Model URL", f"{model.url}/v1"),
                ("API key", model.api_key),
                (f"(?s)1. {model.name}.*Model name", "1"),
                ("search the web", "y"),
                ("Search with", "searxng"),
                ("Its URL", search.settings("searxng")["base_url"]),
                ("understand voice notes", "y"),
                ("URL of", ""),
                ("answer with voice notes", "y"),
                ("(?s)answer with voice.*URL of", media.speech_settings["base_url"]),
                ("(?s)answer with voice.*API key", media.api_key),
                ("Speech model", "gpt-audio-1.5"),
                ("Voice", ""),
                ("Let it draw", ""),
                ("run commands", ""),
            ]:
                await terminal.answer(question, answer)
            await terminal.shows(r"(?s)state/workspace/SOUL\.md.*Next: replylane run")
        file = folder / "replylane.toml"
        written = file.read_text()
        assert tomllib.loads(written)["timezone"] == ZONE
        written = written.replace("[channels.telegram]", "[channels.telegram]\npacing = false")
        file.write_text(written + '\n[http]\nport = 0\n[plugins]\npaths = ["sooner.py"]\n')
        write(folder, {"state/workspace/SOUL.md": character, "sooner.py": SOONER})

        async with shell.on_terminal(*run) as terminal:
            telegram.say(ADA, f"/start {(await terminal.shows(r'[?]start=([^ ]{16})'))[1]}", name="Ada")
            await telegram.wait_for(ADA, "You are an owner")
            telegram.say(ADA, invite, name="Ada")
            code = re.search(r"start=(\w+)", (await telegram.wait_for(ADA, "is let in")).text)[1]
            telegram.say(BO, f"/start {code}", name="Bo")
            await until(lambda: telegram.shown(BO))

            days = {datetime.now(ZoneInfo(ZONE)).date()}
            seen = await talk(BO, allergy, calls("memory_save", text="Allergic to peanuts"), "Good to know.")
            add = calls("cron", action="add", prompt="Say: call the dentist", at="tomorrow at 9")
            await talk(BO, reminder, add, "I will.")
            days.add(datetime.now(ZoneInfo(ZONE)).date())  # midnight may have passed
            assert character.strip() in seen.system and "cannot: read workspace files" in seen.system
            assert "from Bo" in seen.stamps[-1] and any(f"{day:%A %F}" in seen.stamps[-1] for day in days)
            noted, scheduled = (each for each in telegram.messages(BO) if each.buttons)
            assert noted.text == "Noted: Allergic to peanuts"
            assert any(f"{day + timedelta(1):%A %F} 09:00 {ZONE}" in scheduled.text for day in days)
            await talk(BO, "And each minute", calls("cron", action="add", prompt="Drink", every="1m"), "No.")
            assert result(bot).startswith("Nothing has changed")
            model.reply(
                calls("cron", action="add", prompt="Say: tea", at="in 1 second"), "Soon.", "Tea time!"
            )
            telegram.say(BO, "Remind me of my tea", name="Bo")
            await telegram.wait_for(BO, "Tea time!")
            terminal.process.terminate()
            assert await terminal.process.wait() == 0

        async with shell.on_terminal(*run) as terminal:  # next week
            telegram.say(BO, "/new", name="Bo")
            seen = await talk(BO, "Can I eat satay?", "Better not.")
            assert "peanuts" in seen.system and len(seen.messages) == 1

            bill = Upload("bill.pdf", "application/pdf", pdf([["Electricity: 84.20 due on 3 March"]]))
            await talk(ADA, "Our bill", "Electricity.", uploads=(bill,))
            await talk(
                ADA, "The meter", "A meter.", uploads=(Upload("a.jpg", "image/jpeg", image(kind="JPEG")),)
            )
            seen = await talk(ADA, "Do they agree?", "They agree.")
            assert "84.20" in str(seen.raw) and any(message.images for message in seen.messages)
            assert "peanuts" not in str(seen.raw)

            skill[2] = str(write(folder / "published", SKILLS))
            assert (installed := await shell(*skill)).code == 0, installed
            (write(folder, LIBRARY) / "skill-env/bin/chart").chmod(0o755)
            file.write_text(file.read_text().replace("[tools.exec]\nenabled = true\n", libraries))
            await terminal.shows("reloaded")
            sheet = Upload("costs.xlsx", "application/octet-stream", workbook([["May", 80], ["June", 84]]))
            await talk(
                ADA, "Our costs", calls("read_skill", name="xlsx"), "I can chart it.", uploads=(sheet,)
            )
            command = re.search("Run: (.*) FILE", result(bot))[1] + " /attachments/costs.xlsx"
            chart = calls("exec", command=command), calls("message", files=["/output/chart.svg"])
            await talk(ADA, "Please do", *chart, "Here is your chart.")
            assert [each.upload.data for each in files(ADA)] == [b"<svg>%d</svg>\n" % len(sheet.data)]

            await talk(
                ADA, brief, calls("cron", action="add", prompt="The news", cron="0 7 * * *"), "At seven."
            )
            model.reply(calls("web_search", query="news"), "1. Rain\n2. The bridge reopens")
            assert (await shell("cron", "run", re.match(r"Added (\w+)", result(bot))[1])).code == 0
            await telegram.wait_for(ADA, "The bridge reopens")
            assert search.results[0][2] in result(bot)
            seen = await talk(ADA, "Tell me more about the second", "It was shut for a year.")
            assert "The bridge reopens" in str(seen.raw)
            assert not any("may I" in text or "Nobody was there" in text for text in telegram.shown(ADA))

            seen = await talk(BO, "", "At six.", uploads=(Upload("voice.ogg", "audio/ogg", b"OggS"),))
            [spoken] = await until(lambda: files(BO))
            assert model.transcript in seen.prompt and media.spoken[-1] == "At six." and "voice" in spoken.raw

            model.respond = lambda request: Answer(status=503)
            before = len(telegram.shown(BO))
            telegram.say(BO, "Is it raining?", name="Bo")
            await telegram.wait_for(BO, "will answer when it is back")
            telegram.say(BO, "And tomorrow?", name="Bo")
            telegram.say(BO, "/memory", name="Bo")
            await telegram.wait_for(BO, "My notes about you")
            model.respond = lambda request: f"Re: {request.prompt}"
            await telegram.wait_for(BO, "And tomorrow?", 60)
            told, _notes, *answers = telegram.shown(BO)[before:]
            assert "not available" in told and re.findall(r"raining|tomorrow|available", str(answers)) == [
                "raining",
                "tomorrow",
            ]

            assert (checked := await shell(*doctor)).code == 0, checked
