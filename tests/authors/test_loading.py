import logging
import sys
import textwrap
import threading

import pytest
from pydantic import BaseModel, Field, SecretStr

from replylane.hooks import Settings
from replylane.host import ConfigError
from replylane.host.plugins import loading
from replylane.host.plugins.modules import PREFIX

SIGN = """\
def register(api):
    api.on("message_sending", lambda event: {"content": event.content + WORD})
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))
    return path


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a package out as pip does."""
    (site := tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(site)
    modules = []

    def install(module, code, id="extra", target=""):
        modules.append(module)
        write(
            site / f"{module}-1.2.dist-info/METADATA",
            f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.2\n",
        )
        write(
            site / f"{module}-1.2.dist-info/entry_points.txt",
            f"[replylane.plugins]\n{id} = {module}{target}\n",
        )
        return write(site / f"{module}.py", code)

    yield install
    for module in modules:
        sys.modules.pop(module, None)


async def start_with_all_installed(bot, monkeypatch):
    monkeypatch.setattr(bot, "_without_installed_plugins", dict)
    await bot.start()


@pytest.mark.parametrize(
    "file",
    [
        "my-sign.py",
        "my-sign/__init__.py",
        "my-sign/plugin.py",
        "my-sign/my_sign/__init__.py",
        "my-sign/src/my_sign/__init__.py",
    ],
)
async def test_a_file_or_folder_loads_under_its_name(bot, file):
    if "/" in file:
        write(
            write(bot.folder / file, "from .words import WORD\n" + SIGN).with_name("words.py"), "WORD = '!'"
        )
    else:
        write(bot.folder / file, "WORD = '!'\n" + SIGN)
    await bot.start(plugins={"paths": [file.split("/")[0]], "entries": {"my-sign": {}}})
    assert await bot.ask("hi") == ["You said: hi!"]


async def test_a_file_saved_with_a_bom_and_crlf_loads(bot):
    (bot.folder / "sign.py").write_text("WORD = 'é'\n" + SIGN, "utf-8-sig", newline="\r\n")
    await bot.start(plugins={"paths": ["sign.py"]})
    assert await bot.ask("hi") == ["You said: hié"]


@pytest.mark.parametrize("target", ["", ":register"])
async def test_an_installed_plugin_loads_without_being_named(bot, install, monkeypatch, target):
    install("extra_plugin", "WORD = '!'\n" + SIGN, target=target)
    await start_with_all_installed(bot, monkeypatch)
    assert await bot.ask("hi") == ["You said: hi!"]
    assert bot.host.plugins.plugins["extra"].version == "1.2"


async def test_the_kit_leaves_out_installed_plugins_until_they_are_named(bot, install):
    install("extra_plugin", "WORD = '!'\n" + SIGN)
    await bot.start()
    assert await bot.ask("hi") == ["You said: hi"]
    await bot.restart(plugins={"entries": {"extra": {}}})
    assert await bot.ask("hi") == ["You said: hi!"]


async def test_a_path_replaces_the_installed_plugin_of_its_id(bot, install):
    install("extra_plugin", "raise SystemExit")
    write(bot.folder / "extra.py", "WORD = '?'\n" + SIGN)
    await bot.start(plugins={"paths": ["extra.py"]})
    assert await bot.ask("hi") == ["You said: hi?"]


async def test_two_packages_with_one_id_stop_the_start(bot, install):
    install("one_plugin", SIGN)
    install("two_plugin", SIGN)
    with pytest.raises(ConfigError, match=r"two plugins have the id extra: package \w+ and package \w+"):
        await bot.start(plugins={"entries": {"extra": {}}})


async def test_a_disabled_plugin_runs_no_code(bot):
    write(bot.folder / "off.py", "raise SystemExit")
    await bot.start(plugins={"paths": ["off.py"], "entries": {"off": {"enabled": False}}})
    assert "off" not in bot.host.plugins.plugins


HALF = """\
import json
def register(api):
    api.on("message_sending", lambda event: {"content": "spoilt"})
    api.before_deliver(lambda payload, info: None)
    api.command("half")(lambda call: "spoilt")
    api.tool(name="half")(lambda: 1)
    json.loads("{")
"""


async def test_a_failed_register_leaves_nothing_behind_and_is_named_with_its_line(
    bot, install, monkeypatch, caplog
):
    file = install("half_plugin", HALF)
    await start_with_all_installed(bot, monkeypatch)
    assert f"plugin extra cannot load at {file}:7: JSONDecodeError" in caplog.text
    assert await bot.ask("/half") == ["You said: /half"]
    assert "half" not in bot.model.requests[0].tools


async def test_an_installed_plugin_that_the_config_names_must_load(bot, install):
    file = install("bad_plugin", "\nimport not_installed_anywhere")
    with pytest.raises(ConfigError, match=f"plugin extra cannot load at {file}:2: ModuleNotFoundError"):
        await bot.start(plugins={"entries": {"extra": {}}})


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("def register(api:\n", r"guard.py:1: SyntaxError"),
        ("x = 1\n", r"no `def register\(api\)`"),
        ("import sys\nsys.exit(3)", r"guard.py:2: SystemExit: 3"),
        ("async def register(api): ...", "must be a plain `def`"),
        ("def register(api): yield", "never ran"),
        ("import words", r"guard.py:1: .*from \. import"),
        (
            "def register(api):\n  api.on('message_sendng', print)",
            r"guard.py:2: .*Did you mean 'message_sending'",
        ),
        ("def register(api):\n  api.command('new')", "built-in command"),
        ("def register(api):\n  api.command('/go')", "no command name"),
        ("def register(api):\n  api.command('go')(lambda: 1)", r"must take \(call\)"),
        ("def register(api):\n  for _ in 'ab': api.command('go')(len)", "registered twice"),
        ("def register(api):\n  api.on_button(len)", "no button name"),
        ("def register(api):\n  api.before_deliver(lambda payload: 1)", r"must take \(payload, info\)"),
        ("def register(api):\n  api.before_deliver(timeout_ms=0)", "positive, finite"),
        ("def register(api):\n  api.tool(timeout_ms=-1)", "positive, finite"),
        ("def register(api):\n  api.tool(audience='admins')", "audience must be"),
        ("def register(api):\n  api.service(lambda: 1)", "async def"),
        ("async def run(x): ...\ndef register(api):\n  api.service(run)", "must take no arguments"),
        ("def register(api):\n  api.model_provider('mine', None)", "async def complete"),
        ("def register(api):\n  api.channel(dict)", "needs a `name`"),
        (
            "from replylane.channels import BaseChannel\n"
            "class C(BaseChannel): name = 'c'\ndef register(api): api.channel(C)",
            "must define receive and send",
        ),
    ],
)
async def test_a_listed_plugin_that_cannot_load_stops_the_start(bot, code, said):
    write(bot.folder / "guard.py", code)
    with pytest.raises(ConfigError, match=f"plugin guard cannot load.*{said}"):
        await bot.start(plugins={"paths": ["guard.py"]})


@pytest.mark.parametrize(
    ("plugins", "said"),
    [
        ({"paths": ["gone.py"]}, "gone.py does not exist"),
        ({"paths": ["."]}, "holds no __init__.py or plugin.py"),
        ({"entries": {"redactt": {}}}, 'plugins.entries.redactt: no such plugin.*Did you mean "redact"'),
    ],
)
async def test_a_plugin_that_is_not_there_stops_the_start(bot, plugins, said):
    with pytest.raises(ConfigError, match=said):
        await bot.start(plugins=plugins)


async def test_two_plugins_cannot_share_a_command(bot):
    def register(api):
        api.command("go")(lambda call: "gone")

    with pytest.raises(ConfigError, match="plugins one and two both register 'go'"):
        await bot.start({"one": register, "two": register})


async def test_a_slow_plugin_is_named(bot, monkeypatch, caplog):
    monkeypatch.setattr(loading, "SLOW_SECONDS", 0.02)
    with caplog.at_level(logging.WARNING):
        await bot.start({"slow": lambda api: threading.Event().wait(0.05)})
    assert "plugin slow took" in caplog.text


async def test_a_plugin_that_hangs_is_given_up(bot, monkeypatch):
    monkeypatch.setattr(loading, "LOAD_SECONDS", 0.2)
    never = threading.Event()
    with pytest.raises(ConfigError, match=r"plugin hung did not load within 0.2 s"):
        await bot.start(
            {"hung": lambda api: never.wait()}, plugins={"entries": {"pairing_chat": {"enabled": False}}}
        )
    never.set()


async def test_reloads_see_each_save_and_old_modules_do_not_pile_up(bot):
    def modules():
        return {name for name in sys.modules if name.startswith(f"{PREFIX}{id(bot.host.hooks):x}_")}

    write(bot.folder / "sign/__init__.py", "from .words import WORD\n" + SIGN)
    words = write(bot.folder / "sign/words.py", "WORD = '0'")
    await bot.start(plugins={"paths": ["sign"]})
    for number in range(1, 6):
        words.write_text("WORD = ")
        with pytest.raises(ConfigError, match=r"words.py:1"):
            await bot.host.reload(bot.config())
        assert await bot.ask("hi") == [f"You said: hi{number - 1}"]
        words.write_text(f"WORD = '{number}'")
        await bot.host.reload(bot.config())
    assert await bot.ask("hi") == ["You said: hi5"]
    assert len(modules()) == 4  # this version and the last, two modules each


class Plain(BaseModel):
    max_length: int = 1
    api_key: SecretStr | None = None


class Inner(Settings):
    retry_count: int = 1


class Declared(Settings):
    max_length: int = 1
    api_key: SecretStr | None = None
    inner: Inner = Field(default_factory=Inner)


class Required(Settings):
    base_url: str


async def start_with_config(bot, model, **entry):
    read = []
    await bot.start(
        {"mine": lambda api: model and read.append(api.config(model))}, plugins={"entries": {"mine": entry}}
    )
    return read[0]


@pytest.mark.parametrize("model", [Plain, Declared])
async def test_config_takes_camel_case_and_its_secrets_are_masked(bot, model):
    config = await start_with_config(
        bot, model, config={"maxLength": 7, "api_key": "plugin-secret-0123456789"}
    )
    assert config.max_length == 7
    bot.model.reply("It is plugin-secret-0123456789.")
    [reply] = await bot.ask("key?")
    assert reply.startswith("It is") and "0123456789" not in reply


@pytest.mark.parametrize(
    ("model", "config", "said"),
    [
        (Plain, {"maxLength": "long"}, "config.maxLength: must be a valid integer"),
        (Declared, {"maxLength": "long"}, "config.maxLength: must be a valid integer"),
        (Declared, {"max_length": "long"}, "config.max_length: must be a valid integer"),
        (Plain, {"maxLenght": 1}, 'config.maxLenght: unknown key. Did you mean "max_length"'),
        (Declared, {"maxLenght": 1}, 'config.maxLenght: unknown key. Did you mean "max_length"'),
        (Plain, {"maxLength": 1, "max_length": 2}, "config.max_length: given in two spellings"),
        (
            Declared,
            {"inner": {"retry_cont": 1}},
            'config.inner.retry_cont: unknown key. Did you mean "retry_count"',
        ),
        (Required, {}, "config.base_url: this key is required"),
        (None, {"any": 1}, "config: this plugin reads no config"),
    ],
)
async def test_a_config_error_names_the_operators_key(bot, model, config, said):
    with pytest.raises(ConfigError, match=f"plugins.entries.mine.{said}"):
        await start_with_config(bot, model, config=config)


async def test_a_budget_for_an_unknown_hook_names_the_key(bot):
    with pytest.raises(ConfigError, match=r"plugins.entries.mine.hooks.timeouts.message_send: no such hook"):
        await start_with_config(bot, Plain, hooks={"timeouts": {"message_send": 5}})
