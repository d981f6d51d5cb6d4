"""Every key of `replylane.toml`. The config reference is generated from these classes."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast

from pydantic import BaseModel, ConfigDict, Field, SecretStr, model_validator

from ...hooks.proxies import ProxyAddress
from ...hooks.settings import Settings
from ...pairing.settings import AccessSettings
from .errors import did_you_mean
from .features import (
    DOCS_TOOLS,
    CronSettings,
    HeartbeatSettings,
    InstallSettings,
    KnowledgeFolder,
    MemorySettings,
    SkillSettings,
    SubagentSettings,
)
from .fields import Budget, Count, Dollars, Language, Name, Port, Seconds, Zone
from .media import ImageSettings, SpeechSettings
from .models import PROTOCOLS, EmbeddingSettings, ModelSettings, TranscriptionSettings
from .tools import ExecSettings, McpServerSettings, WebFetchSettings
from .zones import machine_zone

QueueMode = Literal["collect", "followup", "steer", "interrupt"]
DEFAULT = "default"
"""The name of the model in `[model]`, and of a channel's unnamed account."""
MAIN = "main"
"""The name of the agent in `[agent]`."""


class StoreSettings(Settings):
    url: SecretStr | None = None
    """`postgresql://…` for several hosts, or `sqlite:///path`. By default, `replylane.db` in `state_dir`."""


class HttpSettings(Settings):
    host: str = "127.0.0.1"
    """The address on which the console, health checks, metrics and webhooks are served."""
    port: Port = 8790
    """0 takes any free port, and so does the default when 8790 is in use."""
    token: SecretStr | None = None
    """Opens the console and the metrics. By default the host makes one and keeps it in `state_dir`."""
    allowed_hosts: tuple[str, ...] = ()
    """Host names, beside loopback's, under which the console may be reached."""


class LogSettings(Settings):
    level: Literal["debug", "info", "warning", "error"] = "info"
    """Of replylane and its plugins. Other libraries stay at `warning`."""
    format: Literal["text", "json"] = "text"
    """`json` writes one object a line."""


class AgentSettings(Settings):
    system_prompt: str = (
        "You are a helpful assistant in a chat app. Be clear and brief. You may use Markdown."
    )
    """What the model is told before each conversation."""
    character: tuple[str, ...] = ("AGENTS.md", "SOUL.md", "IDENTITY.md")
    """Files in its workspace that follow the system prompt. The default ones need not exist."""
    owner_character: tuple[str, ...] = ("USER.md",)
    """The same, for owners' direct chats only."""
    name: str | None = None
    """What `{identity.name}` in a response prefix stands for."""
    model: str = DEFAULT
    """A name under `[models]`. `default` is the one in `[model]`."""
    offered_models: tuple[str, ...] = ()
    """The other models that anyone may choose with `/model`. Owners choose among all."""
    tools: tuple[str, ...] = ("*",)
    """The tools that this agent may use, with `*` as a wildcard. It only narrows a sender's rights."""
    workspace: Path | None = None
    """Its folder for files. By default the main agent has `workspace`, and another `workspace-NAME` in `state_dir`."""
    skills: tuple[str, ...] | None = None
    """The skills that it may use, with `*` as a wildcard. By default the main agent has all, and another none."""
    max_steps: Count = 20
    """The most model calls in one turn."""
    serves: tuple[str, ...] = ()
    """Routes chats here: `telegram`, `telegram:ACCOUNT` or `telegram:ACCOUNT:PLACE`, with a chat id or any key of
    `groups`. The narrowest wins."""
    knowledge: tuple[KnowledgeFolder, ...] = ()
    """Folders of docs that everyone whom this agent serves can have searched. Each is a path, or a table."""

    @property
    def character_files(self) -> tuple[str, ...]:
        """Relative to its workspace. The model changes them only with an owner's approval."""
        return (*self.character, *self.owner_character)

    @model_validator(mode="after")
    def _may_search_its_docs(self) -> Self:
        if self.knowledge and "*" not in self.tools:
            object.__setattr__(
                self, "tools", tuple(dict.fromkeys((*self.tools, *DOCS_TOOLS)))
            )  # it is frozen
        return self


class ResetSettings(Settings):
    mode: Literal["none", "daily", "idle"] = "none"
    """When a message starts a new session by itself."""
    at_hour: Annotated[int, Field(ge=0, le=23)] = 4
    """With `daily`: the hour, in `timezone`, after which a message starts a new session."""
    idle_minutes: Annotated[float, Field(ge=0)] = 0
    """With `idle` or `daily`: the silence after which a message starts a new session. 0 is never."""

    @model_validator(mode="after")
    def _has_a_mode(self) -> Self:
        if self.model_fields_set and "mode" not in self.model_fields_set:
            raise ValueError('this has no effect without mode = "idle" or "daily"')
        return self


class SessionSettings(Settings):
    dm_scope: Literal["main", "per-peer", "per-channel-peer", "per-account-channel-peer"] = (
        "per-account-channel-peer"
    )
    """Which direct chats share a history. With `main`, all senders do."""
    identity_links: dict[Name, tuple[Annotated[str, Field(pattern=r"^[^:]+:.+$")], ...]] = {}
    """Gives one person one history and memory: `ada = ["telegram:123", "discord:456"]`."""
    reset: ResetSettings = Field(default_factory=ResetSettings)
    """While no reset rule is set, a group's shared history starts afresh after six hours of silence."""
    reset_by_type: dict[Literal["direct", "group", "thread"], ResetSettings] = {}
    """Replaces `reset` for one type of chat."""
    queue_mode: QueueMode = "collect"
    """What happens to messages that arrive during a turn."""


class LimitSettings(Settings):
    turns: Count = 200
    """Turns that run at once on one host."""
    sender_turns: Count = 4
    """Turns that one sender runs at once, across conversations."""
    sender_per_minute: Count = 120
    """Messages taken from one sender in a minute, which may come in one burst."""
    backlog: Count = 100
    """Messages of one sender that wait in one conversation. All senders together get four times that."""
    intake_seconds: Seconds = 60
    """The time for each `inbound_claim` or `before_dispatch` handler."""
    turn_seconds: Seconds = 600
    """The time for a turn, tools and approvals included."""
    shutdown_seconds: Seconds = 10
    """How long running turns and sends may finish at shutdown. The rest resume at the next start."""
    media_bytes: Count = 20 * 2**20
    """The largest attachment that is downloaded."""
    turn_media_bytes: Count = 100 * 2**20
    """The most that one turn downloads, all attachments together."""
    daily_tokens: Count | None = None
    """Stops model calls for the rest of the UTC day, for everyone together."""
    daily_tokens_per_sender: Count | None = None
    """The same for each sender. Owners are exempt from this one."""
    daily_cost: Dollars | None = None
    """Like `daily_tokens`, in US dollars."""
    daily_cost_per_sender: Dollars | None = None
    """Like `daily_tokens_per_sender`, in US dollars."""


class ToolSettings(Settings):
    everyone: tuple[str, ...] = ()
    """Owner tools that every admitted sender may use, with `*` as a wildcard."""
    may_message: tuple[str, ...] = ()
    """Who, beside owners, may have the bot write to other people: `CHANNEL:ID`, a linked identity, or `*`."""
    private_in_groups: bool = False
    """Lets owner tools and private memory work in groups, where others can read the results."""
    trusted: tuple[str, ...] = ()
    """Sources whose words do not count as outside text: tools, with `*` as a wildcard, and `attachments`,
    `forwards` and `other_people`."""
    always_allow: tuple[str, ...] = ()
    """Tools and sites that do not ask after outside text, for anyone, such as `notes__*` or `*.wikipedia.org`."""
    max_result_chars: Count = 30_000
    """Longer tool results are cut in the middle."""
    exec: ExecSettings = Field(default_factory=ExecSettings)
    web_fetch: WebFetchSettings = Field(default_factory=WebFetchSettings)
    web_search: dict[str, Any] | None = None
    """Lets the model search the web. See `[tools.web_search]`."""
    mcp: dict[Name, McpServerSettings] = {}
    """MCP servers by name. They need the `mcp` extra."""
    mcp_file: Path | None = None
    """A JSON file with more of them, in the `mcpServers` form that servers' own pages show."""


class HookOverrides(Settings):
    timeout_ms: Budget | None = None
    """The budget of each of the plugin's handlers and stages."""
    timeouts: dict[str, Budget] = {}
    """Budgets by hook name, or under `before_deliver` for stages. They win over `timeout_ms`."""
    fail_closed: bool | None = None
    """`true`: a failure of its send, transcript, subagent or evaluator hooks stops the operation, whatever the
    plugin says. `false`: as `plugins.fail_closed = false`, for this plugin alone."""


class PluginEntry(Settings):
    enabled: bool = True
    """`false` keeps an installed or bundled plugin from loading."""
    config: dict[str, Any] = {}
    """The plugin's own keys."""
    hooks: HookOverrides = Field(default_factory=HookOverrides)


class PluginSettings(Settings):
    paths: tuple[Path, ...] = ()
    """Plugin files and folders. Installed plugins load without being listed."""
    fail_closed: bool = True
    """A send or transcript hook that fails withholds the text. With `false` it is logged and skipped, unless it
    says `fail_closed=True`."""
    entries: dict[str, PluginEntry] = {}
    """Settings by plugin id. A plugin named here must load, or the host does not start."""


class RetentionSettings(Settings):
    session_days: Seconds = 365
    """A session and its transcript are deleted this long after their last use."""
    attachment_days: Annotated[float, Field(ge=0)] = 30
    """An attachment is deleted this long after it came. With 0, it goes when its turn ends."""
    attachment_bytes: Count = 200 * 2**20
    """The most that one conversation's attachments take. The oldest go first."""
    attachment_total_bytes: Count = 2 * 2**30
    """The same for all conversations together."""
    trace_days: Seconds = 7
    """A trace is deleted this long after its message, or once the votes on its answer have lapsed."""
    traces: Annotated[int, Field(ge=0)] = 100_000
    """The most traces kept. 0 turns tracing off."""


class DelaySettings(Settings):
    mode: Literal["off", "natural", "custom"] = "off"
    """`natural` pauses 800 to 2500 ms between the pieces of a reply."""
    min_ms: Annotated[float, Field(ge=0, le=60_000)] = 800
    """With `custom`: the shortest pause."""
    max_ms: Annotated[float, Field(ge=0, le=60_000)] = 2500
    """With `custom`: the longest pause."""


class AccountSettings(AccessSettings):
    """The keys that every channel takes. The channel itself checks the others."""

    model_config = ConfigDict(extra="allow")

    enabled: bool = True
    """`false` leaves the account out."""
    streaming: bool = True
    """Show a reply while it is being written."""
    pacing: bool = True
    """Stay within the platform's send limits. A 429 is obeyed either way."""
    response_prefix: str | None = None
    """Put before each reply. It may hold `{model}`, `{modelFull}`, `{provider}`, `{think}`, `{identity.name}`."""
    waiting_reaction: Annotated[str, Field(min_length=1)] | None = None
    """An emoji, such as 👀, that the bot puts on a message while it waits for its answer."""
    human_delay: DelaySettings = Field(default_factory=DelaySettings)
    queue_mode: QueueMode | None = None
    """Replaces `session.queue_mode` here."""
    reset: ResetSettings | None = None
    """Replaces the `session` reset rules here."""


class FileSettings(Settings):
    state_dir: Path = Path("state")
    """Holds the SQLite store and installed plugins. With no config file, it is in the user's state folder."""
    workspace: Path | None = None
    """The main agent's folder: the only one that its file tools reach. By default, `workspace` in `state_dir`."""
    timezone: Zone = Field(default_factory=machine_zone)
    """For the time that the model is told, daily resets, and new jobs. A person can set their own with `/timezone`."""
    language: Language = "en"
    """For the host's own notices, where the sender's is unknown or has no catalog: en, de, es, pt, ru or zh."""
    proxy: ProxyAddress | None = None
    """An HTTP or SOCKS5 proxy for outgoing connections. It replaces `HTTPS_PROXY` and the like; `""` is none."""
    model: ModelSettings = Field(default_factory=lambda: ModelSettings(provider="echo", name="echo"))
    """The default model. Without it, an echo model answers."""
    models: dict[Name, ModelSettings] = {}
    """More models by name, for agents, fallbacks and `/model`."""
    transcription: TranscriptionSettings | None = None
    """Turns voice notes into text."""
    speech: SpeechSettings | None = None
    """Answers with voice notes."""
    images: ImageSettings | None = None
    """Lets the model draw."""
    embeddings: EmbeddingSettings | None = None
    """Lets an agent's `knowledge` be searched by meaning, as well as by words."""
    agent: AgentSettings = Field(default_factory=AgentSettings)
    """The main agent, which serves every chat that no other does."""
    agents: dict[Name, AgentSettings] = {}
    channels: dict[Name, dict[str, Any]] = {}
    """One account a channel, and more under `[channels.NAME.accounts.ID]`, which inherit the channel's keys."""
    session: SessionSettings = Field(default_factory=SessionSettings)
    tools: ToolSettings = Field(default_factory=ToolSettings)
    skills: SkillSettings = Field(default_factory=SkillSettings)
    install: InstallSettings = Field(default_factory=InstallSettings)
    memory: MemorySettings = Field(default_factory=MemorySettings)
    cron: CronSettings = Field(default_factory=CronSettings)
    heartbeat: HeartbeatSettings = Field(default_factory=HeartbeatSettings)
    subagents: SubagentSettings = Field(default_factory=SubagentSettings)
    plugins: PluginSettings = Field(default_factory=PluginSettings)
    limits: LimitSettings = Field(default_factory=LimitSettings)
    retention: RetentionSettings = Field(default_factory=RetentionSettings)
    store: StoreSettings = Field(default_factory=StoreSettings)
    http: HttpSettings = Field(default_factory=HttpSettings)
    log: LogSettings = Field(default_factory=LogSettings)

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        if DEFAULT in self.models or MAIN in self.agents:
            raise ValueError("models.default and agents.main are written as [model] and [agent]")
        models = {"model": self.model} | {f"models.{name}": model for name, model in self.models.items()}
        agents = {"agent": self.agent} | {f"agents.{name}": agent for name, agent in self.agents.items()}
        wanted = [(f"{at}.fallbacks", name) for at, model in models.items() for name in model.fallbacks]
        wanted += [
            (f"{at}.offered_models", name) for at, agent in agents.items() for name in agent.offered_models
        ]
        for at, name in wanted + [(f"{at}.model", agent.model) for at, agent in agents.items()]:
            if name not in (known := [DEFAULT, *self.models]):
                raise ValueError(f'{at}: there is no model "{name}". {did_you_mean(name, known)}')
        for at, model in models.items():
            if not model.name and model.provider in PROTOCOLS:
                raise ValueError(f"{at}.name: this key is required")
        target, targets = self.heartbeat.target.partition(":")[0], ["owner", "last", "none", *self.channels]
        if target not in targets:
            raise ValueError(f'heartbeat.target: there is no "{target}". {did_you_mean(target, targets)}')
        return self


def secrets_in(value: object) -> Iterator[str]:
    """Every `SecretStr` in a settings model, at any depth."""
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, BaseModel):
        yield from secrets_in(vars(value))
    elif isinstance(value, Mapping | list | tuple):
        for item in cast(Any, value.values() if isinstance(value, Mapping) else value):
            yield from secrets_in(item)
