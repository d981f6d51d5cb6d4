"""A real PostgreSQL on loopback, in a temporary folder. The benchmarks use it too."""

import contextlib
import glob
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg

from replylane.host.testing import free_port

PASSWORD = "postgres-test-password"


def find_programs():
    """The folder with `initdb` and `pg_ctl`, or None. Debian keeps them off the PATH."""
    found = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb")) or [shutil.which("initdb")]  # noqa: PTH207
    return found[-1] and Path(found[-1]).resolve().parent


def find_pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def connect_to_store(url):
    """A connection of the test's own to a `new_store()`. libpq takes no setting as a URL's parameter."""
    server, _, setting = url.partition("?")
    return psycopg.AsyncConnection.connect(server, options=f"-c {setting}", autocommit=True)


class PostgresServer:
    def __init__(self, *, durable=False, tls=False):
        """With `tls`, it has a self-signed `certificate` for localhost, and takes SCRAM logins only."""
        self._tls = tls
        self._programs = find_programs()
        self._durable = durable
        self._schemas = itertools.count(1)

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="replylane-postgres-"))
        (self._folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(self._folder, "postgres")
        self.port = free_port()
        # An ordinary locale, as users have: it sorts text differently from SQLite.
        locale = ("--locale=C.UTF-8", "--locale-provider=icu", "--icu-locale=en-US", "--encoding=UTF8")
        auth = "--auth=scram-sha-256" if self._tls else "--auth=password"
        self._run("initdb", "-D", "data", "-U", "test", "--pwfile=password", auth, "--no-sync", *locale)
        if self._tls:
            self.certificate = self._folder / "data/server.crt"
            request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=localhost"
            files = ("-keyout", "data/server.key", "-out", self.certificate)
            self._run(shutil.which("openssl"), *request.split(), *files)
        self.start()
        return self

    def __exit__(self, *error):
        self.stop(check=False)
        shutil.rmtree(self._folder)

    def start(self):
        options = (
            f"-p {self.port} -k '' -c listen_addresses=127.0.0.1 -c fsync={self._durable} -c ssl={self._tls}"
        )
        self._run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")

    def stop(self, check=True):
        """As a crash would: no pipeline, and no goodbye to clients."""
        self._run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop", check=check)

    @property
    def url(self):
        return f"postgresql://test:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    def new_store(self):
        """The URL of an empty schema, which is much quicker to make than a database."""
        schema = f"store{next(self._schemas)}"
        with psycopg.connect(self.url) as connection:
            connection.execute(f"CREATE SCHEMA {schema}")
        return f"{self.url}?search_path={schema}"

    @contextlib.contextmanager
    def pgbouncer(self, mode):
        """Gives the port of a PgBouncer in front of this server, on its default settings."""
        port = free_port()
        (self._folder / "users").write_text(f'"test" "{PASSWORD}"\n')
        (self._folder / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = users\npool_mode = {mode}\n"
        )
        user = "postgres" if os.geteuid() == 0 else None
        with subprocess.Popen(
            [find_pgbouncer(), "-q", "pgbouncer.ini"], cwd=self._folder, user=user
        ) as pooler:
            try:
                while True:
                    assert pooler.poll() is None, "PgBouncer did not start"
                    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                        break
                    time.sleep(0.02)
                yield port
            finally:
                pooler.kill()

    def _run(self, program, *arguments, check=True):
        user = "postgres" if os.geteuid() == 0 else None
        command = [self._programs / program, *arguments]
        done = subprocess.run(command, cwd=self._folder, user=user, capture_output=True, text=True)
        if check and done.returncode:
            raise RuntimeError(f"{program} failed: {done.stdout}{done.stderr}")
