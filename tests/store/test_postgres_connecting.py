"""Poolers, TLS, and the URLs that managed services hand out."""

import os
import socket

import pytest
from postgres_server import PASSWORD, PostgresServer, connect_to_store, find_pgbouncer

from replylane.host.store import StoreError
from replylane.host.store.postgres import Postgres
from replylane.host.testing import Bot, free_port, until


@pytest.fixture
def pgbouncer(postgres):
    if not find_pgbouncer():
        assert not os.environ.get("CI"), "PgBouncer is not installed"
        pytest.skip("PgBouncer is not installed")
    return postgres.pgbouncer


@pytest.fixture(scope="module")
def secure(postgres):
    with PostgresServer(tls=True) as server:
        yield server


@pytest.fixture(autouse=True)
def no_roots_of_the_users_own(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


async def ask(url, sql="SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"):
    db = Postgres(url)
    await db.open()
    try:
        return (await db.fetch(sql))[0][0]
    finally:
        await db.close()


def url_of(server, query, host="localhost"):
    return server.url.replace("127.0.0.1", host) + "?" + query.format(certificate=server.certificate)


async def test_behind_pgbouncer_the_timeouts_the_schema_and_signals_hold(tmp_path, postgres, pgbouncer):
    url = postgres.new_store()
    with pgbouncer("session") as port:
        async with Bot(tmp_path, store_url=url.replace(f":{postgres.port}/", f":{port}/")) as bot:
            await bot.start()
            assert await bot.ask("hi") == ["You said: hi"]
            names = ["idle_in_transaction_session_timeout", "lock_timeout", "statement_timeout"]
            values = [(await bot.host.store.db.fetch("SELECT current_setting($1)", n))[0][0] for n in names]
            assert values == ["3s", "4s", "8s"]
            assert await ask(url, "SELECT count(*) FROM sessions") == 1

            heard = []
            bot.host._signals.on("test", heard.append)
            other = Postgres(url)
            await other.open()
            await other.signal("test", "hello")
            await other.close()
            await until(lambda: heard == ["hello"])


async def test_a_pooler_in_transaction_mode_is_refused(tmp_path, postgres, pgbouncer):
    with pgbouncer("transaction") as port:
        async with Bot(
            tmp_path, store_url=postgres.new_store().replace(f":{postgres.port}/", f":{port}/")
        ) as bot:
            with pytest.raises(StoreError, match="transaction mode"):
                await bot.start()


@pytest.mark.parametrize(
    "query",
    [
        "sslmode=require&channel_binding=require",
        "sslmode=require&connect_timeout=10&keepalives=1&application_name=mine&options=-c%20work_mem%3D8MB",
        "sslmode=verify-full&sslrootcert={certificate}",
        "ssl=true",
    ],
)
async def test_a_managed_services_url_connects_over_tls(secure, query):
    assert await ask(url_of(secure, query)) is True


@pytest.mark.parametrize(
    "query", ["sslmode=verify-full", "sslrootcert=system", "sslmode=verify-full&sslrootcert=system"]
)
async def test_the_systems_roots_decide_where_the_url_names_no_others(secure, query, monkeypatch):
    with pytest.raises(StoreError, match="certificate verify failed"):
        await ask(url_of(secure, query))
    monkeypatch.setenv("SSL_CERT_FILE", str(secure.certificate))
    assert await ask(url_of(secure, query)) is True


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("sslmode=verify-full&sslrootcert={certificate}", "does not match host name"),
        ("sslmode=verify-full&sslrootcert=missing.pem", '"missing.pem" does not exist'),
        ("sslmode=require&sslrootcert=system", "weak sslmode"),
        ("sslmode=disable&channel_binding=require", "channel binding"),
        ("connect_timeout=soon", "connect_timeout"),
        ("pool_size=5", 'unrecognized configuration parameter "pool_size"'),
    ],
)
async def test_a_failure_names_its_cause(secure, query, cause):
    with pytest.raises(StoreError, match=cause) as raised:
        await ask(url_of(secure, query, "127.0.0.1"))
    assert PASSWORD not in str(raised.value)


async def test_a_server_without_tls_is_named_as_such(postgres):
    with pytest.raises(StoreError, match="does not support SSL"):
        await ask(postgres.new_store() + "&sslmode=require")


async def test_of_several_hosts_the_first_that_answers_is_used(postgres):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        others = f"127.0.0.1:{free_port()},127.0.0.1:{silent.getsockname()[1]},"
        url = postgres.new_store().replace("@", "@" + others) + "&connect_timeout=2"
        assert await ask(url, "SELECT inet_server_port()") == postgres.port


async def test_of_several_hosts_none_that_is_read_only_is_used(postgres):
    url = postgres.new_store().replace("@", f"@127.0.0.1:{free_port()},")
    with pytest.raises(StoreError, match=r"(?s)(?=.*session is read-only)(?=.*Connection refused)"):
        await ask(url + "&options=-c%20default_transaction_read_only%3Don")


async def test_a_commit_that_is_cut_off_outside_a_cluster_names_the_database_and_the_doubt(postgres):
    url = postgres.new_store()
    async with await connect_to_store(url) as own:
        await own.execute("""CREATE TABLE doomed (n int);
            CREATE FUNCTION die() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60); RETURN NULL; END';
            CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON doomed INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION die()""")
    db = Postgres(url)
    await db.open()
    with pytest.raises(StoreError, match=r"cannot use PostgreSQL at 127\.0\.0\.1.*may have taken effect"):
        await db.fetch("INSERT INTO doomed VALUES (1) RETURNING n")
    await db.close()
