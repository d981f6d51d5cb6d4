import tomllib

import pytest
from operator_shell import Shell

from replylane.host.cli import additions
from replylane.host.config import load_config
from replylane.host.testing import SimulatedMedia, SimulatedSearch
from replylane.host.tools.sandbox import sandbox_problem

pytestmark = pytest.mark.sqlite_only


def basics(bot):
    model = {"model": bot.model.name, "base-url": f"{bot.model.url}/v1", "api-key": bot.model.api_key}
    options = model | {"token": bot.telegram.token, "api-root": bot.telegram.url}
    return ["init", *(f"--{key}={value}" for key, value in options.items())]


async def test_a_first_run_offers_each_and_one_that_fails_costs_nothing_else(bot):
    async with (
        SimulatedSearch() as search,
        SimulatedMedia() as media,
        Shell(bot.folder).on_terminal(*basics(bot)) as terminal,
    ):
        search.allows_json = False
        for question, answer in [
            ("search the web", "y"),
            ("Search with", "searxng"),
            ("Its URL", search.settings("searxng")["base_url"]),
            ("(?s)search.formats.*init --add search.*understand voice notes", "y"),
            ("URL of", ""),
            ("(?s)takes a recording.*answer with voice notes", "y"),
            ("URL of", media.speech_settings["base_url"]),
            ("API key", media.api_key),
            ("Speech model", ""),
            ("Voice", "af_heart"),
            ("(?s)makes voice notes.*Let it draw", ""),
            *([] if sandbox_problem() else [("run commands", "")]),
        ]:
            await terminal.answer(question, answer)
        await terminal.shows(r"(?s)workspace/SOUL\.md.*Next: replylane run")
    text = (bot.folder / "replylane.toml").read_text()
    settings = load_config(bot.folder / "replylane.toml").settings
    assert media.api_key not in text + terminal.screen and settings.speech.voice == "af_heart"
    assert settings.speech.api_key.get_secret_value() == media.api_key
    assert tomllib.loads(text)["transcription"]["api_key"] == "${OPENAI_API_KEY}"
    assert (settings.tools.web_search, settings.images) == (None, None)
    assert settings.tools.exec.enabled == (sandbox_problem() is None)
    assert (bot.folder / "state" / "workspace").is_dir()


async def test_with_no_terminal_only_what_is_named_is_added(bot, command, monkeypatch):
    file = bot.folder / "replylane.toml"
    await command(*basics(bot))
    before = file.read_text()
    assert set(tomllib.loads(before)) == {"timezone", "channels", "model"}
    monkeypatch.setattr(additions, "sandbox_problem", lambda: "bubblewrap is not installed")
    async with SimulatedSearch() as search:
        brave = [f"--set=search.{key}={value}" for key, value in search.settings("brave").items()]
        for words, advice in [
            (["--add=exec"], "bubblewrap is not installed"),
            (["--add=serch"], "search"),
            (["--add=images"], "--set images.name=VALUE"),
            (["--add=speech"], "speech does not work"),
            (["--set=images.name=a", "--set=images.colour=red"], "images.colour: unknown key"),
            ([*brave, "--set=search.api_key=not-the-right-key"], "token is invalid"),
        ]:
            done = await command("init", *words)
            assert done.code == 1 and advice in done.out + done.err and file.read_text() == before
        done = await command("init", *brave, "--set=images.name=flux", "--set=images.price=0")
        assert done.code == 0 and "brave answers" in done.out and search.api_key not in file.read_text()
        assert "brave answers" in (await command("doctor")).out
    settings = load_config().settings
    assert file.read_text().startswith(before) and settings.images.price == 0
    assert "--replace" in (await command("init", "--add=search")).err


async def test_at_openai_voice_needs_no_choice_and_no_second_key(bot, command):
    model = ["--service=openai", "--model=gpt", "--api-key=sk-0123456789abcdef"]
    voice = ["--add=transcription", "--add=speech"]
    assert (await command("init", f"--token={bot.telegram.token}", *model, *voice, "--no-check")).code == 0
    speech = tomllib.loads((bot.folder / "replylane.toml").read_text())["speech"]
    assert (speech["name"], speech["api_key"]) == ("gpt-audio-1.5", "${OPENAI_API_KEY}")
