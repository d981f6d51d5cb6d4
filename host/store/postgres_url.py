"""From `store.url` to what libpq is given, and the settings that are made once it has connected."""

import os
import re
import ssl
from pathlib import Path
from urllib.parse import parse_qsl

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Conninfo

from .database import StoreError

_INVALID = "store.url is not a valid URL. In a password, write @ : / ? % as %40 %3A %2F %3F %25"


class PostgresUrl:
    """Raises `StoreError`, in words that never quote the URL."""

    def __init__(self, url: str) -> None:
        self.address = re.sub(r"^.*@", "", url.partition("://")[2]).partition("?")[0] or "the local server"
        """The server and database, with no credentials."""
        base, _, query = url.partition("?")
        try:
            options = {key: str(value) for key, value in conninfo_to_dict(base).items()}
        except psycopg.Error:
            raise StoreError(_INVALID) from None
        is_password_cut = "@" in options.get("host", "") + options.get("dbname", "")
        if is_password_cut or not re.fullmatch(r"[\d,]*", options.get("port", "")):
            raise StoreError(_INVALID)
        self.settings: dict[str, str] = {}
        """The URL's parameters that are the server's, such as `search_path`."""
        keywords = {option.keyword.decode() for option in Conninfo.get_defaults()}
        for key, value in parse_qsl(query):
            if (key, value) == ("ssl", "true"):
                options.setdefault("sslmode", "require")
            elif key == "database":
                options["dbname"] = value
            else:
                (options if key in keywords else self.settings)[key] = value
        if "," in options.get("host", ""):
            options.setdefault("target_session_attrs", "read-write")
        options.setdefault("connect_timeout", "5")
        self.options = options | _trusted_roots(options) | {"client_encoding": "UTF8"}


def _trusted_roots(options: dict[str, str]) -> dict[str, str]:
    """The driver brings its own OpenSSL, which does not know where this system keeps its certificates."""
    mode = options.get("sslmode")
    roots = options.get("sslrootcert") or os.environ.get("PGSSLROOTCERT")
    if mode == "verify-full" and not roots and not Path("~/.postgresql/root.crt").expanduser().exists():
        roots = "system"
    if roots != "system" or mode not in (None, "verify-full"):  # libpq refuses `system` in a weaker mode
        return {}
    return {"sslmode": "verify-full", "sslrootcert": ssl.get_default_verify_paths().cafile or "system"}
