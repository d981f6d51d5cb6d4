"""An OpenClaw agent's model and its fallbacks."""

from ...services import SERVICES
from .. import parts
from ..found import Found, Table
from ..source import Unusable
from ..tree import Tree, first_with
from .home import Home

_PROTOCOLS = {
    "": "",
    "openai-completions": "openai",
    "openai-responses": "openai-responses",
    "anthropic-messages": "anthropic",
    "ollama": "openai",
    "google-generative-ai": "openai",
}
_COMPATIBLE_PATHS = {"ollama": "/v1", "google-generative-ai": "/openai"}
"""These servers also speak OpenAI's protocol, under this path."""
_SERVICES = {"google": "gemini"}


def read_models(found: Found, home: Home, agent_id: str, entry: Tree, *, is_main: bool) -> str | None:
    """The main agent's becomes `[model]`. Gives the name of another agent's own."""
    holder = first_with("model", entry, home.config["agents"]["defaults"])
    if not is_main and holder is not entry:
        return None
    if isinstance(holder.raw.get("model"), dict):
        primary, others = holder["model"].text("primary"), holder["model"].texts("fallbacks")
    else:
        primary, others = holder.text("model"), []
    fallbacks: list[str] = []
    for name in others:
        with found.trying(f"the model {name}"):
            fallbacks.append(parts.add_model(found, name, _model(found, home, agent_id, name)))
    with found.trying(f"the model {primary}".strip()):
        table = _model(found, home, agent_id, primary) | {"fallbacks": fallbacks or None}
        if not is_main:
            return parts.add_model(found, agent_id, table)
        found.tables["model",] = table


def _model(found: Found, home: Home, agent_id: str, written: str) -> Table:
    known = home.config["agents"]["defaults"]["models"].tables()
    full = next((name for name, keys in known.items() if written and keys.text("alias") == written), written)
    provider, _, name = found.source.filled(full).partition("/")
    if not name:
        raise Unusable("the config does not name it as PROVIDER/MODEL")
    keys, service = home.config["models"]["providers"][provider], _SERVICES.get(provider, provider)
    details = next((row for row in keys.rows("models") if row.text("id") == name), Tree(None, ""))
    if (api := first_with("api", details, keys).text("api")) not in _PROTOCOLS:
        raise Unusable(f"replylane does not speak {api}")
    url = found.source.filled(first_with("baseUrl", details, keys).text("baseUrl"))
    if url and (path := _COMPATIBLE_PATHS.get(api)):
        url = url.rstrip("/").removesuffix(path) + path
    key = _key(home, agent_id, provider, service, keys)
    return parts.model_table(found, service, name, url, key, _PROTOCOLS[api]) | {
        "context_window": int(details.number("contextWindow") or 0) or None,
        "vision": False if "input" in details and "image" not in details.texts("input") else None,
    }


def _key(home: Home, agent_id: str, provider: str, service: str, keys: Tree) -> str:
    if key := home.secret(keys.get("apiKey")):
        return home.source.optional(key) or key  # older configs hold a variable's bare name
    for profile in [*home.profiles(agent_id), *home.profiles("main")]:
        if (profile.text("provider"), profile.text("type")) == (provider, "api_key"):
            return home.secret(profile.get("keyRef") or profile.get("key"))
    usual = SERVICES[service].key_variable if service in SERVICES else f"{service.upper()}_API_KEY"
    return home.source.optional(usual)
