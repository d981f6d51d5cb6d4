"""One use of each feature, for `bench.features`. A case starts its host, and gives its size and the use."""

import asyncio
import io
import itertools
import random
import signal
import statistics
import sys
import time
from pathlib import Path

from PIL import Image

from replylane.hooks import ChatMessage
from replylane.host.features.memory.notes import Notes
from replylane.host.store import Store, database_for
from replylane.host.testing import OWNER, SimulatedMedia, SimulatedSearch, Upload, until

from .stage import ANSWER_SECONDS, PROBE, TOOL, Stage, Use

RUNS = 3
LINE = "The tenant pays the rent on the third of each month, and keeps the garden in good order.\n"
MCP_SERVER = str(Path(__file__).parents[1] / "tests/tools/mcp_example.py")
ROOMY = {"context_window": 2_000_000}


async def measure_use(use, times):
    """CPU counts the host's and its children's. Each includes the probe's.

    A stall is CPU time in which the loop served nobody else.
    """

    def cpu_ms():
        [host] = stage.processes()
        return stage.exact_cpu_ms() + sum(host.cpu_times()[2:4]) * 1000

    async with Stage() as stage:
        size, act = await use(stage, times)
        await asyncio.sleep(0.3)
        start, cpu, waits = len(stage.probed()), [], []
        for _ in range(1 + RUNS):
            before, began = cpu_ms(), time.perf_counter()
            await act()
            waits.append((time.perf_counter() - began) * 1000)
            await asyncio.sleep(0.02)  # the turn's last commit follows its answer
            cpu.append(cpu_ms() - before)
        ended = len(stage.probed())
        await until(lambda: len(stage.probed()) > ended)
        stall = max(sample["busy_ms"] for sample in stage.probed()[start:])
        return size, cpu[0], statistics.median(cpu[1:]), statistics.median(waits[1:]), stall


async def start(stage, *sources, plugins=None, **config):
    stage.kit.tree(plugins=plugins or {})
    await stage.start(plugins=[PROBE, *sources], **config)


def write_skills(stage, count):
    """Gives the config's table."""
    for number in range(count):
        (folder := stage.folder / f"skills/skill-{number}").mkdir(parents=True)
        (folder / "SKILL.md").write_text(f"---\nname: {folder.name}\ndescription: {LINE}---\n{LINE * 30}")
    return {"paths": ["skills"]}


async def store_of(stage):
    return await stage.enter(Store(database_for(stage.kit.config())))


async def plain_turn(stage, times):
    await start(stage)
    stage.reply_bytes *= times
    return f"{stage.reply_bytes:,} characters", lambda: stage.ask(OWNER)


async def tool_calls(stage, times):
    await start(stage, TOOL, tools={"everyone": ["add"]}, model=ROOMY)
    calls = [Use("add", str(number + 1), a=1, b=number) for number in range(100 * times)]
    return f"{len(calls):,} in one answer", lambda: stage.ask(stage.new_chat(), *calls)


async def notes(stage, times):
    await start(stage)
    table = Notes(await store_of(stage), f"telegram:{OWNER}")
    for number in range(20 * times):
        await table.add(f"{number}: {LINE}")
    search = Use("memory_search", f"of {20 * times} notes", query="garden rent")
    return f"a search of {20 * times}", lambda: stage.ask(OWNER, search)


async def earlier_talk(stage, times):
    await start(stage)
    await stage.ask(OWNER)
    sessions = (await store_of(stage)).sessions
    session = await sessions.current(f"agent:main:telegram:default:direct:{OWNER}")
    said = [ChatMessage(("user", "assistant")[n % 2], f"{n}: {LINE * 3}") for n in range(1000 * times)]
    session.window_start, session.summary = session.message_count + len(said), "Small talk."
    await sessions.save(session, said)
    search = Use("memory_search", "From earlier", query="when is the rent for the garden due")
    return f"a search of {len(said):,} messages", lambda: stage.ask(OWNER, search)


async def reminders(stage, times):
    await start(stage, cron={"jobs_per_sender": 1000})
    phrases = ("tomorrow at 9am", "next friday 17:30", "morgen um 9 Uhr", "3 march at 8pm", "в пятницу в 9")
    numbers = itertools.count()

    def add():
        jobs = zip(itertools.islice(numbers, times), itertools.cycle(phrases))
        return stage.ask(
            OWNER, *(Use("cron", "Added", action="add", prompt=f"Job {n}", at=at) for n, at in jobs)
        )

    return f"{times} set in words", add


async def character(stage, times):
    (stage.folder / "workspace").mkdir()
    (stage.folder / "workspace/SOUL.md").write_text(LINE * 20 * times)
    await start(stage, workspace="workspace")
    return f"{len(LINE) * 20 * times / 1000:.0f} KB", lambda: stage.ask(OWNER)


async def skills(stage, times):
    await start(stage, skills=write_skills(stage, 50 * times))
    return f"one read of {50 * times}", lambda: stage.ask(OWNER, Use("read_skill", "tenant", name="skill-7"))


def _photo(width, height):
    small = (width // 8, height // 8)
    noise = Image.frombytes("RGB", small, random.Random(1).randbytes(small[0] * small[1] * 3))
    noise.resize((width, height)).save(output := io.BytesIO(), "JPEG")
    return Upload("photo.jpg", "image/jpeg", output.getvalue())


async def photo(stage, times):
    await start(stage)
    width, height = (1280, 960) if times == 1 else (4032, 3024)
    upload = _photo(width, height)
    return f"{width * height / 1e6:.1f} megapixels", lambda: stage.ask(stage.new_chat(), uploads=(upload,))


async def album(stage, times):
    await start(stage)
    uploads = (_photo(1280, 960),) * times
    return f"{times} photos", lambda: stage.ask(stage.new_chat(), uploads=uploads)


async def after_photos(stage, times):
    await start(stage)
    await stage.ask(OWNER, uploads=(_photo(1280, 960),) * times)
    return f"a question about {times}", lambda: stage.ask(OWNER)


async def text_file(stage, times):
    await start(stage)
    upload = Upload("lease.txt", "text/plain", f"{LINE * 11_000 * times}Signed in Lyon.".encode())
    search = Use("read_attachment", "Lyon", attachment=1, search="signed")
    return f"{times} MB, sent and searched", lambda: stage.ask(stage.new_chat(), search, uploads=(upload,))


async def group_talk(stage, times):
    await start(stage, channel={"group_policy": "open"})
    group = stage.kit.chat.group()

    def mention():
        for member in range(20 * times):
            stage.kit.chat.say(10_000 + member, LINE, chat=group)
        return stage.ask(OWNER, chat=group, mention=True)

    return f"{20 * times} lines and a mention", mention


async def group_rules(stage, times):
    groups = [stage.kit.chat.group() for _ in range(100 * times)]
    await start(stage, channel={"groups": {str(group): {"staff": ["7"]} for group in groups}})
    return f"a mention in one of {len(groups):,}", lambda: stage.ask(OWNER, chat=groups[-1], mention=True)


async def languages(stage, times):
    await start(stage)
    readers = itertools.cycle({"de": "Modell", "ru": "Модель", "es": "Modelo", "zh": "模型"}.items())

    async def statuses():
        for language, word in itertools.islice(readers, times):
            await stage.tell(stage.new_chat(), "/status", word, language=language)

    return f"/status for {times} not in English", statuses


async def web_search(stage, times):
    search = await stage.enter(SimulatedSearch())
    await start(stage, tools={"web_search": search.settings("brave")})
    calls = [Use("web_search", "A simulated page", query=f"rent {number}") for number in range(times)]
    return f"{times} a turn", lambda: stage.ask(OWNER, *calls)


async def speech(stage, times):
    media = await stage.enter(SimulatedMedia())
    await start(stage, speech=media.speech_settings)
    await stage.tell(OWNER, "/voice on", "")
    stage.reply_bytes = 300 * times

    async def hear():
        before = len(stage.kit.chat.chats[OWNER])
        await stage.ask(OWNER)
        await until(lambda: any(message.upload for message in stage.kit.chat.messages(OWNER)[before:]))

    return f"{stage.reply_bytes:,} characters", hear


async def drawing(stage, times):
    media = await stage.enter(SimulatedMedia())
    media.picture += bytes(500_000 * times)
    await start(stage, images=media.image_settings)
    return f"{times / 2} MB", lambda: stage.ask(OWNER, Use("draw", "", prompt="A garden"))


async def commands(stage, times):
    await start(stage, tools={"exec": {"enabled": True, "allow": ["seq *"]}})
    count = Use("exec", "1\n2\n3", command=f"seq {10_000 * times}")
    return f"{10_000 * times:,} lines of output", lambda: stage.ask(OWNER, count)


async def mcp(stage, times):
    await start(stage, tools={"mcp": {"demo": {"command": sys.executable, "args": [MCP_SERVER]}}})
    # This tool is read-only, so no call waits for an owner. Its result is the server's process id.
    [server] = await until(lambda: stage.processes()[0].children())
    calls = [Use("demo__pid", str(server.pid), text=f"call {number}") for number in range(times)]
    return f"{times} a turn", lambda: stage.ask(OWNER, *calls)


async def paste(stage, times):
    await start(stage, model=ROOMY)

    async def send():
        words, answered = stage.question()
        stage.kit.telegram.paste(stage.new_chat(), LINE * 90 * times + words)
        async with asyncio.timeout(ANSWER_SECONDS):
            await answered

    return f"{len(LINE) * 90 * times / 1000:.0f} KB in pieces", send


async def hand_off(stage, times):
    await start(stage, plugins={"entries": {"handoff": {}}})
    for _ in range(10 * times):
        await stage.tell(stage.new_chat(), "/human", "")
    return f"a turn while {10 * times} wait for staff", lambda: stage.ask(stage.new_chat())


async def reload(stage, times):
    groups = {str(stage.kit.chat.group()): {"staff": ["7"]} for _ in range(100 * times)}
    await start(stage, channel={"groups": groups}, skills=write_skills(stage, 50 * times))
    [host] = stage.hosts

    async def hang_up():
        before = host.log.count("reloaded")
        host.send_signal(signal.SIGHUP)
        await until(lambda: host.log.count("reloaded") > before)
        await stage.ask(OWNER)

    return f"{len(groups):,} groups and {50 * times} skills", hang_up


USES = (
    *(
        plain_turn,
        tool_calls,
        notes,
        earlier_talk,
        reminders,
        character,
        skills,
        photo,
        album,
        after_photos,
    ),
    *(text_file, group_talk, group_rules, languages, web_search, speech, drawing, commands),
    *(mcp, paste, hand_off, reload),
)
