"""An agent's `knowledge`, as its model meets it."""

import re
import shutil
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from replylane.host.admin.knowledge_checks import check_knowledge
from replylane.host.config import ConfigError
from replylane.host.features.knowledge import library
from replylane.host.features.knowledge.passages import split
from replylane.host.testing import USER, Answer, call, until

pytestmark = pytest.mark.sqlite_only

INSTALL = """---
title: Setting up
---
## On Windows

```sh
# no heading
winget install acme
```

## On Linux

Set ACME_HOME, and unpack the tarball.
"""


@pytest.fixture
def docs(bot, monkeypatch):
    monkeypatch.setattr(library, "LOOK_SECONDS", 0.02)
    monkeypatch.setattr(library, "RETRY_SECONDS", 0.02)
    (folder := bot.folder / "docs" / "guide").mkdir(parents=True)
    (folder / "install.md").write_bytes(INSTALL.replace("\n", "\r\n").encode("utf-8-sig"))
    return folder.parent


async def use(bot, tool="search_docs", **arguments):
    bot.model.reply(Answer(tool_calls=[call(tool, **arguments)]), "Done.")
    await bot.ask("A question")
    return bot.model.requests[-1].tool_results[-1]


async def pages(bot, query):
    return re.findall(r"^\[file: (.+?) \|", await use(bot, query=query), re.MULTILINE)


async def until_first(bot, query, page):
    while (await pages(bot, query))[:1] != ([page] if page else []):
        await bot.ask("/new")


async def test_each_kind_of_file_is_found_and_named_and_nothing_else_is(bot, docs):
    shutil.copy(Path(__file__).parents[1] / "documents/files/lease.docx", docs)
    (docs / "index.html").write_text("<html><nav>winget</nav><h1>Refunds</h1><p>Within 14 days.</p>")
    (docs / "zh.md").write_text("# 账户\n\n如果忘记密码，请点击重置链接。", "utf-16")
    (docs / "ja.txt").write_text("パスワードを忘れた場合は再設定してください。猫", "utf-8")
    (docs / "ru.md").write_text("# Оплата\n\nПодписка продлевается сама.", "utf-8")
    (docs / "mixed.md").write_text("修改youer服务端的计划", "utf-8")
    (docs / "long.md").write_text("\n\n".join(f"Step {n}: " + "walk " * 200 for n in range(9)))
    (docs / ".env").write_text("hunter2")
    (bot.folder / "private").mkdir()
    (bot.folder / "private/notes.md").write_text("hunter2")
    (docs / "link.md").symlink_to(bot.folder / "private/notes.md")
    (docs / "linked").symlink_to(bot.folder / "private")
    folder = {"path": "docs", "url": "https://acme.test/{page}/"}
    other = {"serves": ["telegram:default:6"]}
    await bot.start(agent={"knowledge": [folder], "tools": []}, agents={"other": other})

    assert (await use(bot, query="How do I use winget?")).startswith(
        "[file: guide/install.md | part: 1 | heading: Setting up > On Windows | "
        "link: https://acme.test/guide/install/#on-windows]"
    )
    assert "link: https://acme.test/]" in await use(bot, query="refund")
    for query, page in {
        "tenant rent": "lease.docx",
        "密码忘了怎么办": "zh.md",
        "ﾊﾟｽﾜｰﾄﾞ再設定": "ja.txt",
        "猫": "ja.txt",
        "youer": "mixed.md",
        "计划": "mixed.md",
        "отменить подписку": "ru.md",
        'acme_home" OR (title: NEAR* -\0': "guide/install.md",
    }.items():
        assert (await pages(bot, query))[0] == page
    assert await pages(bot, "hunter2") == await pages(bot, "?!") == []
    assert "no such file" in await use(bot, "read_docs", file="../private/notes.md")
    assert "part=7" in await use(bot, "read_docs", file="long.md")
    assert re.findall(r"Step (\d)|goes on", await use(bot, "read_docs", file="long.md", part=7)) == [*"678"]

    await bot.ask("Hello", user=6)
    assert "search_docs" not in f"{bot.model.requests[-1].tools} {bot.model.requests[-1].system}"


async def test_the_index_follows_changes_and_is_built_again_when_damaged(bot, docs):
    await bot.start(agent={"knowledge": ["docs"]})
    assert await pages(bot, "tarball") == ["guide/install.md"]
    (docs / "broken.pdf").write_bytes(b"%PDF-1.7 cut off")
    (docs / "guide/install.md").write_text("Use the snap.")
    await until_first(bot, "snap", "guide/install.md")
    assert await pages(bot, "tarball") == []
    (docs / "guide").rename(docs / "howto")
    await until_first(bot, "snap", "howto/install.md")
    assert [each.detail for each in await check_knowledge(bot.host.config)] == [
        "1 of 2 files",
        "broken.pdf is left out: it is damaged or incomplete",
    ]
    (docs / "broken.pdf").unlink()

    await bot.stop()
    [index] = (bot.folder / "state/knowledge").glob("*.db")
    index.write_bytes(b"damaged" * 1000)
    await bot.start()
    assert await pages(bot, "snap") == ["howto/install.md"]


async def test_embeddings_find_other_words_and_their_outage_leaves_the_words(bot, docs, caplog):
    (docs / "billing.md").write_text("# Refunds\n\n" + "Ask within 14 days. " * 40)
    embedded, server = [], {"is_up": True, "padding": 0}

    async def embeddings(request):
        texts = (await request.json())["input"]
        if not server["is_up"] or len(texts) > 2 or max(map(len, texts)) > 500:
            return web.json_response({"error": "no"}, status=400 if server["is_up"] else 503)
        embedded.extend(texts)
        signs = [1.0 if re.search("Refund|money", text) else -1.0 for text in texts]
        vectors = [[sign, 0.5] + [0.1] * server["padding"] for sign in signs]
        return web.json_response(
            {
                "data": [{"index": n, "embedding": v} for n, v in enumerate(vectors)][::-1],
                "usage": {"prompt_tokens": 1000},
            }
        )

    app = web.Application()
    app.router.add_post("/v1/embeddings", embeddings)
    async with TestServer(app) as endpoint:
        settings = {"name": "tiny", "base_url": str(endpoint.make_url("/v1")), "price": 2}
        await bot.start(agent={"knowledge": ["docs"]}, embeddings=settings)
        await until_first(bot, "money back", "billing.md")
        asker, index = [await bot.host.store.usage.today(each) for each in (f"telegram:{USER}", "docs")]
        assert asker.cost >= 0.002 and index.cost >= 0.004 and index.tokens == 0

        (docs / "guide/install.md").write_text(INSTALL.replace("tarball", "archive"))
        await bot.restart()
        await until_first(bot, "archive", "guide/install.md")
        assert sum("winget" in text for text in embedded) == 1

        server["padding"] = 9  # another model under the same name
        await until_first(bot, "money back", "billing.md")
        assert sum("winget" in text for text in embedded) == 2

        server["is_up"] = False
        assert await pages(bot, "winget") == ["guide/install.md"]
        assert any("words alone" in step.outcome for step in await bot.trace())
        assert "HTTP 503" in (await check_knowledge(bot.host.config))[-1].detail

        await bot.restart(limits={"daily_cost": 0.001})
        await until(lambda: "words alone: the daily cap is reached" in caplog.text)
        await bot.stop()


@pytest.mark.parametrize(
    ("folder", "words"), [("nowhere", "is not a folder"), (".", "everyone could then search")]
)
async def test_a_wrong_folder_is_refused(bot, folder, words):
    with pytest.raises(ConfigError, match=words):
        await bot.start(agent={"knowledge": [folder]})


def test_headings_of_restructured_text_nest_by_first_use():
    page = "=====\nTitle\n=====\n\nOne\n~~~\n\nA::\n\n    # code\n\nDeep\n----\n\nB\n\nTwo\n~~~\n\nC"
    passages = split(page, "page.rst")
    assert [each.heading for each in passages] == ["Title > One", "Title > One > Deep", "Title > Two"]
    assert "\n\n".join(each.text for each in passages) == page
