"""What `init` offers once the bot can talk: search, voice, drawing and commands. Each is tried and saved alone."""

import asyncio
import contextlib
from importlib.util import find_spec
from pathlib import Path

import typer
from yarl import URL

from ...dispatcher.secrets import Secrets
from ...hooks.channel import Finding
from ..admin.doctor import masked
from ..admin.media_checks import check_speech, check_transcription
from ..admin.plugin_checks import run_plugin_checks
from ..config import Config, ConfigError, did_you_mean, validate
from ..config.media import SpeechSettings
from ..config.models import OPENAI_URL
from ..config.schema import PluginSettings
from ..config.writing import Draft
from ..runtime.http import client_session
from ..tools.sandbox import sandbox_problem
from .common import Refusal, say
from .doctor import print_findings
from .form import Form
from .init_plugin import trial_host
from .services import SERVICES

TABLES = {
    "search": ("tools", "web_search"),
    "transcription": ("transcription",),
    "speech": ("speech",),
    "images": ("images",),
    "exec": ("tools", "exec"),
}
_SEARCH_VARIABLES = {"brave": "BRAVE_API_KEY", "tavily": "TAVILY_API_KEY", "searxng": "SEARXNG_URL"}
# By host. OpenAI's own is the default of `[transcription]`.
_TRANSCRIBERS = {"api.groq.com": "whisper-large-v3-turbo", "api.mistral.ai": "voxtral-mini-latest"}
_IMAGE_MODELS = {"api.openai.com": "gpt-image-2.6-flare"}
_FORMATS_WITHOUT_OPUS = {"openrouter.ai": "mp3", "api.groq.com": "wav"}

Keys = dict[str, object]


def wishes(names: list[str], pairs: list[str]) -> tuple[dict[str, dict[str, str]], list[str]]:
    """The keys of each addition that `--add` or `--set NAME.KEY=VALUE` names, and the other `--set` pairs."""
    wanted: dict[str, dict[str, str]] = {}
    others: list[str] = []
    for name in names:
        if name not in TABLES:
            raise Refusal(f"--add takes {', '.join(TABLES)}. {did_you_mean(name, TABLES)}")
        wanted[name] = {}
    for pair in pairs:
        name, _, rest = pair.partition(".")
        key, is_pair, value = rest.partition("=")
        if name in TABLES and is_pair:
            wanted.setdefault(name, {})[key.strip()] = value.strip()
        else:
            others.append(pair)
    return wanted, others


class Additions:
    def __init__(self, file: Path, *, may_ask: bool, may_connect: bool, may_replace: bool) -> None:
        self._file = file
        self._may_ask = may_ask
        self._may_connect = may_connect
        self._may_replace = may_replace

    def offer(self, name: str) -> None:
        """One that fails costs nothing else."""
        try:
            self.add(name, None)
        except (Refusal, ConfigError) as error:
            say(f"Left out: {error}. To try again: replylane init --add {name}")

    def add(self, name: str, given: dict[str, str] | None) -> None:
        """With `given`, it was asked for, and cannot be declined."""
        draft = Draft(self._file, may_replace=self._may_replace)
        draft.check_is_free(*TABLES[name])
        form = Form(draft, may_ask=self._may_ask, may_connect=self._may_connect)
        if (keys := _Questions(draft, form, given).keys_of(name)) is None:
            return
        draft.put(TABLES[name], {key: value for key, value in keys.items() if value})
        findings = asyncio.run(_check(name, draft.config(), is_live=self._may_connect))
        print_findings(findings)
        if any(finding.level == "error" for finding in findings):
            raise Refusal(f"{name} does not work, and was not added")
        draft.save()
        say(f"Added [{'.'.join(TABLES[name])}].")


class _Questions:
    def __init__(self, draft: Draft, form: Form, given: dict[str, str] | None) -> None:
        self._draft = draft
        self._form = form
        self._is_wanted = given is not None
        self._given = given or {}
        self._model = draft.config().settings.model
        is_openai_like = self._model.provider.startswith("openai")
        self._model_url = (self._model.base_url or OPENAI_URL) if is_openai_like else ""

    def keys_of(self, name: str) -> Keys | None:
        """`None` if it is declined."""
        asks = {
            "search": self._search,
            "transcription": self._transcription,
            "speech": self._speech,
            "images": self._images,
            "exec": self._exec,
        }
        keys = asks[name]()
        return keys and {**self._given, **keys}

    def _search(self) -> Keys | None:
        likely = [provider for provider, name in _SEARCH_VARIABLES.items() if self._form.variable(name)]
        likely += ["ddgs"] if find_spec("ddgs") else []
        if not self._accepts("Let it search the web?", default=bool(likely)):
            return None
        question = "Search with searxng (your own), brave, tavily or ddgs (no key)"
        provider = self._value("provider", question, "search", next(iter(likely), "")).lower()
        keys: Keys = {"provider": provider}
        if provider == "searxng":
            keys["base_url"] = self._value(
                "base_url", "Its URL", "search", self._form.variable("SEARXNG_URL")
            )
        if provider in ("brave", "tavily") or "api_key" in self._given:
            keys["api_key"] = self._key(f"{provider.upper()}_API_KEY")
        return keys

    def _transcription(self) -> Keys | None:
        is_served = _host(self._model_url) in ("api.openai.com", *_TRANSCRIBERS)
        if not self._accepts("Let it understand voice notes?", default=is_served):
            return None
        keys, host = self._endpoint("transcription", is_served)
        return keys | {"name": self._given.get("name") or _TRANSCRIBERS.get(host)}

    def _speech(self) -> Keys | None:
        is_served = _host(self._model_url) == _host(OPENAI_URL)
        if not self._accepts("Let it answer with voice notes?", default=is_served):
            return None
        keys, host = self._endpoint("speech", is_served)
        usual = validate(SpeechSettings, {"base_url": keys["base_url"]}, str(self._draft.file), "speech")
        return keys | {
            "name": self._value("name", "Speech model", "speech", usual.name),
            "voice": self._value("voice", "Voice", "speech", "alloy"),
            "format": self._given.get("format") or _FORMATS_WITHOUT_OPUS.get(host),
        }

    def _images(self) -> Keys | None:
        is_served = _host(self._model_url) in _IMAGE_MODELS
        if not self._accepts("Let it draw? Each picture may cost money", default=is_served):
            return None
        keys, host = self._endpoint("images", is_served)
        return keys | {"name": self._value("name", "Image model", "images", _IMAGE_MODELS.get(host, ""))}

    def _exec(self) -> Keys | None:
        if problem := sandbox_problem():
            raise Refusal(f"commands, such as skills' scripts, need a sandbox, but {problem}")
        question = "Let it run commands, such as skills' scripts, in a sandbox with no network?"
        return {"enabled": True} if self._accepts(question, default=True) else None

    def _endpoint(self, table: str, is_served: bool) -> tuple[Keys, str]:
        """Its address and key, and its host. The model's key is used only at the model's address."""
        is_own_server = self._model_url and _service_variable(self._model_url) is None
        likely = self._model_url if is_served or is_own_server else OPENAI_URL
        url = self._value("base_url", "URL of the OpenAI-compatible service", table, likely)
        if url.rstrip("/") == self._model_url.rstrip("/") and "api_key" not in self._given:
            key = self._draft.written("model", "api_key")
        else:
            variable = None if "api_key" in self._given else _service_variable(url)
            key = self._key(variable or f"{table.upper()}_API_KEY", is_needed=variable is not None)
        return {"base_url": url, "api_key": key}, _host(url)

    def _key(self, variable: str, *, is_needed: bool = True) -> str:
        question = "API key" if is_needed else "API key (empty if the server needs none)"
        key = self._given.get("api_key") or self._form.secret(variable, question)
        if is_needed and not key:
            raise Refusal(f"an API key is needed: set {variable}")
        return key and self._draft.secret(variable, key)

    def _value(self, key: str, question: str, table: str, default: str) -> str:
        if not (value := self._given.get(key) or self._form.ask(question, default)):
            raise Refusal(f"{table} needs a value for {key}: give --set {table}.{key}=VALUE")
        return value

    def _accepts(self, question: str, *, default: bool) -> bool:
        return self._is_wanted or typer.confirm(question, default)


def _host(url: str) -> str:
    with contextlib.suppress(ValueError):  # the config's own check names what is wrong with it
        return URL(url).host or ""
    return ""


def _service_variable(url: str) -> str | None:
    hosted = (each for each in SERVICES.values() if each.needs_key and each.url)
    return next((each.key_variable for each in hosted if _host(each.url) == _host(url)), None)


async def _check(name: str, config: Config, *, is_live: bool) -> list[Finding]:
    if name == "search":
        async with trial_host(config.with_settings(plugins=PluginSettings())) as host:
            found = await run_plugin_checks(host.plugins, only="web_search") if is_live else []
            return masked(found, host.secrets)
    check = {"speech": check_speech, "transcription": check_transcription}.get(name)
    if not (check and is_live):
        return []
    async with client_session(config.proxies) as http:
        return masked(await check(config.settings, http), Secrets(config.secrets()))
