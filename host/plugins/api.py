"""The registering half of `replylane.hooks.PluginApi`, which documents it."""

import functools
import inspect
import re
from collections.abc import Callable, Container
from typing import Any, TypeVar, get_args

from pydantic import BaseModel
from pydantic.alias_generators import to_snake

from ...hooks.budget import Budgeted, is_budget
from ...hooks.catalog import HOOKS
from ...hooks.channel import Channel
from ...hooks.dispatch import STAGE_BUDGET_MS, Previews, StageSpec
from ...hooks.health import Health
from ...hooks.messages import Button
from ...hooks.models import ModelProvider
from ...hooks.registration import BudgetSource, PluginError, build_registration
from ...hooks.tools import Audience, Effect
from ..config import Config, ConfigError, did_you_mean, validate
from ..config.schema import PluginEntry, secrets_in
from ..inbound.extensions import PluginCommand
from ..tools.function import FunctionTool
from .actions import PluginActions
from .background import PluginService
from .discovery import own_tables
from .registry import Plugin
from .routes import PluginRoute
from .services import PluginServices
from .subcommands import Subcommand

T = TypeVar("T")
Model = TypeVar("Model", bound=BaseModel)

STAGES = "before_deliver"
ACTION_BUDGET_MS = 60_000
MAX_BUTTON_BYTES = 64


class HostPluginApi(PluginActions):
    def __init__(
        self, services: PluginServices, config: Config, plugin: Plugin, taken_commands: Container[str]
    ) -> None:
        super().__init__(services, plugin.id, config.settings.limits.media_bytes)
        self.is_registering = True
        self._plugin = plugin
        self._taken_commands = taken_commands
        self._source = config.source
        self.path = config.path
        self.proxies = config.proxies
        self._at = f"plugins.entries.{plugin.id}"
        self._entry = config.settings.plugins.entries.get(plugin.id) or PluginEntry()
        usual = (f"{self._at}.config", self._entry.config)
        self._config_at, self._keys = own_tables(config).get(plugin.id, usual)
        self._withholds = config.settings.plugins.fail_closed and self._entry.hooks.fail_closed is not False
        self._has_read_config = False
        self._timeouts = {self._hook_name(name): ms for name, ms in self._entry.hooks.timeouts.items()}
        plugin.stage_budget_ms = self._timeouts.get(STAGES) or self._entry.hooks.timeout_ms

    def config(self, model: type[Model]) -> Model:
        self._has_read_config = True
        known = {name for key, field in model.model_fields.items() for name in (key, field.alias) if name}
        given, at = self._keys, f"{self._source}: {self._config_at}"
        # A plain pydantic model would pass over a misspelt key, and over camelCase.
        spelt: dict[str, str] = {}
        for key in given:
            name = key if key in known or to_snake(key) not in known else to_snake(key)
            if spelt.setdefault(name, key) != key:
                raise ConfigError(f"{at}.{key}: given in two spellings")
            if name not in known and model.model_config.get("extra") is None:
                raise ConfigError(f"{at}.{key}: unknown key. {did_you_mean(to_snake(key), known)}")
        try:
            keys = {name: given[key] for name, key in spelt.items()}
            settings = validate(model, keys, self._source, self._config_at)
        except ConfigError as error:
            named = re.compile(rf"(?<={re.escape(at)}\.)\w+")
            raise ConfigError(named.sub(lambda name: spelt.get(name[0], name[0]), str(error))) from None
        self._services.secrets.add(secrets_in(settings))
        return settings

    def check_config_was_read(self) -> None:
        if self._entry.config and not self._has_read_config:
            raise ConfigError(f"{self._source}: {self._at}.config: this plugin reads no config in `register`")

    def on(self, name: str, handler: Any = None, **options: Any) -> Any:
        def add(handler: Callable[..., Any]) -> None:
            overrides = self._entry.hooks
            registration = build_registration(
                self.id,
                name,
                handler,
                options,
                timeouts={hook: ms for hook, ms in self._timeouts.items() if hook != STAGES},
                timeout_ms=overrides.timeout_ms,
                fail_closed=bool(overrides.fail_closed),
                withholds=self._withholds,
                plugin_version=self._plugin.version,
            )
            self._plugin.handlers.append(registration)

        return self._register(add, handler)

    def command(self, name: str, description: str = "", *, owners_only: bool = False) -> Any:
        if not isinstance(name, str) or not re.fullmatch(r"[a-z0-9_]{1,32}", name):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise PluginError(f"{name!r} is no command name: use up to 32 of a-z, 0-9 and _, with no slash")
        if name in self._taken_commands:
            raise PluginError(f"/{name} is a built-in command. Choose another name")
        return self._action(self._plugin.commands, name, f"command /{name}", description, owners_only)

    def on_button(self, name: str, *, owners_only: bool = False) -> Any:
        return self._action(
            self._plugin.buttons, self._button_prefix(name), f"button {name}", "", owners_only
        )

    def on_reaction(self, handler: Callable[..., Any] | None = None, /, *, owners_only: bool = False) -> Any:
        def add(handler: Callable[..., Any]) -> None:
            _check_arguments(handler, "(event)", 1)
            name = getattr(handler, "__name__", "handler")
            guarded = self._guard(handler, f"reaction handler {name}", ACTION_BUDGET_MS)
            self._plugin.reactions.append(PluginCommand(guarded, f"{self.id}.{name}", owners_only))

        return self._register(add, handler)

    def route(
        self, method: str, path: str, *, public: bool = False, timeout_ms: float = ACTION_BUDGET_MS
    ) -> Any:
        def add(handler: Callable[..., Any]) -> None:
            _check_arguments(handler, "(request)", 1)
            guarded = self._guard(handler, f"route {method} {path}", timeout_ms, cancel=True)
            route = PluginRoute(method, path, guarded, is_public=public)
            _put(self._plugin.routes, route.name, route)

        _check_budget(timeout_ms)
        return self._register(add, None)

    def subcommand(self, function: Callable[..., Any] | None = None, /, *, name: str | None = None) -> Any:
        def add(function: Callable[..., Any]) -> None:
            word = name or function.__name__.replace("_", "-").strip("-")
            if not re.fullmatch(r"[a-z0-9][a-z0-9-]*", word):
                raise PluginError(f"{word!r} is no subcommand name: use a-z, 0-9 and -")
            if "config" in inspect.signature(function).parameters:
                raise PluginError(
                    f"the subcommand {word} cannot take `config`: --config names the host's file"
                )
            guarded = self._guard(function, f"subcommand {word}", None)
            _put(self._plugin.subcommands, word, Subcommand(function, guarded))

        return self._register(add, function)

    def check(self, check: Any) -> Any:
        def add(check: Callable[..., Any]) -> None:
            _check_arguments(check, "no arguments", 0)
            label = f"check {getattr(check, '__name__', '')}"
            self._plugin.checks.append(self._guard(check, label, ACTION_BUDGET_MS, cancel=True))

        return self._register(add, check)

    def button(self, label: str, name: str, value: str = "") -> Button:
        data = f"{self._button_prefix(name)}:{value}"
        if len(data.encode()) > MAX_BUTTON_BYTES:
            raise ValueError(f"a button holds {MAX_BUTTON_BYTES} bytes: keep long values in api.state")
        return Button(label, data)

    def tool(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        audience: Audience = "everyone",
        effect: Effect | None = None,
        trusted: bool = False,
        timeout_ms: float = ACTION_BUDGET_MS,
    ) -> Any:
        def add(function: Callable[..., Any]) -> None:
            guarded = self._guard(function, f"tool {name or function.__name__}", timeout_ms, cancel=True)
            health = Health()
            invoke = functools.partial(_call_counted, guarded, health)
            tool = FunctionTool(
                function, name=name, audience=audience, effect=effect, trusted=trusted, invoke=invoke
            )
            _put(self._plugin.tools, tool.schema.name, tool)
            self._plugin.tool_healths[tool.schema.name] = health

        if audience not in get_args(Audience):
            raise PluginError(f"audience must be one of {', '.join(get_args(Audience))}, not {audience!r}")
        if effect not in (None, *get_args(Effect)):
            raise PluginError(f"effect must be one of {', '.join(get_args(Effect))}, not {effect!r}")
        _check_budget(timeout_ms)
        return self._register(add, function)

    def before_deliver(
        self,
        stage: Callable[..., Any] | None = None,
        /,
        *,
        timeout_ms: float = STAGE_BUDGET_MS,
        previews: Previews | None = None,
    ) -> Any:
        def add(stage: Callable[..., Any]) -> None:
            _check_arguments(stage, "(payload, info)", 2)
            budgets: list[tuple[float, BudgetSource]] = [
                (self._timeouts.get(STAGES, 0), "hooks.timeouts"),
                (self._entry.hooks.timeout_ms or 0, "hooks.timeout_ms"),
                (timeout_ms, "default" if timeout_ms is STAGE_BUDGET_MS else "plugin"),
            ]
            budget, source = next(pair for pair in budgets if pair[0])
            spec = StageSpec(f"{self.id}.{getattr(stage, '__name__', 'stage')}", stage, budget, previews)
            self._plugin.stages.append(step := self._services.pipeline.step(spec, self.id))
            self._plugin.budget_sources[step] = source

        _check_budget(timeout_ms)
        return self._register(add, stage)

    def channel(self, channel: Any) -> Any:
        def add(channel: type[Channel]) -> None:
            if not isinstance(getattr(channel, "name", None), str):
                raise PluginError("a channel class needs a `name`, under which the config finds it")
            if missing := getattr(channel, "__abstractmethods__", None):
                raise PluginError(f"the channel {channel.name} must define {' and '.join(sorted(missing))}")
            _put(self._plugin.channels, channel.name, channel)

        return self._register(add, channel)

    def model_provider(self, name: str, provider: ModelProvider) -> None:
        if not inspect.iscoroutinefunction(getattr(provider, "complete", None)) or inspect.isclass(provider):
            raise PluginError("a model provider is an object with `async def complete(request, on_text)`")
        self._register(lambda provider: _put(self._plugin.providers, name, provider), provider)

    def service(self, run: Any) -> Any:
        def add(run: Callable[..., Any]) -> None:
            name = getattr(run, "__name__", "service")
            self._plugin.services.append(PluginService(name, self._guard(run, f"service {name}", None)))

        if not inspect.iscoroutinefunction(run):
            raise PluginError("a service must be an `async def`")
        _check_arguments(run, "no arguments", 0)
        return self._register(add, run)

    def _register(self, add: Callable[[T], None], given: T | None) -> T | Callable[[T], T]:
        """Serves both `api.thing(function)` and `@api.thing(...)`."""

        def decorate(function: T) -> T:
            if not self.is_registering:
                raise PluginError(f"plugin {self.id} can register things only inside `register`")
            add(function)
            return function

        return decorate if given is None else decorate(given)

    def _action(
        self, actions: dict[str, PluginCommand], key: str, label: str, description: str, owners_only: bool
    ) -> Any:
        def add(function: Callable[..., Any]) -> None:
            _check_arguments(function, "(call)", 1)
            about = description or (inspect.getdoc(function) or key).splitlines()[0]
            _put(
                actions,
                key,
                PluginCommand(self._guard(function, label, ACTION_BUDGET_MS), about, owners_only),
            )

        return self._register(add, None)

    def _guard(
        self, function: Callable[..., Any], label: str, ms: float | None, *, cancel: bool = False
    ) -> Budgeted:
        budgets = self._services.hooks.budgets
        return Budgeted(function, f"plugin {self.id}: {label}", ms, cancel, owner=budgets, plugin_id=self.id)

    def _button_prefix(self, name: str) -> str:
        if not isinstance(name, str) or not re.fullmatch(r"\w+", name):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise PluginError(f"{name!r} is no button name: use letters, digits and _")
        return f"{self.id}.{name}"

    def _hook_name(self, key: str) -> str:
        known = [*HOOKS, STAGES]
        if (name := key if key in known else to_snake(key)) not in known:
            raise ConfigError(
                f"{self._source}: {self._at}.hooks.timeouts.{key}: no such hook. {did_you_mean(key, known)}"
            )
        return name


async def _call_counted(guarded: Budgeted, health: Health, /, *args: Any, **kwargs: Any) -> Any:
    try:
        with health.counting():
            result = await guarded.call(*args, **kwargs)
    except Exception as error:
        health.failed(error)
        raise
    health.worked()
    return result


def _put(table: dict[str, T], name: str, value: T) -> None:
    if name in table:
        raise PluginError(f"{name!r} is registered twice")
    table[name] = value


def _check_budget(ms: float) -> None:
    if not is_budget(ms):
        raise PluginError(f"timeout_ms must be a positive, finite number, not {ms!r}")


def _check_arguments(function: Callable[..., Any], shape: str, count: int) -> None:
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        raise PluginError(f"{getattr(function, '__name__', 'the function')} must take {shape}") from None
