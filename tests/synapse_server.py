"""A real Synapse on loopback, which talks to no other server."""

import json
import os
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

from replylane.host.testing import free_port

PYTHON = os.environ.get("SYNAPSE_PYTHON")
"""The interpreter of a virtual environment that holds Synapse. `.ci/run` makes one."""
UNLIMITED = {"per_second": 1000, "burst_count": 1000}


class Synapse:
    name = "localhost"

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        folder = Path(self._folder.name)
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        (folder / "signing.key").write_text(f"ed25519 a_test {'A' * 43}\n")
        (folder / "homeserver.yaml").write_text(json.dumps(self._config(folder, port)))
        with (folder / "log").open("wb") as log:
            command = [PYTHON, "-m", "synapse.app.homeserver", "-c", "homeserver.yaml"]
            self._process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        deadline = time.monotonic() + 90
        while not self._answers():
            if self._process.poll() is not None or time.monotonic() > deadline:
                log = (folder / "log").read_text()
                self.__exit__()
                raise AssertionError(f"Synapse did not start:\n{log[-3000:]}")
            time.sleep(0.1)
        return self

    def __exit__(self, *error):
        self._process.kill()
        self._process.wait()
        self._folder.cleanup()

    def _answers(self):
        try:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{self.url}/health").close()
        except OSError:
            return False
        return True

    def _config(self, folder, port):
        listener = {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http"}
        return {
            "server_name": self.name,
            "report_stats": False,
            "listeners": [listener | {"resources": [{"names": ["client"], "compress": False}]}],
            "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
            "media_store_path": str(folder / "media"),
            "signing_key_path": str(folder / "signing.key"),
            "macaroon_secret_key": "for tests",
            "trusted_key_servers": [],
            "federation_domain_whitelist": [],
            "enable_registration": True,
            "enable_registration_without_verification": True,
            "bcrypt_rounds": 4,
            "presence": {"enabled": False},
            "push": {"enabled": False},
            "rc_message": UNLIMITED,
            "rc_registration": UNLIMITED,
            "rc_room_creation": UNLIMITED,
            "rc_login": dict.fromkeys(("address", "account", "failed_attempts"), UNLIMITED),
            "rc_joins": {"local": UNLIMITED},
            "rc_invites": dict.fromkeys(("per_room", "per_user", "per_issuer"), UNLIMITED),
        }
