"""A real PostgreSQL on loopback, in a temporary folder. The benchmarks use it too."""

import glob
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

PASSWORD = "postgres-test-password"


def find_programs():
    """The folder with `initdb` and `pg_ctl`, or None. Debian keeps them off the PATH."""
    found = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb")) or [shutil.which("initdb")]  # noqa: PTH207
    return found[-1] and Path(found[-1]).resolve().parent


class PostgresServer:
    def __init__(self, *, durable=False):
        self._programs = find_programs()
        self._durable = durable
        self._schemas = itertools.count(1)

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="replylane-postgres-"))
        (self._folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(self._folder, "postgres")
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        # An ordinary locale, as users have: it sorts text differently from SQLite.
        locale = ("--locale=C.UTF-8", "--locale-provider=icu", "--icu-locale=en-US", "--encoding=UTF8")
        self._run(
            "initdb", "-D", "data", "-U", "test", "--pwfile=password", "--auth=password", "--no-sync", *locale
        )
        self.start()
        return self

    def __exit__(self, *error):
        self.stop(check=False)
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self.port} -k '' -c listen_addresses=127.0.0.1 -c fsync={self._durable}"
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
        self._run("psql", self.url, "-c", f"CREATE SCHEMA {schema}")
        return f"{self.url}?search_path={schema}"

    def _run(self, program, *arguments, check=True):
        user = "postgres" if os.geteuid() == 0 else None
        command = [self._programs / program, *arguments]
        done = subprocess.run(command, cwd=self._folder, user=user, capture_output=True, text=True)
        if check and done.returncode:
            raise RuntimeError(f"{program} failed: {done.stdout}{done.stderr}")
