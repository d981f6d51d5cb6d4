"""The docs' Python runs, their TOML is valid config, and their links lead somewhere.

Each Python block runs by itself, and may use `await` at the top. The current folder holds a `replylane.toml`
that points at the simulators. A `register` is loaded into a host. A block headed `# test_x.py` goes to pytest.
"""

import ast
import asyncio
import inspect
import re
import subprocess
import sys
import tomllib
from dataclasses import replace
from urllib.parse import unquote

import pytest
import tomlkit
from pages import FENCE, ROOT, blocks, file_name, save_files

from replylane.hooks import PluginApi
from replylane.host import load_config
from replylane.host.inbound.accounts.plans import BUILT_IN, plan_accounts

PAGES = sorted(
    str(page.relative_to(ROOT))
    for pattern in ("*.md", "docs/**/*.md", "examples/*.md")
    for page in ROOT.glob(pattern)
)


def each_block(language, keep=lambda block: True):
    return [
        pytest.param(block, id=f"{page}#{number}")
        for page in PAGES
        for number, block in enumerate(blocks(page, language), 1)
        if keep(block)
    ]


def is_test(block):
    return (file_name(block) or "").rpartition("/")[2].startswith("test_")


@pytest.mark.sqlite_only
@pytest.mark.parametrize("block", each_block("python", lambda block: not is_test(block)))
async def test_python_runs(block, bot, monkeypatch):
    monkeypatch.chdir(bot.folder)
    (bot.folder / "replylane.toml").write_text(tomlkit.dumps(bot.tree()))
    code, names = compile(block, "<docs>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), {"__name__": "docs"}
    async with asyncio.timeout(20):
        if code.co_flags & inspect.CO_COROUTINE:
            await eval(code, names)
        else:
            await asyncio.to_thread(exec, code, names)
    assert not any(name.startswith("test_") for name in names), "head the block with `# test_name.py`"
    if "register" in names:
        await bot.start({"example": names["register"]})
        assert await bot.ask("/help")


@pytest.mark.parametrize("page", [page for page in PAGES if any(map(is_test, blocks(page, "python")))])
def test_the_tests_in_a_page_pass(page, tmp_path):
    save_files(page, tmp_path)
    packages = [str(file.parent.parent) for file in tmp_path.rglob("__init__.py")]
    options = [
        "-p",
        "replylane.host.testing",
        "--asyncio-mode=auto",
        "-o",
        f"pythonpath=. {' '.join(packages)}",
    ]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("block", each_block("toml"))
def test_toml_is_valid_config(block, tmp_path):
    if file_name(block) == "pyproject.toml":
        assert tomllib.loads(block)
        return
    variables = {}
    for number, name in enumerate(re.findall(r"\$\{(\w+)\}", block), 1):
        variables[name] = "postgresql://localhost/bot" if "URL" in name else f"{number}234567:{'a' * 35}"
    (tmp_path / "replylane.toml").write_text(block, "utf-8")
    config = load_config(tmp_path / "replylane.toml", variables)
    # A block about other keys may leave the token out.
    ours = {key: each for key, each in config.accounts.items() if key[0] in BUILT_IN}
    for number, (key, account) in enumerate(ours.items()):
        if key[0] in ("telegram", "discord"):
            account.settings.model_extra.setdefault("token", f"{number}7654321:{'b' * 35}")
    plan_accounts(replace(config, accounts=ours), {})


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    broken = []
    for link in set(re.findall(r"\]\((?!\w+:)([^)\s]+)", re.sub(r"`[^`\n]*`", "", prose(ROOT / page)))):
        path, _, anchor = unquote(link).partition("#")
        target = (ROOT / page).parent / path if path else ROOT / page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_plugin_pages_name_the_whole_api():
    text = (ROOT / "docs/plugins.md").read_text("utf-8") + (ROOT / "docs/plugin-api.md").read_text("utf-8")
    assert [
        name for name in dir(PluginApi) if name[0] != "_" and not re.search(rf"api\.{name}\b", text)
    ] == []
