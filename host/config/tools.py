"""The config of the built-in tools and of MCP servers."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from ...hooks.settings import Settings


def _one_command(entry: str) -> str:
    if not shlex.split(entry) or not is_simple_command(entry.replace("*", "x")):
        raise ValueError("must be one command, with no pipe, redirection or variable. Put ? and & in quotes")
    return entry


def is_simple_command(command: str) -> bool:
    """Plain words and quotes only. A shell then finds the same words as `shlex`, and no second command."""
    return bool(re.fullmatch(r"""(?:[\w@%+=:,./ -]|'[^'\n]*'|"[^"$`\\\n]*")*+""", command))


class ExecSettings(Settings):
    enabled: bool = False
    """Whether the model may run shell commands."""
    sandbox: bool = True
    """Where bubblewrap works, commands run in a sandbox and do not ask. With `false`, each asks."""
    allow: tuple[Annotated[str, AfterValidator(_one_command)], ...] = ()
    """Commands that run outside the sandbox without asking, such as `git status` or `gh issue list *`."""
    paths: tuple[Path, ...] = ()
    """More folders of programs, such as a virtual environment. Commands can read them, and find those in `bin`."""
    env: dict[str, SecretStr] = Field(default_factory=dict[str, SecretStr])
    """Variables for commands outside the sandbox, such as a skill's API key. Values are masked as secrets."""
    max_memory_bytes: int = Field(default=2**30, ge=2**25)
    """For all of a sandbox's processes together."""
    max_processes: int = Field(default=128, ge=8)
    """The most processes and threads in a sandbox."""
    timeout_ms: int = Field(default=60_000, gt=0)
    """How long one command may run."""
    max_output_bytes: int = Field(default=2**20, gt=0)
    """A command that prints more than this is stopped."""


class WebFetchSettings(Settings):
    enabled: bool = True
    """Whether the model may fetch public web pages."""
    timeout_ms: int = Field(default=20_000, gt=0)
    """How long one fetch may take, redirects included."""
    max_bytes: int = Field(default=2 * 2**20, gt=0)
    """How much of a page is read, counted after decompression."""
    ask_after: bool = True
    """Once a session has read a page, its owner tools and made-up addresses need approval."""
    proxy_resolves: bool = False
    """Leaves names for the proxy to look up. The proxy must then refuse those that lead to private addresses."""


class McpServerSettings(Settings):
    command: str | None = None
    """The program to start, for a server on stdio. Set this or `url`."""
    args: tuple[str, ...] = ()
    """The program's arguments."""
    env: dict[str, SecretStr] = Field(default_factory=dict[str, SecretStr])
    """The program's environment, beside basics such as `PATH` and `HOME`. Values are masked as secrets."""
    cwd: Path | None = None
    """The folder in which the program starts."""
    url: SecretStr | None = None
    """The address of a server on HTTP. It is masked as a secret, since many hold a key."""
    type: Literal["stdio", "http", "sse"] | None = None
    """`sse` for a server on the older HTTP transport. It is the default for a `url` that ends in `/sse`."""
    headers: dict[str, SecretStr] = Field(default_factory=dict[str, SecretStr])
    """Headers for each request, such as `Authorization`. Values are masked as secrets."""
    timeout_ms: int = Field(default=60_000, gt=0)
    """How long connecting, or one tool call, may take."""

    @property
    def is_sse(self) -> bool:
        path = urlsplit(self.url.get_secret_value()).path if self.url else ""
        return self.type == "sse" if self.type else path.rstrip("/").endswith("/sse")

    @field_validator("type", mode="before")
    @classmethod
    def _as_others_spell_it(cls, given: object) -> object:
        return "http" if given in ("streamable-http", "streamable_http", "streamableHttp") else given

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("set either command (with args and env) or url (with headers)")
        if self.type and (self.type == "stdio") != bool(self.command):
            raise ValueError('type "stdio" goes with command, and "http" and "sse" with url')
        if self.command and self.headers:
            raise ValueError("headers go with url; for a command, use env")
        if self.url and (self.args or self.env or self.cwd):
            raise ValueError("args, env and cwd go with command; for a url, use headers")
        if self.url and not self.url.get_secret_value().startswith(("http://", "https://")):
            raise ValueError("url must start with http:// or https://")
        return self
