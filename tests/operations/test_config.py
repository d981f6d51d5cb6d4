import json
import re
import runpy
import tomllib
from pathlib import Path

import pytest

from replylane.host.config import ConfigError, load_config
from replylane.host.inbound.accounts.plans import plan_accounts
from replylane.host.testing import Answer, call

DOCS = Path(__file__).parents[2] / "docs"
TELEGRAM = '[channels.telegram]\ntoken = "1:a-token-to-keep-private"\n'


def read(folder, text, name="replylane.toml", dotenv=""):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    (folder / ".env").write_bytes(dotenv.encode())
    config = load_config(folder / name, environ={})
    plan_accounts(config, {})
    return config


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[limts]", 'limts: unknown key. Did you mean "limits"'),
        ("[limits]\nturns = 'many'", "limits.turns: must be a valid integer"),
        ("[limits]\nturns = true", "limits.turns: must be a number"),
        ("[limits]\nturnSeconds = 1\nturn_seconds = 2", "given in two spellings"),
        ("[agent]\nname = '${NOPE}'", "agent.name: the variable NOPE is not set"),
        ("[agent]\nname = '${NOPE:-x}'", "agent.name: ${NOPE:-x} is no reference"),
        ("[model]\napi_key = '$MY_KEY'", "model.api_key: a reference needs braces"),
        ("[agent]\nmodel = 'big'", 'agent.model: there is no model "big"'),
        ("[model\n", "line 1"),
        ("```toml\n[log]\n```", "Remove the ``` lines"),
        ("timezone =\xa0'UTC'", "no-break spaces"),
        ("timezone = “UTC”", "curly quotes"),
        ("[channels.telegram]", "channels.telegram.token: this key is required"),
        ("[channels.telegarm]", 'Did you mean "telegram"'),
        (TELEGRAM + "dm_polcy = 'open'", 'channels.telegram.dm_polcy: unknown key. Did you mean "dm_policy"'),
        (TELEGRAM + "dm_policy = 'open'\nallow_from = ['5']", "lets everyone in"),
        (TELEGRAM + "allow_from = ['*']", "lets everyone in"),
        (TELEGRAM + "allow_from = '5'", "channels.telegram.allow_from: must be a list"),
        (TELEGRAM + "allow_from = ['5, 6']", "channels.telegram.allow_from.0: must be one id"),
        (TELEGRAM + "owners = ['@ada']", "channels.telegram.owners.0: must be one id"),
        (TELEGRAM + "owners = [1.5e9]", "channels.telegram.owners.0: must be one id"),
        (TELEGRAM + "[log]\nowners = [1]", "log.owners: unknown key"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("#" * 2**21, "larger than 1 MiB"),
        ("[log]".encode("utf-16"), "Save it as UTF-8"),
    ],
    ids=lambda value: ascii(value)[-30:],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(tmp_path, text, expected):
    with pytest.raises(ConfigError) as refusal:
        read(tmp_path, text)
    assert "replylane.toml" in str(refusal.value) and expected in str(refusal.value)
    assert "keep-private" not in str(refusal.value)


@pytest.mark.parametrize(
    ("dotenv", "expected"),
    [
        ("A=1\nB: 2", "line 2"),
        ("A=1\n\n\nB: 2", "line 4"),
        ("A=1\nA=2", "two values"),
        ("A=“1”", "curly quotes"),
    ],
)
def test_a_doubtful_dotenv_is_refused(tmp_path, dotenv, expected):
    with pytest.raises(ConfigError, match=expected):
        read(tmp_path, "", dotenv=dotenv)


def test_files_as_windows_saves_them_and_the_json_form_read_the_same(tmp_path):
    text = TELEGRAM + 'owners = [7, " 8 "]\n[agent]\nsystemPrompt = """a\n${WORD} $${WORD}"""\n'
    plain = read(tmp_path, text, dotenv="B=b\nWORD=${B}")
    assert plain.settings.agent.system_prompt == "a\nb ${WORD}"
    assert plain.access["telegram", "default"].owners == ("7", "8")
    for name, other in [("a.toml", text), ("a.json", json.dumps(tomllib.loads(text), indent=1))]:
        saved = read(
            tmp_path, "\ufeff" + other.replace("\n", "\r\n"), name, '\ufeffexport WORD = "b" # c\r\n'
        )
        assert saved.settings == plain.settings


async def test_a_key_that_a_tool_prints_reaches_neither_history_nor_chat(bot):
    def leaky(api):
        @api.tool
        def env() -> str:
            """Print the environment."""
            return f"TOKEN={bot.telegram.token}"

    await bot.start(leaky)
    bot.model.reply(Answer(tool_calls=[call("env")]), f"It is {bot.telegram.token}")
    assert await bot.ask("token?") == ["It is [secret]"]
    await bot.ask("thanks")
    assert bot.model.requests[-1].tool_results == ["TOKEN=[secret]"]
    assert bot.telegram.token not in repr(bot.model.requests)


@pytest.mark.parametrize("page", ["config", "pairing", "operations", "redact"])
async def test_the_examples_in_the_docs_load(tmp_path, page):
    from replylane.host.app.host import Host

    examples = re.findall(r"```toml\n(.*?)```", (DOCS / f"{page}.md").read_text(), re.DOTALL)
    assert examples
    for text in examples:
        dotenv = "".join(f"{name}=1:{name}-0123456789\n" for name in re.findall(r"\$\{(\w+)\}", text))
        host = Host(read(tmp_path, text, dotenv=dotenv))
        async with host.inspected():
            assert host.config.settings.plugins.entries.keys() <= host.plugins.plugins.keys()


def test_the_reference_is_up_to_date():
    page = runpy.run_path(DOCS / "generate_config.py")["page"]()
    assert (DOCS / "config.md").read_text() == page, "run `make docs`"
