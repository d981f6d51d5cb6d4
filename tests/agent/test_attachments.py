"""Files in a conversation: what the model gets, what is kept, and who can reach it."""

import json
import re
import time

import pytest
from agent_kit import Tools, calls, gone_from_disk, key_of, on, on_disk, seen
from sample_documents import colour_of, image, pdf, workbook

from replylane.hooks import ToolContext, replace
from replylane.host.agent.files import RECENT_TURNS
from replylane.host.store.retention import DAY, prune
from replylane.host.testing import USER, HostProcess, Upload, until

TOOL = "read_attachment"
LINES = [f"Line {number} of the report, with ünïcode" for number in range(3000)]
LONG = Upload("report.txt", "text/plain", "\n".join([*LINES, "The code is 4711"]).encode())
NOTE = Upload("note.txt", "text/plain", b"The code is 4711")
PHOTO = Upload("bill.png", "image/png", image("red"))


async def start(bot, *plugins, **more):
    bot.model.respond = lambda request: "ok"
    await bot.start(
        *plugins, model={**bot.model.settings, "context_window": 32_000, **more.pop("model", {})}, **more
    )


async def use(bot, name, user=USER, **arguments):
    """The tool's result. After a long prompt, the last request may be a test of the model's window."""
    bot.model.reply(calls(name, **arguments), "done")
    await bot.ask("go", user)
    return next(each for each in reversed(bot.model.requests) if each.system).tool_results[-1]


def in_view(bot):
    return [colour_of(each) for message in bot.model.requests[-1].messages for each in message.images]


def has_tool(bot):
    return TOOL in bot.model.requests[-1].tools


async def kept(bot):
    await bot.idle()
    rows = await bot.host.store.db.fetch("SELECT number FROM attachments ORDER BY id")
    [(with_pieces,)] = await bot.host.store.db.fetch("SELECT count(DISTINCT id) FROM attachment_pieces")
    assert with_pieces == len(rows)
    return [number for (number,) in rows]


async def test_a_pdf_and_a_mislabelled_image(bot, each_platform):
    await start(bot, model=bot.model.anthropic_settings)
    await bot.ask("When?", uploads=(Upload("a", "application/octet-stream", pdf([["Rent is due"]])),))
    assert "[Page 1]\nRent is due" in bot.model.requests[-1].prompt and not has_tool(bot)
    await bot.ask("What?", uploads=(Upload("shot.png", "image/webp", PHOTO.data),))
    assert [each.mime_type for each in bot.model.requests[-1].messages[-1].images] == ["image/png"]


@pytest.mark.sqlite_only
async def test_a_page_that_is_sent_comes_with_its_source(bot):
    await start(bot)
    page = '<html><script>function go() {}</script><h1>Shop</h1><button onclick="goo()">Buy</button>'
    await bot.ask("Why does my button fail?", uploads=(Upload("index.html", "text/html", page.encode()),))
    assert "# Shop" in bot.model.requests[-1].prompt and page in bot.model.requests[-1].prompt


async def test_a_long_file_can_be_read_to_its_end_and_searched_after_a_restart(bot):
    await start(bot)
    await bot.ask("", uploads=(NOTE,))
    assert not has_tool(bot)
    await bot.ask("Sum it up", uploads=(LONG,))
    first = bot.model.requests[-1].prompt
    assert has_tool(bot) and LINES[0] in first and "4711" not in first and "attachment=2" in first
    await bot.restart(model={**bot.model.settings, "context_window": 200_000})
    text, offset = "", 0
    while offset is not None:
        part = await use(bot, TOOL, attachment=2, offset=offset)
        more = re.search(r"\n\[\d+ more characters: read on with offset=(\d+)\.\]$", part)
        text += part[: more.start()] if more else part
        offset = more and int(more[1])
    assert text == LONG.data.decode()
    assert (
        await use(bot, TOOL, attachment=2, search="IS the") == f"[offset {len(text) - 16}] The code is 4711"
    )
    matches = await use(bot, TOOL, attachment=2, search="report")
    assert matches.endswith(f"[40 of 3000 matches: search on with offset={text.index(LINES[40])}.]")
    assert "2: report.txt" in await use(bot, TOOL)


async def test_the_sender_is_told_if_the_rest_is_out_of_the_models_reach(bot):
    await start(bot, agent={"tools": []})
    assert await bot.ask("", uploads=(LONG,)) == ["I could read only a part of report.txt.", "ok"]
    assert TOOL not in bot.model.requests[-1].prompt


async def test_files_share_a_small_window(bot):
    await start(bot, model={"context_window": 8000})
    assert await bot.ask("", uploads=(LONG, NOTE, LONG)) == ["ok"]
    prompt = bot.model.requests[-1].prompt
    assert prompt.count(LINES[10]) == 2 and "[File note.txt]\nThe code is 4711\n" in prompt


async def test_no_other_conversation_reaches_a_file(bot):
    await start(bot)
    await bot.ask("", uploads=(LONG,))
    assert "no tool" in await use(bot, TOOL, user=6, attachment=1)
    await bot.ask("", 6, uploads=(Upload("a.txt", "text/plain", b"other words\n" * 9000),))
    assert "No line" in await use(bot, TOOL, user=6, attachment=1, search="4711")
    await bot.ask("/new")
    assert "no tool" in await use(bot, TOOL, attachment=1)


@pytest.mark.parametrize("dialect", ["settings", "anthropic_settings"])
async def test_a_recent_image_stays_in_view_and_an_older_one_is_called_back(bot, dialect):
    await start(bot, model=getattr(bot.model, dialect))
    await bot.ask("", uploads=(PHOTO, Upload("b.png", "image/png", image("blue"))))
    for _ in range(RECENT_TURNS):
        await bot.ask("And the total?")
        assert in_view(bot) == ["red", "blue"] and not has_tool(bot)
    await bot.ask("Something else")
    assert in_view(bot) == [] and "no longer shown] (attachment 2)" in seen(bot)[0]
    bot.model.reply(calls(TOOL, attachment=2), "It is blue")
    assert await bot.ask("The second photo again") == ["It is blue"]
    assert in_view(bot) == ["blue"]


async def test_a_scan_goes_as_pictures_and_its_later_pages_on_request(bot):
    scan = Upload("scan.pdf", "application/pdf", pdf([image("red", "JPEG")] * 11 + [image("blue", "JPEG")]))
    await start(bot)
    bot.model.reply(calls(TOOL, attachment=1, picture=12), "ok")
    await bot.ask("", uploads=(scan,))
    assert set(in_view(bot)[:-1]) == {"red"} and in_view(bot)[-1] == "blue"
    assert "are not shown" in bot.model.requests[0].prompt
    await bot.restart(model={**bot.model.settings, "vision": False})
    assert "it is a scan, and this model cannot see" in (await bot.ask("", uploads=(scan,)))[0]


async def test_a_damaged_file_is_named_to_both_sides(bot, each_platform):
    await start(bot)
    broken = Upload("a.pdf", "application/pdf", pdf([["words"]])[:200])
    notice, _ = await bot.ask("Read it", uploads=(broken,))
    assert notice == "I could not read a.pdf: it is damaged or incomplete."
    assert "a.pdf, could not be read" in bot.model.requests[-1].prompt


async def test_files_go_with_their_session_their_age_and_the_quotas(bot):
    await start(bot, retention={"attachment_bytes": 100_000, "attachment_total_bytes": 150_000})
    for _ in range(3):
        await bot.ask("", uploads=(NOTE,))
    assert await kept(bot) == [2, 3]
    await bot.ask("", 6, uploads=(NOTE, NOTE))
    assert await kept(bot) == [3, 1, 2]
    store, retention = bot.host.store, bot.host.config.settings.retention
    await store.sessions.delete(await store.sessions.current(key_of(6)))
    await prune(store.db, retention, time.time() + 29 * DAY)
    assert await kept(bot) == [3]
    await prune(store.db, retention, time.time() + 31 * DAY)
    assert await kept(bot) == []


def redact(event):
    return {"message": replace(event.message, content=event.message.content.replace("4711", "####"))}


def block(event):
    return {"outcome": "block", "reason": "a code"} if "4711" in event.prompt else None


@pytest.mark.parametrize("upload", [NOTE, LONG], ids=["short", "past the beginning"])
@pytest.mark.parametrize(
    "guard",
    [
        on("before_message_write", redact),
        on("before_message_write", lambda event: {"block": True}),
        on("before_agent_run", block),
    ],
    ids=["redacted", "not written", "blocked"],
)
async def test_a_file_never_undoes_a_guard(bot, guard, upload):
    await start(bot, guard)
    await bot.ask("Look", uploads=(upload,))
    assert await kept(bot) == []
    assert await gone_from_disk(bot, "code is 4711")


@pytest.mark.sqlite_only
async def test_a_guard_that_changes_only_the_caption_leaves_the_files(bot):
    await start(bot, on("before_message_write", redact))
    await bot.ask("My code is 4711", uploads=(PHOTO,))
    await bot.ask("", uploads=(Upload("a.txt", "text/plain", b"harmless"),))
    assert await kept(bot) == [1, 2] and await on_disk(bot, "IHDR")


async def test_a_long_file_that_the_guard_passes_whole_is_kept(bot):
    await start(bot, on("before_message_write", redact))
    await bot.ask("Look", uploads=(Upload("a.txt", "text/plain", LONG.data.replace(b"4711", b"0815")),))
    bot.model.reply(calls(TOOL, attachment=1, search="0815"), "found")
    await bot.ask("And the code?")
    assert "The code is 0815" in bot.model.requests[-1].tool_results[-1]


async def test_a_file_with_a_configured_secret_is_not_kept(bot):
    await start(bot, transcription={**bot.model.transcription_settings, "api_key": "sk-a-long-enough-secret"})
    await bot.ask("", uploads=(Upload("a.txt", "text/plain", LONG.data + b" sk-a-long-enough-secret"),))
    assert await kept(bot) == []


async def test_a_turn_that_is_resumed_keeps_its_files(bot):
    tools = Tools()
    await start(bot, {"tools": tools.register}, limits={"shutdown_seconds": 0.01})
    bot.model.reply(calls("wait"), calls(TOOL, attachment=1, search="4711"), "found")
    bot.chat.say(USER, "Look", uploads=(LONG,))
    await until(lambda: tools.ran)
    await bot.restart()
    await bot.chat.wait_for(USER, "found")
    assert "The code is 4711" in bot.model.requests[-1].tool_results[-1]
    await bot.ask("", uploads=(NOTE,))
    assert await kept(bot) == [1, 2]


async def test_plugins_get_the_bytes_as_they_were_sent(bot, each_platform):
    large = Upload("large.bmp", "application/octet-stream", image(kind="BMP", size=(700, 700)))
    track = Upload("run.fit", "application/octet-stream", bytes(range(256)) * 4096)
    got = []

    def register(api):
        @api.tool
        def weigh(ctx: ToolContext) -> str:
            """Look at the files."""
            files = api.attachments(ctx.session_id)
            got.extend((each.name, api.read_attachment(ctx.session_id, each.number)) for each in files)
            with pytest.raises(LookupError):
                api.read_attachment(ctx.session_id, 3)
            return "weighed"

        @api.command("size")
        async def size(call):
            return str(len(await api.download(call.conversation, call.message.attachments[0])))

    await start(bot, register)
    bot.model.reply(calls("weigh"), "ok")
    await bot.ask("Weigh these", uploads=(large, track))
    assert bot.model.requests[-1].tool_results == ["weighed"]
    assert got == [(each.name, each.data) for each in (large, track)]
    assert await bot.ask("/size", uploads=(NOTE,)) == ["16"]


@pytest.mark.sqlite_only
async def test_the_host_loads_no_parser_even_for_a_file(bot):
    (bot.folder / "modules.py").write_text(
        "import json, sys\n"
        "def register(api):\n"
        "    api.command('modules')(lambda call: json.dumps(sorted({n.split('.')[0] for n in sys.modules})))\n"
    )
    files = (
        PHOTO,
        NOTE,
        Upload("a.pdf", "application/pdf", pdf([["Rent"]])),
        Upload("a.xlsx", "a/b", workbook([[7]])),
    )
    async with HostProcess(bot.folder, bot.tree(plugins={"paths": ["modules.py"]})):
        bot.chat.say(USER, "Read these", uploads=files)
        await bot.chat.wait_for(USER, "| 1 | 7 |")
        bot.chat.say(USER, "/modules")
        await bot.chat.wait_for(USER, "aiohttp")
    loaded = set(json.loads(bot.chat.shown(USER)[-1]))
    assert not loaded & {"PIL", "anydoc", "chardet", "pi_heif", "pylatexenc", "pypdfium2", "python_calamine"}
