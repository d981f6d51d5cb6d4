"""The token behind the console and the metrics, and the passes that are signed with it."""

import contextlib
import hmac
import os
import secrets
import tempfile
import time
from pathlib import Path
from typing import Literal

from ...dispatcher.secrets import SHORTEST_SECRET
from ..config import Config, ConfigError

Purpose = Literal["link", "session"]
LIFETIMES: dict[Purpose, int] = {"link": 600, "session": 7 * 86400}


def token_file(config: Config) -> Path:
    return config.state_dir / "console.token"


def load_token(config: Config) -> str:
    """`http.token`, or else the one in `state_dir`, which is made on first use."""
    if (configured := config.settings.http.token) is not None:
        token, source = configured.get_secret_value().strip(), f"{config.source}: http.token"
    else:
        source = token_file(config)
        try:
            if not source.exists():
                _make_token(source)
            token = source.read_text("utf-8-sig").strip()
        except (OSError, UnicodeError) as error:
            raise ConfigError(f"{source}: cannot keep the console's token here: {error}") from None
    if len(token) < SHORTEST_SECRET:
        raise ConfigError(
            f"{source}: needs at least {SHORTEST_SECRET} characters. Remove it to have one made"
        )
    return token


def _make_token(file: Path) -> None:
    """It appears whole and private, and of two hosts that start together the first wins."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft, contextlib.suppress(FileExistsError):
        # Previews hold back an ending that could begin a secret, so a random first letter would clip words.
        print(f"RL_{secrets.token_urlsafe(32)}", file=draft, flush=True)
        os.fsync(draft.fileno())
        os.link(draft.name, file)


def _same(offered: str, expected: str) -> bool:
    return hmac.compare_digest(offered.encode(errors="replace"), expected.encode())


def name_of(issued: str) -> str:
    """Tells one pass from all others, and opens nothing."""
    return issued.partition("_")[0]


class Access:
    """A pass stands in for the token in a link or a cookie. Any host with the same token accepts it."""

    def __init__(self, token: str) -> None:
        self._token = token
        self.cookie = f"replylane-{self._sign('cookie')[:8]}"
        """Cookies ignore ports, so two bots on one machine need different names."""

    def is_token(self, offered: str) -> bool:
        return _same(offered.strip(), self._token)

    def is_bearer(self, authorization: str) -> bool:
        scheme, _, offered = authorization.partition(" ")
        return scheme.lower() == "bearer" and self.is_token(offered)

    def issue(self, purpose: Purpose) -> str:
        name = f"{int(time.time()) + LIFETIMES[purpose]}.{secrets.token_hex(8)}"
        return f"{name}_{self._sign(f'{purpose} {name}')}"

    def accepts(self, purpose: Purpose, offered: str) -> bool:
        name = name_of(offered)
        is_ours = _same(offered, f"{name}_{self._sign(f'{purpose} {name}')}")
        return is_ours and int(name.partition(".")[0]) > time.time()

    def _sign(self, text: str) -> str:
        return hmac.digest(self._token.encode(), text.encode(errors="replace"), "sha256").hex()[:40]
