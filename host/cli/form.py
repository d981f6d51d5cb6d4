"""`init`'s questions. Each is asked only if the options leave it open, and there is a terminal."""

import asyncio
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

import typer
from pydantic.alias_generators import to_snake
from yarl import URL

from ...hooks.channel import Channel
from ...hooks.models import ModelError
from ..config import validate
from ..config.models import ModelSettings
from ..config.writing import CHANNEL_HINTS, Draft
from .common import Refusal, say
from .services import SERVICES, Service, list_models

TOKEN_SOURCES = {"telegram": "from @BotFather", "discord": "from the Bot page of the Developer Portal"}
MODELS_SHOWN = 30


class _OtherChannel(NamedTuple):
    name: str
    given: dict[str, str]


class Form:
    def __init__(self, draft: Draft, *, may_ask: bool, may_connect: bool) -> None:
        self._draft = draft
        self._may_ask = may_ask
        self._may_connect = may_connect
        self._other: _OtherChannel | None = None

    def add_proxy(self, address: str) -> None:
        self._draft.put((), {"proxy": self._draft.secret("REPLYLANE_PROXY", address.strip())})

    def add_channel(
        self, channel: str | None, token: str, owner: str, api_root: str, pairs: list[str]
    ) -> str:
        if channel is None:
            unset = [name for name in TOKEN_SOURCES if not self._draft.has("channels", name)]
            known = [name for name in unset if self.variable(f"{name.upper()}_BOT_TOKEN")]
            if token:  # only Telegram's has a colon
                channel = "telegram" if ":" in token else "discord"
            else:
                channel = self.ask(
                    "Channel (telegram, discord or matrix)", [*known, *unset, "telegram"][0]
                ).lower()
        if not re.fullmatch(r"[A-Za-z0-9_-]+", channel):
            raise Refusal("that is no channel's name")
        self._draft.check_is_free("channels", channel)
        if pairs and (channel in TOKEN_SOURCES or not all("=" in pair for pair in pairs)):
            raise Refusal("--set takes KEY=VALUE, for channels other than telegram and discord")
        if channel not in TOKEN_SOURCES:
            given = {key: value for key, value in (("token", token), ("api_root", api_root)) if value}
            given |= {
                to_snake(key.strip()): value for key, _, value in (pair.partition("=") for pair in pairs)
            }
            self._other = _OtherChannel(channel, given)
            self._draft.put(("channels", channel), {"owners": [owner]} if owner else {}, CHANNEL_HINTS)
            return channel
        name = f"{channel.upper()}_BOT_TOKEN"
        token = token.strip() or self.secret(name, f"Bot token, {TOKEN_SOURCES[channel]}")
        if not token:
            raise Refusal(f"a bot token is needed: give --token, or set {name}")
        if owner and not (owner.isascii() and owner.isdigit()):
            raise Refusal("--owner takes a numeric sender id, not a name")
        keys = {"token": self._draft.secret(name, token), "api_root": api_root, "owners": owner and [owner]}
        self._draft.put(("channels", channel), {k: v for k, v in keys.items() if v}, CHANNEL_HINTS)
        return channel

    def finish_channel(self) -> dict[str, type[Channel]]:
        """A plugin's channel is known only once the config can load. Asks for its required keys and its secrets."""
        if self._other is None:
            return {}
        from .init_plugin import find_channel, is_list, is_secret

        name, given = self._other
        channel = asyncio.run(find_channel(self._draft.config(), name))
        keys: dict[str, object] = {**given}
        for key, field in channel.settings_model.model_fields.items():
            variable = f"{name}_{key}".upper().replace("-", "_")
            value = given.get(key, "")
            if is_secret(field):
                value = value or self.secret(variable, key if field.is_required() else f"{key} (or empty)")
                value = value and self._draft.secret(variable, value)
            elif field.is_required():
                value = value or self.ask(key, "")
            if value:
                keys[key] = value.split(",") if is_list(field) else value
            elif field.is_required():
                raise Refusal(f"{name} needs a value for {key}: give --set {key}=VALUE")
        self._draft.put(("channels", name), keys)
        return {name: channel}

    def add_model(self, id: str | None, name: str, base_url: str, provider: str | None, api_key: str) -> None:
        self._draft.check_is_free("model")
        name = name.strip()
        id = id or self._service_id(name, base_url, provider)
        service = SERVICES[id]
        provider = provider or service.provider
        url = self._url_of(id, base_url.strip(), may_ask=not name)
        variable = "ANTHROPIC_API_KEY" if (id, provider) == ("other", "anthropic") else service.key_variable
        question = "API key" if service.needs_key else "API key (empty if the server needs none)"
        api_key = api_key.strip() or self.secret(variable, question)
        if service.needs_key and not api_key and not base_url:
            raise Refusal(f"an API key is needed: give --api-key, or set {variable}")
        # Checked now, since the list of models is asked for with them.
        validate(ModelSettings, {"base_url": url, "api_key": api_key}, str(self._draft.file), "model")
        name = name or self._model_name(service, provider, url, api_key)
        is_own_address = id in ("openai", "anthropic") and url == service.url
        reference = self._draft.secret(variable, api_key) if api_key else None
        self._draft.put(
            ("model",),
            {
                "provider": provider,
                "name": name,
                "base_url": None if is_own_address else url,
                "api_key": reference,
            },
        )

    def _service_id(self, name: str, base_url: str, provider: str | None) -> str:
        if base_url:
            return next((id for id, each in SERVICES.items() if each.url == base_url.rstrip("/")), "other")
        if provider == "anthropic":
            return "anthropic"
        known_name = name or self.variable("REPLYLANE_MODEL")
        if self.variable("OPENAI_BASE_URL"):
            likely = "other"
        elif known_name.startswith("claude"):
            likely = "anthropic"
        elif known_name or provider:
            likely = "openai"
        else:
            likely = next((id for id, each in SERVICES.items() if self.variable(each.key_variable)), "openai")
        if name or not self._may_ask:
            return likely
        ids = list(SERVICES)
        _show_numbered([service.title for service in SERVICES.values()])
        while True:
            chosen = _by_number(self.ask("Model service", likely).lower(), ids)
            if chosen in SERVICES:
                return chosen
            say("Give a number or a name from the list.")

    def _url_of(self, id: str, given: str, *, may_ask: bool) -> str:
        service = SERVICES[id]
        url = given or (self.variable("OPENAI_BASE_URL") if id == "other" else service.url)
        if service.url_question and not given and (may_ask or not url):
            url = self.ask(service.url_question, url)
        if not url:
            raise Refusal("the server's address is needed: give --base-url")
        validate(ModelSettings, {"base_url": url}, str(self._draft.file), "model")
        if id == "azure":  # the portal shows many paths, of which this one serves every deployment
            return str(URL(url).with_path("/openai/v1"))
        if id == "ollama" and URL(url).path.rstrip("/") in ("", "/api"):
            return str(URL(url).with_path("/v1"))
        return url

    def _model_name(self, service: Service, provider: str, url: str, key: str) -> str:
        known = self.variable("REPLYLANE_MODEL")
        is_azure = service is SERVICES["azure"]  # its list is of what could be deployed
        wants_list = self._may_connect and not is_azure and (self._may_ask or not known)
        names = self._listed(provider, url, key) if wants_list else []
        name = self._choose("Deployment name" if is_azure else "Model name", names, known)
        if not name:
            raise Refusal("a model is needed: give --model, or set REPLYLANE_MODEL")
        return name

    def _listed(self, provider: str, url: str, key: str) -> list[str]:
        try:
            names = asyncio.run(list_models(provider, url, key, self._draft.config().proxies))
        except ModelError as error:
            say(f"The server did not list its models: {error}")
            return []
        if not names:
            say("The server lists no chat model.")
        return names

    def _choose(self, question: str, names: list[str], default: str) -> str:
        """Takes a number, a name, or a part of names, which narrows the list."""
        matches = names
        if len(names) == 1 and self._may_ask:
            default = default or names[0]
        while True:
            _show_numbered(matches[:MODELS_SHOWN])
            if matches[MODELS_SHOWN:]:
                say(f"…and {len(matches) - MODELS_SHOWN} more. Type a part of a name to search.")
            answer = _by_number(self.ask(question, default), matches[:MODELS_SHOWN])
            matches = [name for name in names if answer.lower() in name.lower()]
            # A name that is not listed may be an alias: given twice, it stands.
            if not self._may_ask or not answer or answer in (*names, default) or not matches:
                return answer
            default = answer if matches[1:] else matches[0]

    def variable(self, name: str) -> str:
        return (os.environ.get(name) or self._draft.stored.get(name, "")).strip()

    def secret(self, variable: str, question: str) -> str:
        known = self.variable(variable)
        return self.ask(question + (f" [{variable}]" if known else ""), known, is_secret=True)

    def ask(self, question: str, default: str, *, is_secret: bool = False) -> str:
        if not self._may_ask:
            return default
        shows_default = bool(default) and not is_secret
        return str(typer.prompt(question, default, hide_input=is_secret, show_default=shows_default)).strip()


def _show_numbered(items: Sequence[str]) -> None:
    for number, item in enumerate(items, 1):
        say(f"{number:>3}. {item}")


def _by_number(answer: str, items: Sequence[str]) -> str:
    return {str(number): item for number, item in enumerate(items, 1)}.get(answer, answer)
