"""Reads a nanobot folder. Everyone whom nanobot lets in has all its tools, and shares one memory."""

from collections.abc import Sequence
from pathlib import Path

from ....hooks.pairing import Person
from ....pairing.settings import EVERYONE
from ...config.schema import DEFAULT, MAIN
from . import parts
from .found import CHANNELS, NO_SUCH_CHANNEL, SWITCHED_OFF, Account, Agent, Found, FoundJob, Table
from .source import Source, Unusable, parsed, text_of, tree_in
from .tools import tools_without
from .tree import Tree

_KEYWORDS = {
    "anthropic": ("claude",),
    "openai": ("gpt",),
    "gemini": ("gemma",),
    "zhipu": ("glm", "zai"),
    "dashscope": ("qwen",),
    "moonshot": ("kimi",),
}
"""Beside a provider's own name, these words in a model's name choose it."""
_GATEWAYS = ("custom", "openrouter", "huggingface", "aihubmix", "siliconflow")
_SIGN_INS = ("openai_codex", "github_copilot", "xai_grok")


def read(folder: Path, owners: Sequence[str]) -> Found:
    found = Found("nanobot", source := Source(folder, [".nanobot"], ["config.json"]))
    config = tree_in(source.file)
    defaults = config["agents"]["defaults"]
    _read_channels(found, config)
    found.add_owners(owners)
    listed = [(account, id) for account in found.accounts for id in account.allow_from]
    if not owners and len(listed) == 1 and listed[0][1] != EVERYONE:
        listed[0][0].owners = [listed[0][1]]

    workspace = source.locate(defaults.text("workspace") or "workspace")
    agent = found.agents[MAIN] = Agent(workspace, workspace / "memory/MEMORY.md", is_memory_shared=True)
    agent.readers = [person for account in found.accounts for person in account.people(account.named)]
    for skill in parts.skills_in([workspace / "skills", *source.shared_skills]):
        if skill.name in defaults.texts("disabledSkills"):
            found.leave(f"the skill {skill.name}", SWITCHED_OFF)
        else:
            agent.skills.append(skill)
    found.timezone = defaults.text("timezone")
    _read_models(found, config)
    _read_tools(found, config["tools"])
    heartbeat = config["gateway"]["heartbeat"]
    minutes = (heartbeat.number("intervalS") or 1800) / 60
    if heartbeat.flag("enabled", True) and parts.has_heartbeat_tasks(workspace):
        found.tables["heartbeat",] = {"every_minutes": minutes, "prompt": parts.HEARTBEAT_PROMPT}
    for job in _jobs_in(workspace / "cron" if (workspace / "cron").is_dir() else source.folder / "cron"):
        with found.trying(f"the job {job.text('name')}"):
            found.jobs.append(_job(found, job))
    found.leave_the_rest(config)
    return found


def _read_channels(found: Found, config: Tree) -> None:
    approved = tree_in(found.source.folder / "pairing.json")["approved"]
    for channel, keys in config["channels"].tables().items():
        if not keys.flag("enabled", False):
            keys.settle()
            if keys.get("token"):
                found.leave(f"the channel {channel}", SWITCHED_OFF)
            continue
        with found.trying(f"the channel {channel}", keys):
            account = Account(channel, DEFAULT, _connection(found, config, channel))
            account.allow_from = found.ids(channel, keys.texts("allowFrom"))
            if EVERYONE in account.allow_from:
                account.dm_policy = "open"
            else:
                account.paired = found.ids(channel, approved.texts(channel))
            _read_groups(account, keys)
            found.accounts.append(account)


def _connection(found: Found, config: Tree, channel: str) -> Table:
    keys, filled = config["channels"][channel], found.source.filled
    if channel not in CHANNELS:
        raise Unusable(NO_SUCH_CHANNEL)
    if channel == "matrix":
        table = parts.matrix_login(found, keys, filled(keys.text("password")))
    elif token := filled(keys.text("token")):
        table = {"token": found.secret(f"{channel}_BOT_TOKEN", token)}
    else:
        raise Unusable("it has no token")
    shared = config["network"].text("proxy") if keys.flag("useProxy", False) else ""
    if proxy := filled(keys.text("proxy") or shared):
        table["proxy"] = found.secret(f"{channel}_PROXY", proxy)
    return table | ({} if keys.flag("streaming", True) else {"streaming": False})


def _read_groups(account: Account, keys: Tree) -> None:
    """In any group, it listens to those who may write to it directly."""

    def rule(policy: str) -> Table:
        senders = [EVERYONE] if account.dm_policy == "open" else account.named
        return {"require_mention": policy not in ("open", "allowlist"), "allow_from": senders}

    policy = keys.text("groupPolicy") or ("open" if account.channel == "matrix" else "mention")
    only, overrides = keys.texts("allowChannels"), keys["groupPolicyOverrides"]
    policies = {room: overrides.text(room) for room in overrides.raw}
    listed = keys.texts("groupAllowFrom")
    for place in only or (listed if policy == "allowlist" else [EVERYONE]):
        account.groups[place] = rule(policy)
    for room, own in policies.items():
        account.groups[room] = rule(own) | (
            {"enabled": False} if own == "allowlist" and room not in listed else {}
        )
    if only:
        account.dm_policy = "disabled"  # a direct chat is a channel that is not on the list


def _read_models(found: Found, config: Tree) -> None:
    defaults, presets = config["agents"]["defaults"], config["modelPresets"]
    names: dict[str, str] = {}
    for name, preset in presets.tables().items():
        with found.trying(f"the model {name}"):
            names[name] = parts.add_model(found, name, _model(found, config["providers"], preset))
    fallbacks: list[str] = []
    for entry in defaults.entries("fallbackModels"):
        if isinstance(entry, str):
            if entry in names:
                fallbacks.append(names[entry])
            else:
                found.leave(f"the fallback {entry}", "no model of that name is taken")
            continue
        preset = Tree(entry, "fallbackModels")
        with found.trying(f"the model {preset.text('model')}"):
            fallbacks.append(
                parts.add_model(found, preset.text("model"), _model(found, config["providers"], preset))
            )
    chosen = presets.tables().get(defaults.text("modelPreset"), defaults)
    with found.trying(f"the model {chosen.text('model')}".strip()):
        found.tables["model",] = _model(found, config["providers"], chosen) | {"fallbacks": fallbacks or None}


def _model(found: Found, providers: Tree, preset: Tree) -> Table:
    if not (name := preset.text("model")):
        raise Unusable("the config names none")
    by_name = {_normal(key): providers[key] for key in providers.tables()}
    prefix, _, rest = name.partition("/")
    service = preset.text("provider") or "auto"
    service = _normal(_provider_for(name, by_name) if service == "auto" else service)
    if service in map(_normal, _SIGN_INS):
        raise Unusable(parts.SIGN_IN)
    if service in ("azureopenai", "bedrock"):
        raise Unusable("set this service up with `replylane init`, or as docs/models.md says")
    keys, filled = by_name.get(service, providers[service]), found.source.filled
    table = parts.model_table(
        found,
        service,
        rest if rest and _normal(prefix) == service else name,
        filled(keys.text("apiBase")),
        filled(keys.text("apiKey")),
        "anthropic" if service in ("kimicoding", "minimaxanthropic") else "",
    )
    return table | ({} if preset.flag("supportsImages", True) else {"vision": False})


def _provider_for(model: str, providers: dict[str, Tree]) -> str:
    """By the model's prefix, then by a word in its name, then a gateway, then any that is set up."""
    prefix = _normal(model.partition("/")[0])
    if prefix in map(_normal, _SIGN_INS):
        return prefix
    ready = [name for name, keys in providers.items() if keys.get("apiKey") or keys.get("apiBase")]
    gateways = [name for name in _GATEWAYS if name in ready]
    worded = [
        name for name in ready if any(word in model.lower() for word in (name, *_KEYWORDS.get(name, ())))
    ]
    if not (choices := [name for name in ready if name == prefix] or worded or gateways or ready):
        raise Unusable("no provider has a key")
    return choices[0]


def _normal(provider: str) -> str:
    return provider.lower().replace("_", "").replace("-", "")


def _read_tools(found: Found, tools: Tree) -> None:
    web, shell, filled = tools["web"], tools["exec"], found.source.filled
    denied = [] if tools["file"].flag("enable", True) else ["read", "apply_patch"]
    if web.flag("enable", True):
        with found.trying("web search"):
            search = web["search"]
            key, url = filled(search.text("apiKey")), filled(search.text("baseUrl"))
            parts.add_search(found, search.text("provider") or ("brave" if key else "duckduckgo"), key, url)
    else:
        denied += ["web_fetch", "web_search"]
    if shell.texts("allowPatterns") or shell.texts("denyPatterns"):
        found.leave("running commands", "they were limited by patterns. See [tools.exec]")
    elif shell.flag("enable", True):
        found.tables["tools", "exec"] = {"enabled": True}
    found.agents[MAIN].keys["tools"] = tools_without(denied)
    parts.add_mcp_servers(found, tools["mcpServers"], lambda written: filled(str(written or "")))


def _jobs_in(folder: Path) -> list[Tree]:
    """Changes that were made while its scheduler was elsewhere wait in a log beside the list."""
    jobs = {job.text("id"): job for job in tree_in(folder / "jobs.json").rows("jobs")}
    log = folder / "action.jsonl"
    for line in filter(str.strip, text_of(log).split("\n") if log.exists() else []):
        action = Tree(parsed(line, log), str(log))
        if action.text("action") == "del":
            jobs.pop(action["params"].text("jobId"), None)
        else:
            jobs[action["params"].text("id")] = action["params"]
    return list(jobs.values())


def _job(found: Found, job: Tree) -> FoundJob:
    payload, schedule = job["payload"], job["schedule"]
    if payload.text("kind") == "system_event":
        raise Unusable("it is nanobot's own upkeep")
    channel = payload.text("originChannel") or payload.text("channel")
    chat = payload.text("originChatId") or payload.text("to")
    if channel not in ("telegram", "discord") or not chat:
        raise Unusable("it answers in no Telegram or Discord chat")
    account = found.account(channel, DEFAULT)
    about = payload["originMetadata"] or payload["channelMeta"]
    if channel == "telegram":
        is_group, person = chat.startswith("-"), chat
    elif is_group := bool(about.text("guildId")):
        person = ""
    elif len(account.named) == 1 and account.dm_policy != "open":
        person = account.named[0]
    else:
        raise Unusable("nanobot does not record whose Discord chat it answers in")
    kind, when = parts.schedule_of(schedule)
    next_run = job["state"].number("nextRunAtMs")
    return FoundJob(
        job.text("id"),
        job.text("name"),
        payload.text("message"),
        kind,
        when,
        schedule.text("tz") or found.timezone or None,
        next_run and next_run / 1000,
        parts.runner_in_groups(account) if is_group else Person(channel, DEFAULT, person),
        group=chat if is_group else None,
        thread=about.text("messageThreadId") or None,
        session="main",
        is_paused=not job.flag("enabled", True),
    )
