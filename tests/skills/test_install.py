import gzip
import io
import os
import shutil
import stat
import subprocess
import tarfile
import zipfile
from functools import partial

import pytest
from skill_files import Watcher, files, next_request, skill_md, use, write

from replylane.host.admin.plugin_install import install_plugin, remove_plugin
from replylane.host.app.inspection import start_problem
from replylane.host.config import ConfigError
from replylane.host.features.skills import git, staging
from replylane.host.features.skills.install import install_skill
from replylane.host.features.skills.records import SkillError
from replylane.host.features.skills.staging import stage
from replylane.host.plugins.discovery import installed_folder

TEA = files() | {"references/kinds.md": b"Green."}


def plugin(answer="pong", command="ping", first=""):
    return f"{first}\ndef register(api):\n    api.command({command!r})(lambda call: {answer!r})\n"


def make_zip(path, entries, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    return path


def make_tar(path, entries):
    """A value is a file's bytes, or the type of another kind of entry."""
    with tarfile.open(path, "w:gz") as archive:
        for name, data in entries.items():
            member = tarfile.TarInfo(name)
            if isinstance(data, tuple):
                member.type, member.linkname, data = data[0], "SKILL.md", b""
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


def in_git(folder, *words):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    ran = subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True, text=True)
    return ran.stdout.strip()


def make_repository(folder, contents):
    write(folder, contents)
    for words in (["init"], ["add", "."], ["commit", "-m", "Add"]):
        in_git(folder, *words)
    return folder.as_uri()


def tree_of(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if ".db" not in path.name)


async def install(bot, source, **options):
    with stage(bot.host.config, str(source)) as staged:
        return await install_skill(
            bot.host.skills.library, bot.host.hooks, bot.host.secrets, staged, **options
        )


async def add_plugin(bot, source, **options):
    with stage(bot.host.config, str(source)) as staged:
        return await install_plugin(
            bot.host.view(),
            bot.host.config,
            staged,
            partial(start_problem, inline=bot.host.inline_plugins),
            **options,
        )


@pytest.mark.parametrize("form", ["folder", "zip", "tar", "gztar", "bztar", "xztar", "mac", "windows", "git"])
async def test_a_skill_is_the_same_from_each_kind_of_source(bot, form):
    gate, live = Watcher("before_install"), Watcher("skill_changed")
    await bot.start({"gate": gate, "live": live})
    source = write(bot.folder / "tea-main", TEA | {".env": "KEY=1"})
    if form == "git":
        source = make_repository(source, {})
    elif form == "mac":
        source = make_zip(
            bot.folder / "a.ZIP", {f"tea/{p}": d for p, d in TEA.items()} | {"__MACOSX/tea/._a": b""}
        )
    elif form == "windows":
        source = make_zip(bot.folder / "a.zip", {path.replace("/", "\\"): data for path, data in TEA.items()})
    elif form != "folder":
        source = shutil.make_archive(bot.folder / "packed", form, bot.folder, source.name)
    await install(bot, source)
    assert await use(bot, "read_skill", name="tea") == skill_md() + "\n\n[Other files: references/kinds.md]"
    [event] = gate.seen
    assert (event.target_type, event.target_name, event.origin) == ("skill", "tea", str(source))
    assert (event.request.kind, event.request.mode) == (
        form if form in ("folder", "git") else "archive",
        "install",
    )
    commit = in_git(bot.folder / "tea-main", "rev-parse", "HEAD") if form == "git" else None
    assert [(each.action, each.source, each.after.source_version) for each in live.seen] == [
        ("created", "install", commit)
    ]
    assert not (bot.host.config.state_dir / "staging").exists()


async def test_replacing_a_skill_must_be_asked_for(bot):
    gate = Watcher("before_install")
    await bot.start({"gate": gate})
    await install(bot, write(bot.folder / "one", TEA))
    newer = write(bot.folder / "two", files(description="Brew it well."))
    with pytest.raises(SkillError, match="Add --update"):
        await install(bot, newer)
    await install(bot, newer, update=True)
    assert (await next_request(bot)).system.endswith("- tea: Brew it well.")
    assert [event.request.mode for event in gate.seen] == ["install", "update"]
    assert (await bot.host.skills.library.bundle("tea")).files == ()


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        ({"block": True, "block_reason": "Not on our list"}, "Not on our list"),
        ({"blok": True}, "could not be checked: plugin gate failed"),
        (RuntimeError(), "could not be checked: plugin gate failed"),
    ],
)
async def test_a_block_or_a_failed_gate_refuses_and_no_staged_code_runs(bot, result, cause):
    async def gate(event):
        if isinstance(result, Exception):
            raise result
        return result

    await bot.start({"gate": lambda api: api.on("before_install", gate)})
    marker = bot.folder / "ran"
    write(
        bot.folder,
        {"ping.py": plugin(first=f"open({str(marker)!r}, 'w').close()"), "tea/SKILL.md": skill_md()},
    )
    before = tree_of(bot.folder)
    for attempt in (add_plugin(bot, bot.folder / "ping.py"), install(bot, bot.folder / "tea")):
        with pytest.raises(SkillError, match=cause):
            await attempt
    assert tree_of(bot.folder) == before and not await bot.host.skills.library.list()


async def test_findings_only_warn_and_a_gate_that_cannot_load_refuses(bot, command):
    finding = {
        "rule_id": "long",
        "severity": "critical",
        "message": "Too long",
        "file": "SKILL.md",
        "line": 2,
    }
    gate = f"def register(api):\n    api.on('before_install', lambda event: {{'findings': [{finding}]}})"
    write(bot.folder, {"gate.py": "import missing_module\n" + gate, "tea/SKILL.md": skill_md()})
    with pytest.raises(ConfigError, match="plugin gate cannot load"):
        await command("skills", "install", bot.folder / "tea", plugins={"paths": ["gate.py"]})
    write(bot.folder, {"gate.py": gate})
    said = await command("skills", "install", bot.folder / "tea")
    assert said.startswith("critical long at SKILL.md:2: Too long\nInstalled tea.")


async def test_the_operators_list_of_sources_comes_before_everything(bot):
    await bot.start(install={"sources": [f"{bot.folder}/approved/*"]})
    write(bot.folder, {"approved/tea/SKILL.md": skill_md(), "other/SKILL.md": skill_md("other")})
    with pytest.raises(SkillError, match=r"matches nothing in install\.sources"):
        await install(bot, bot.folder / "approved" / ".." / "other")
    assert (await install(bot, bot.folder / "approved" / "tea")).name == "tea"


def link_in_zip(folder):
    member = zipfile.ZipInfo("link")
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return make_zip(folder / "a.zip", {**TEA, member: "SKILL.md"})


def special_in_folder(make):
    def build(folder):
        make(write(folder / "tea", TEA) / "odd")
        return folder / "tea"

    return build


def damaged(make, change):
    def build(folder):
        path = make(folder / ("a.zip" if make is make_zip else "a.tgz"), TEA)
        path.write_bytes(change(path.read_bytes()))
        return path

    return build


def spoil_second_header(packed):
    plain = gzip.decompress(packed)
    return gzip.compress(plain[:1024] + b"?" + plain[1025:])


def in_tar(extra):
    return lambda folder: make_tar(folder / "a.tgz", TEA | extra)


def in_zip(extra, *method):
    return lambda folder: make_zip(folder / "a.zip", TEA | extra, *method)


MEGABYTE = bytes(2**20)
BAD_SOURCES = {
    "tar escapes": (in_tar({"../../../out": b"x"}), "leads outside"),
    "zip escapes": (in_zip({"a\\..\\..\\out": b"x"}), "leads outside"),
    "absolute": (lambda folder: in_tar({f"{folder}/out": b"x"})(folder), "leads outside"),
    "drive": (in_zip({"C:/out": b"x"}), "leads outside"),
    "symlink": (in_tar({"odd": (tarfile.SYMTYPE,)}), "link or a device"),
    "hard link": (in_tar({"odd": (tarfile.LNKTYPE,)}), "link or a device"),
    "device": (in_tar({"odd": (tarfile.CHRTYPE,)}), "link or a device"),
    "zip link": (link_in_zip, "link or a device"),
    "folder link": (special_in_folder(lambda path: path.symlink_to("SKILL.md")), "link or a device"),
    "folder pipe": (special_in_folder(os.mkfifo), "link or a device"),
    "large zip": (in_zip({"a": MEGABYTE}), "more than 1 MiB"),
    "large tar": (in_tar({"a": MEGABYTE}), "more than 1 MiB"),
    "large hidden": (in_tar({f".{n}": MEGABYTE for n in range(3)}), "more than 1 MiB"),
    "large header": (in_tar({"a" * 3 * 2**20: b""}), "more than 1 MiB"),
    "many files": (in_zip({str(n): b"" for n in range(20)}), "more than 20 files"),
    "many entries": (in_zip({f"{n}/": b"" for n in range(50)}), "more than 50 entries"),
    "deep": (in_zip({"a/" * 30 + "a": b""}), "20 levels"),
    "twice": (in_tar({"./SKILL.md": b"other"}), "clashes"),
    "file as folder": (in_tar({"SKILL.md/a": b""}), "clashes"),
    "odd method": (in_zip({}, zipfile.ZIP_BZIP2), "other than deflate"),
    "cut zip": (damaged(make_zip, lambda data: data[:-30]), "cannot be unpacked"),
    "cut tar": (damaged(make_tar, lambda data: data[:-4]), "cannot be unpacked"),
    "spoilt tar": (damaged(make_tar, spoil_second_header), "cannot be unpacked"),
    "web page": (damaged(make_tar, lambda data: b"<html>"), "Not a gzipped file"),
    "unknown": (lambda folder: write(folder, {"a.rar": "x"}) / "a.rar", "it is no folder"),
    "missing": (lambda folder: folder / "typo", "No such file"),
    "no skill": (lambda folder: write(folder / "a", {"README.md": "x"}), "there is no SKILL.md"),
    "front matter": (in_zip({"SKILL.md": b"---\nname: [\n---\n"}), "not valid YAML"),
    "own state": (lambda folder: folder, "state folder"),
}


@pytest.mark.sqlite_only
@pytest.mark.parametrize("case", BAD_SOURCES)
async def test_a_bad_source_is_refused_with_its_cause_and_leaves_nothing(bot, command, monkeypatch, case):
    for name, value in {"MAX_BYTES": 2**20, "MAX_FILES": 20, "MAX_ENTRIES": 50}.items():
        monkeypatch.setattr(staging, name, value)
    build, cause = BAD_SOURCES[case]
    source = build(bot.folder)
    await command("pairing", "claim")  # which creates the store
    before = tree_of(bot.folder)
    with pytest.raises(SkillError, match=cause):
        await command("skills", "install", source)
    assert tree_of(bot.folder) == before
    assert await command("skills", "list") == "There are no skills.\n"


async def test_a_tag_and_a_folder_of_a_repository_can_be_chosen(bot, command):
    url = make_repository(folder := bot.folder / "all", {"skills/tea/SKILL.md": skill_md(body="First")})
    in_git(folder, "tag", "v1")
    make_repository(folder, {"skills/tea/SKILL.md": skill_md(body="Second")})
    await command("skills", "install", url, "--ref", "v1", "--path", "skills/tea")
    assert await command("skills", "show", "tea") == skill_md(body="First")
    for words, cause in {
        ("--ref", "--upload-pack=false"): "git failed: .*--upload-pack=false not found",
        ("--path", "typo"): "git failed",
        ("--path", "../x"): "leads outside",
    }.items():
        with pytest.raises(SkillError, match=cause):
            await command("skills", "install", url, *words)


async def test_git_runs_no_hook_filter_or_submodule(bot, monkeypatch):
    await bot.start()
    inner = make_repository(bot.folder / "inner", {"inner.md": "x"})
    url = make_repository(
        folder := bot.folder / "tea", TEA | {".gitattributes": "* filter=mark\n*.md export-ignore"}
    )
    in_git(folder, "-c", "protocol.file.allow=always", "submodule", "add", inner, "inner")
    in_git(folder, "commit", "-m", "Add a submodule")
    mark = f"touch {bot.folder}/ran"
    for hook in ("post-checkout", "reference-transaction"):
        (write(bot.folder / "hooks", {hook: f"#!/bin/sh\n{mark}\n"}) / hook).chmod(0o755)
    own = f'[core]\nhooksPath = {bot.folder}/hooks\n[filter "mark"]\nsmudge = {mark}\n[submodule]\nrecurse = true\n'
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(write(bot.folder, {"gitconfig": own}) / "gitconfig"))
    await install(bot, url)
    assert [file.path for file in (await bot.host.skills.library.bundle("tea")).files] == [
        "references/kinds.md"
    ]
    assert not (bot.folder / "ran").exists()


@pytest.mark.parametrize(
    "url",
    [
        "ext::false",
        "fd::0",
        "git://",
        "http://",
        "ssh://-oProxyCommand=false",
        "a@-b:c",
        "file:///a/%2e%2e/b",
    ],
)
def test_an_unusual_git_url_is_refused_before_git_starts(tmp_path, monkeypatch, url):
    monkeypatch.setenv("PATH", "")
    assert git.is_url(url)
    with pytest.raises(SkillError, match="a git URL starts with"):
        git.clone(url, None, tmp_path / "git")


def test_credentials_in_a_url_are_not_repeated():
    assert (
        git.without_credentials("https://me:p@ss@example.invalid/a@b.git")
        == "https://example.invalid/a@b.git"
    )


async def test_a_repository_that_is_too_large_or_holds_a_link_is_refused(bot, monkeypatch):
    await bot.start()
    (write(folder := bot.folder / "tea", TEA) / "link").symlink_to("SKILL.md")
    url = make_repository(folder, {})
    with pytest.raises(SkillError, match="link or a device"):
        await install(bot, url)
    monkeypatch.setattr(git, "MAX_CLONE_BYTES", 10)
    with pytest.raises(SkillError, match="the repository is larger"):
        await install(bot, url)


async def test_one_install_runs_at_a_time_and_clears_what_a_killed_one_left(bot):
    config, source = bot.config(), str(write(bot.folder / "tea", files()))
    write(config.state_dir, {"staging/files/left.md": "x"})
    with stage(config, source) as staged:
        with pytest.raises(SkillError, match="another install is running"), stage(config, source):
            pass
        assert tree_of(staged.folder) == ["SKILL.md"]


async def test_a_plugin_is_installed_updated_and_removed(bot):
    gate = Watcher("before_install")
    await bot.start({"gate": gate})
    await add_plugin(bot, write(bot.folder, {"ping.py": plugin(first='__version__ = "1.0"')}) / "ping.py")
    await bot.host.reload(bot.host.config)
    assert await bot.ask("/ping") == ["pong"]
    newer = {
        "ping-2.0/src/ping/__init__.py": "from .main import register",
        "ping-2.0/src/ping/main.py": plugin("two"),
    }
    await add_plugin(bot, make_zip(bot.folder / "download.zip", newer), update=True)
    await bot.restart()
    assert await bot.ask("/ping") == ["two"]
    assert [(e.target_type, e.plugin.plugin_id, e.plugin.version, e.request.mode) for e in gate.seen] == [
        ("plugin", "ping", "1.0", "install"),
        ("plugin", "ping", None, "update"),
    ]
    await remove_plugin(bot.host.config, "ping", start_problem)
    await bot.host.reload(bot.host.config)
    assert await bot.ask("/ping") == ["You said: /ping"]
    assert tree_of(installed_folder(bot.host.config)) == [".versions"]


@pytest.mark.parametrize(
    ("name", "code", "cause"),
    [
        ("ping", "def register(api:", r"cannot load at ping/plugin\.py:1: SyntaxError"),
        ("ping", "import missing_module", "No module named"),
        ("ping", "raise SystemExit", "cannot load"),
        ("ping", "x = 1", "no `def register"),
        ("ping", "def register(api):\n    api.tool(name='read')(lambda: '')", "built in"),
        ("rival", plugin(), "both register 'ping'"),
        ("redact", plugin(command="other"), "another plugin has the id redact"),
        ("_ping", plugin(command="other"), "is no plugin id"),
    ],
    ids=lambda value: value[:16],
)
async def test_a_plugin_that_would_stop_the_host_is_refused_and_the_old_one_stays(bot, name, code, cause):
    await bot.start()
    await add_plugin(bot, write(bot.folder / "first" / "ping", {"plugin.py": plugin()}))
    before = tree_of(bot.host.config.state_dir)
    with pytest.raises(SkillError, match=cause):
        await add_plugin(bot, write(bot.folder / name, {"plugin.py": code}), update=True)
    assert tree_of(bot.host.config.state_dir) == before
    await bot.restart()
    assert await bot.ask("/ping") == ["pong"]


async def test_a_plugin_that_needs_keys_is_configured_first_and_unconfigured_before_removal(bot, command):
    code = """
from replylane.hooks import Settings

class Keys(Settings):
    word: str

def register(api):
    word = api.config(Keys).word
    api.command("ping")(lambda call: word)
"""
    url = make_repository(bot.folder / "some.repo.git", {"plugin.py": code})
    with pytest.raises(SkillError, match=r"could not start with it: .*word"):
        await command("plugins", "install", url, "--id", "ping")
    await command(
        "plugins", "install", url, "--id", "ping", plugins={"entries": {"ping": {"config": {"word": "hi"}}}}
    )
    with pytest.raises(SkillError, match=r"ping stays, .*plugins\.entries\.ping"):
        await command("plugins", "remove", "ping")
    await bot.start()
    assert await bot.ask("/ping") == ["hi"]


async def test_a_plugin_that_broke_later_can_still_be_removed(bot, command):
    await command("plugins", "install", write(bot.folder / "ping", {"plugin.py": plugin()}))
    write(installed_folder(bot.config()), {"ping/plugin.py": "import missing_module"})
    await command("plugins", "remove", "ping")
    await bot.start()
    assert "ping" not in bot.host.plugins.plugins
