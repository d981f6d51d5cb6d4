"""What both programs write alike: models, MCP servers, search, schedules and the heartbeat."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ....hooks.pairing import Person
from ...features.schedules.table import Kind
from ..services import SERVICES
from .found import SWITCHED_OFF, Account, Found, Table, plain_name
from .source import Unusable, text_of
from .tree import Tree, first_with

SIGN_IN = "it uses a sign-in, which belongs to the program that made it"
HEARTBEAT_PROMPT = "Read HEARTBEAT.md in your workspace, and do what it asks."
_CREDENTIAL = re.compile(r"key|token|secret|password|bearer|://[^/]*:[^/]*@|\$\{", re.IGNORECASE)
_MORE_ADDRESSES = {
    "dashscope": "https://dashscope.aliyuncs.com/compatible-mode/v1",
    "huggingface": "https://router.huggingface.co/v1",
    "lmstudio": "http://localhost:1234/v1",
    "minimax": "https://api.minimax.io/v1",
    "moonshot": "https://api.moonshot.ai/v1",
    "nvidia": "https://integrate.api.nvidia.com/v1",
    "siliconflow": "https://api.siliconflow.cn/v1",
    "xai": "https://api.x.ai/v1",
    "zhipu": "https://open.bigmodel.cn/api/paas/v4",
}


def model_table(found: Found, service: str, name: str, url: str, key: str, protocol: str = "") -> Table:
    known = SERVICES.get(service)
    usual = known.url if known else _MORE_ADDRESSES.get(service, "")
    if not (url or usual):
        raise Unusable(f"replylane knows no address for {service}")
    if not (key or url or "localhost" in usual):
        raise Unusable(f"no API key for {service} was found. A subscription's sign-in cannot move")
    if known and not protocol and (not url or service == "anthropic"):
        protocol = known.provider
    variable = known.key_variable if known else f"{service}_API_KEY"
    return {
        "provider": protocol or "openai",
        "name": name,
        "base_url": found.secret(f"{service}_URL", url) if re.search("[@?]", url) else url or usual,
        "api_key": found.secret(variable, key) if key else None,
    }


def add_model(found: Found, name: str, table: Table) -> str:
    """Gives its name under `[models]`."""
    name = plain_name(name).replace("default", "default-model")
    found.tables.setdefault(("models", name), table)
    return name


def add_mcp_servers(found: Found, servers: Tree, secret: Callable[[Any], str]) -> None:
    for name, server in servers.tables().items():
        with found.trying(f"the MCP server {name}", server):
            found.tables["tools", "mcp", plain_name(name)] = _mcp_table(found, name, server, secret)


def _mcp_table(found: Found, name: str, server: Tree, secret: Callable[[Any], str]) -> Table:
    if not server.flag("enabled", True) or server.flag("disabled", False):
        raise Unusable(SWITCHED_OFF)
    if server.text("auth") == "oauth":
        raise Unusable(SIGN_IN)
    if server["toolFilter"] or ("enabledTools" in server and "*" not in server.texts("enabledTools")):
        raise Unusable("only some of its tools were allowed. Add it by hand, and name those in agent.tools")
    _check_extra("mcp", "mcp")

    def hidden(part: str, written: Any) -> object:
        value = secret(written)
        return value and found.secret(f"MCP_{name}_{part}", value)

    def all_hidden(key: str) -> Table | None:
        return {part: hidden(part, server[key].get(part)) for part in server[key].raw} or None

    is_sse = "sse" in (server.text("type"), server.text("transport"))
    milliseconds = server.number("requestTimeoutMs") or 1000 * (server.number("toolTimeout") or 0)
    table: Table = {"timeout_ms": int(milliseconds) or None}
    if not (command := found.source.filled(server.text("command"))):
        url = hidden("URL", server.get("url"))
        return {"url": url, "type": "sse" if is_sse else None, "headers": all_hidden("headers")} | table
    args = server.texts("args")
    return {
        "command": command,
        "args": [
            hidden(f"ARG_{index}", arg) if _is_credential(args[index - 1] if index else "", arg) else arg
            for index, arg in enumerate(args)
        ],
        "env": all_hidden("env"),
        "cwd": found.source.filled(server.text("cwd")) or None,
    } | table


def _is_credential(before: str, arg: str) -> bool:
    def is_option(word: str) -> bool:
        return word.startswith("-") and "=" not in word

    return not is_option(arg) and bool(_CREDENTIAL.search(arg + (before if is_option(before) else "")))


def add_search(found: Found, provider: str, key: str, url: str) -> None:
    table: Table = {"provider": "ddgs" if provider == "duckduckgo" else provider}
    if provider not in ("brave", "tavily", "searxng", "duckduckgo"):
        raise Unusable(f"replylane cannot search with {provider}. `replylane init` offers others")
    if provider == "duckduckgo":
        _check_extra("search", "ddgs")
    elif provider == "searxng":
        table["base_url"] = url or found.source.variable("SEARXNG_BASE_URL")
    else:
        variable = f"{provider.upper()}_API_KEY"
        table["api_key"] = found.secret(variable, key or found.source.variable(variable))
    found.tables["tools", "web_search"] = table


def schedule_of(schedule: Tree) -> tuple[Kind, str]:
    match schedule.text("kind"):
        case "at":
            if not (milliseconds := schedule.number("atMs")):
                written = schedule.text("at")
                return "at", written if re.search(r"(Z|[+-]\d\d:?\d\d)$", written) else f"{written}Z"
            try:
                return "at", datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="seconds")
            except (ValueError, OverflowError):
                raise Unusable("its time is out of range") from None
        case "every":
            seconds = round((schedule.number("everyMs") or 0) / 1000)
            units = ((86400, "d"), (3600, "h"), (60, "m"), (1, "s"))
            return "every", next(f"{seconds // size}{unit}" for size, unit in units if seconds % size == 0)
        case "cron":
            return "cron", schedule.text("expr")
        case kind:
            raise Unusable(f"replylane has no schedule of the kind {kind!r}")


def has_heartbeat_tasks(workspace: Path) -> bool:
    if not (file := workspace / "HEARTBEAT.md").is_file():
        return False
    lines = re.sub(r"(?s)<!--.*?-->", "", text_of(file)).splitlines()
    return any(re.search(r"\w", line) and not line.lstrip().startswith(("#", "```")) for line in lines)


def skills_in(folders: Iterable[Path]) -> list[Path]:
    """Each skill's folder, also from one that groups several."""
    skills: list[Path] = []
    for folder in folders:
        for file in sorted([*folder.glob("*/SKILL.md"), *folder.glob("*/*/SKILL.md")]):
            if not (file.parent.parent / "SKILL.md").exists():
                skills.append(file.parent)
    return skills


def runner_in_groups(account: Account) -> Person:
    """A job needs a person, whose access is judged at each run. An owner has no more rights in a group."""
    if not account.named:
        raise Unusable("a group's job needs an owner. Give --owner")
    return account.people(account.named)[0]


def matrix_login(found: Found, keys: Tree, password: str, *inherited: Tree) -> Table:
    _check_extra("matrix", "nio")
    if not password:
        raise Unusable("it has no password, and an access token belongs to the other program's device")
    return {
        "homeserver": found.source.filled(first_with("homeserver", keys, *inherited).text("homeserver"))
        or "https://matrix.org",
        "user": found.source.filled(keys.text("userId")),
        "password": found.secret("MATRIX_PASSWORD", password),
    }


def _check_extra(extra: str, module: str) -> None:
    """Without it, the host would not start."""
    if not find_spec(module):
        raise Unusable(f"it needs an extra. In the checkout, run pip install '.[{extra}]', and import again")
