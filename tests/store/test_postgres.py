import asyncio
import contextlib
import sqlite3

import pytest
from postgres_server import PASSWORD
from sample_documents import image

from replylane.host import parse_config
from replylane.host import store as store_package
from replylane.host.store import StoreError, database_for, postgres_pipeline
from replylane.host.store.postgres import Postgres
from replylane.host.testing import Bot, HostProcess, Upload


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda url: url.replace(PASSWORD, "wrong-" + PASSWORD), "password authentication failed"),
        (lambda url: url.replace("/postgres?", "/nothing?"), '"nothing" does not exist'),
        (lambda url: url.replace("postgresql://", "mysql://"), "must start with postgresql://"),
        (lambda url: url.replace(PASSWORD, PASSWORD + "/x"), "not a valid URL"),
        (lambda url: url + "&sslmode=nonsense", "invalid sslmode"),
    ],
)
async def test_a_wrong_url_names_the_cause_and_never_the_password(tmp_path, postgres, change, cause):
    done = await HostProcess(tmp_path, {"store": {"url": change(postgres.new_store())}}).command("run")
    assert done.code != 0
    assert cause in done.err
    assert PASSWORD not in done.err
    assert "Traceback" not in done.err


def test_a_missing_driver_names_the_extra(monkeypatch):
    monkeypatch.setattr(store_package, "find_spec", lambda name: None)
    with pytest.raises(StoreError, match="`postgres` extra"):
        database_for(parse_config({"store": {"url": "postgresql://localhost/x"}}))


@contextlib.asynccontextmanager
async def cutting_proxy(port, cuts):
    """Passes a connection on, but drops it at the next COMMIT: before the server has it, or after."""

    async def serve(reader, writer):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)

        async def pump(source, sink):
            while data := await source.read(65536):
                cut = cuts.pop() if cuts and sink is to_server and b"COMMIT" in data else None
                if cut:
                    writer.transport.abort()
                if cut != "before":
                    sink.write(data)
            sink.close()

        await asyncio.gather(pump(reader, to_server), pump(from_server, writer), return_exceptions=True)

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield server.sockets[0].getsockname()[1]


@pytest.mark.parametrize("cut", ["before", "after"])
async def test_a_commit_whose_answer_is_lost_takes_effect_exactly_once(postgres, cut, monkeypatch):
    cuts = []
    monkeypatch.setattr(postgres_pipeline, "MAX_PREPARED", 0)  # so that the proxy sees each COMMIT's text
    async with cutting_proxy(postgres.port, cuts) as port:
        db = Postgres(postgres.new_store().replace(f":{postgres.port}/", f":{port}/") + "&sslmode=disable")
        await db.open()
        db.enroll("host")
        await db.write("INSERT INTO signals VALUES ('first', '')")
        cuts.append(cut)

        assert len(await db.fetch("INSERT INTO signals VALUES ('second', '') RETURNING 1")) == 1

        assert not cuts
        assert [topic for (topic,) in await db.fetch("SELECT topic FROM signals")] == ["first", "second"]
        await db.close()


async def test_one_command_moves_a_bot_from_sqlite_with_its_history_and_approvals(tmp_path, postgres):
    async with Bot(tmp_path) as bot:
        await bot.start(channel={"dm_policy": "pairing"})
        await bot.operator.pairing.approve("5", by="test")
        await bot.ask("remember \0 😀", uploads=(Upload("a.png", "image/png", image()),))
        url = postgres.new_store()
        command = HostProcess(tmp_path, bot.tree() | {"store": {"url": url}}).command
        assert "another replylane host is running" in (await command("copy-store")).err
        await bot.stop()

        copied, again = await command("copy-store"), await command("copy-store")

        assert "verifying transcript: 2 of 2" in copied.out
        assert "is in use" in again.err
        await bot.start(store={"url": url})
        assert await bot.ask("again") == ["You said: again"]
        first = bot.model.requests[-1].messages[0]
        assert first.content.startswith("remember \0 😀") and first.images[0].data == image()


async def test_a_copy_that_does_not_read_back_the_same_leaves_nothing(tmp_path, postgres):
    async with Bot(tmp_path) as bot:
        await bot.start()
        await bot.ask("hi")
    with contextlib.closing(sqlite3.connect(tmp_path / "state/replylane.db")) as file, file:
        file.execute("UPDATE traces SET sender = x'31'")  # SQLite keeps the bytes; PostgreSQL makes them text
    command = HostProcess(tmp_path, {"store": {"url": postgres.new_store()}}).command

    assert "did not read back the same" in (await command("copy-store")).err
    assert "no sessions" in (await command("sessions", "list")).out
