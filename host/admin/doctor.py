"""What `replylane doctor` and `replylane init` check. Nothing here disturbs a running host."""

import asyncio
import itertools
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import convert

from ...dispatcher.secrets import Secrets
from ...hooks import catalog
from ...hooks.channel import Finding
from ...hooks.events import PluginBinding
from ...hooks.models import ChatMessage, ModelError, ModelRequest, ToolSchema
from ..agent.character import character_texts
from ..config import Config, did_you_mean
from ..config.loading import dotenv_beside, read_text
from ..config.resolved import TERMINAL
from ..config.schema import DEFAULT
from ..inbound.accounts.groups import Groups
from ..inbound.accounts.plans import AccountPlan
from ..models.catalog import Model
from ..plugins.registry import PREVIEWS_FIX
from ..runtime.http import client_session
from ..runtime.text import tokens_in
from ..store import database_for
from ..store.inbox import CONVERSATION_SCOPE
from ..store.sqlite import Sqlite
from ..tools.sandbox import sandbox_problem
from .backups import damage_in
from .groups.named_ids import named_ids
from .knowledge_checks import check_knowledge
from .media_checks import check_speech, check_transcription
from .plugin_checks import run_plugin_checks
from .status import read_queues
from .view import HostView

CHECK_SECONDS = 60

MODEL_FIXES = {
    "auth": "Check {at}.api_key.",
    "quota": "Add credit to the provider's account.",
    "rate_limit": "Try again in a minute.",
    "unavailable": "Check that the server runs, and that {at}.base_url reaches it.",
}


async def check_all(host: HostView, config: Config, plans: list[AccountPlan]) -> list[Finding]:
    """`config` is the real one. The host's own may stand in an empty store for one that does not exist yet."""
    groups = await asyncio.gather(
        *(_check_account(host, plan) for plan in plans),
        _check_tools_and_models(host),
        asyncio.to_thread(_check_files, config, host.secrets),
        _check_what_waits(host),
        check_knowledge(config),
        _check_plugins(host),
        _check_skills(host),
        asyncio.to_thread(_check_sandbox, config),
        _check_voice(config),
        run_plugin_checks(host.plugins),
    )
    return [finding for group in groups for finding in group]


def masked(findings: list[Finding], secrets: Secrets) -> list[Finding]:
    mask = secrets.mask
    return [Finding(f.level, f.subject, mask(f.detail), f.fix and mask(f.fix)) for f in findings]


def unusable(error: Exception) -> Finding:
    return Finding("error", "config", str(error), "The host cannot start until this is corrected.")


async def _check_account(host: HostView, plan: AccountPlan) -> list[Finding]:
    findings = await check_channel(plan)
    if any(each.level == "error" for each in findings):
        return findings
    ids = named_ids(host.config, plan.config, await Groups.stored(plan.config, host.store))
    try:
        async with asyncio.timeout(CHECK_SECONDS):
            more = await plan.build().check_ids(ids)
    except Exception as error:
        more = [Finding("warning", "groups", f"not checked: {error!r}")]
    at, keys = (
        plan.config.at,
        {*ids.groups.values(), *ids.chats.values(), *ids.roles.values(), *ids.people.values()},
    )
    return findings + [
        each if each.subject in keys else Finding(each.level, at, f"{each.subject}: {each.detail}", each.fix)
        for each in more
    ]


async def check_channel(plan: AccountPlan) -> list[Finding]:
    at, access = plan.config.at, plan.config.settings
    hears_all = any(
        each.threads or not each.require_mention for each in (access.group_defaults, *access.groups.values())
    )
    try:
        async with asyncio.timeout(CHECK_SECONDS):
            findings = await plan.build().check(hears_all_in_groups=hears_all)
    except Exception as error:
        return [Finding("error", at, repr(error), "Check the network and this channel's keys.")]
    if not findings and plan.config.channel != TERMINAL:
        fix = "Send the bot a message there, then run `replylane trace`."
        return [Finding("warning", at, "not checked, as this channel has no `check` that reports", fix)]

    def under_config_key(found: Finding) -> Finding:
        only_names_the_account = found.subject in at or ":" in found.subject
        detail = found.detail if only_names_the_account else f"{found.subject}: {found.detail}"
        return Finding(found.level, at, detail, found.fix)

    return list(map(under_config_key, findings))


async def check_model(model: Model, tools: Sequence[ToolSchema] = ()) -> list[Finding]:
    """One real call, since a list of models proves neither the key's rights nor its credit."""
    at, name = "model" if model.id == DEFAULT else f"models.{model.id}", model.settings.name
    if model.settings.provider == "echo":
        return [Finding("warning", at, "no real model is set, so an echo answers", "Run `replylane init`.")]
    request = ModelRequest(
        name, "This is a connection test.", (ChatMessage("user", "Reply with OK."),), tuple(tools)
    )
    try:
        async with asyncio.timeout(max(CHECK_SECONDS, model.settings.idle_seconds / 2)):
            await model.provider.complete(request, len)
    except ModelError as error:
        fix = MODEL_FIXES.get(error.kind, "Check {at}.name and {at}.base_url, which often ends in /v1.")
        return [
            Finding("warning" if error.kind == "rate_limit" else "error", at, str(error), fix.format(at=at))
        ]
    except Exception as error:
        return [Finding("error", at, f"no answer: {error!r}", MODEL_FIXES["unavailable"].format(at=at))]
    await model.window_finder.find()
    facts = model.facts
    if facts.reports:
        fix = "Choose another model, or give the agent only the tools that this one takes."
        return [Finding("warning", at, text, fix) for text in facts.reports.values()]
    return [Finding("ok", at, f"{name} answers; window {facts.window:,} ({facts.window_source})")]


async def _check_voice(config: Config) -> list[Finding]:
    async with client_session(config.proxies) as http:
        return await check_transcription(config.settings, http) + await check_speech(config.settings, http)


async def _check_tools_and_models(host: HostView) -> list[Finding]:
    try:
        await host.tools.mcp.start()
        servers = await host.tools.mcp.check()
        models = {id: host.models.afresh(model) for id, model in host.models.by_id.items()}
        checks = await asyncio.gather(*(check_model(m, _tools_for(m, host)) for m in models.values()))
        return [*itertools.chain(*checks), *_mcp_findings(servers), *_window_findings(host, models)]
    finally:
        await host.tools.mcp.close()


def _tools_for(model: Model, host: HostView) -> list[ToolSchema]:
    """Those of the agents that name it. One that none names may be chosen with /model, under any agent."""
    agents = host.config.agents.values()
    users = [
        agent for agent in agents if model.id in (agent.model, *host.config.models[agent.model].fallbacks)
    ]
    tools = {name: tool for agent in users or agents for name, tool in host.tools.most_for(agent).items()}
    return [tool.schema for tool in tools.values()]


def _mcp_findings(servers: Mapping[str, int | str]) -> Iterator[Finding]:
    for name, result in servers.items():
        if isinstance(result, int):
            yield Finding("ok", f"tools.mcp.{name}", f"{result} tools")
        else:
            yield Finding("error", f"tools.mcp.{name}", result, "Check its command or url, or remove it.")


def _window_findings(host: HostView, models: Mapping[str, Model]) -> Iterator[Finding]:
    for name, agent in host.config.agents.items():
        prompt = "".join([agent.system_prompt, *character_texts(host.config, name)])
        fixed = tokens_in(prompt) + host.tools.tokens_of(host.tools.most_for(agent))
        first = host.models.named(agent.model)
        for model in (first, *host.models.fallbacks_of(first)):
            facts = models[model.id].facts
            needed = fixed + facts.answer_tokens
            if needed >= facts.window:
                detail = (
                    f"its prompt, tools and answer need about {needed} tokens, "
                    f"and the model {model.id} takes {facts.window}"
                )
                fix = (
                    "Raise context_window or the server's own, "
                    "or shorten system_prompt, character files, tools or max_output_tokens."
                )
                yield Finding("error", f"agent {name}", detail, fix)


def _check_files(config: Config, secrets: Secrets) -> list[Finding]:
    db, private = database_for(config), [dotenv_beside(config.file), config.state_dir]
    if isinstance(db, Sqlite):
        findings = [_check_sqlite(db.path)]
        private.append(db.path)
    else:
        findings = [Finding("ok", "store", "PostgreSQL answers")]
    if config.file and secrets.mask(text := read_text(config.file)) != text:
        private.append(config.file)
    for path in private:
        if sys.platform != "win32" and path.exists() and path.stat().st_mode & 0o007:
            detail = f"other users can read {path}"
            findings.append(Finding("warning", "file modes", detail, f"chmod go= {path}"))
    return findings


def _check_sqlite(file: Path) -> Finding:
    if not file.exists():
        nearest = next(folder for folder in file.parents if folder.exists())
        if nearest.is_dir() and os.access(nearest, os.W_OK):
            return Finding("ok", "store", f"the first run will create {file}")
        detail = f"{file} cannot be created, as {nearest} is no folder that this user can write to"
        return Finding("error", "store", detail, "Run as its owner, or choose another state_dir.")
    if damage := damage_in(file):
        return Finding("error", "store", damage, "Restore a backup: `replylane backup FILE --restore`.")
    if not os.access(file, os.W_OK):
        return Finding("error", "store", f"{file} is read-only", "Give it to the host's user.")
    return Finding("ok", "store", str(file))


async def _check_what_waits(host: HostView) -> list[Finding]:
    findings: list[Finding] = []
    if held := (await read_queues(host.store)).held:
        findings.append(Finding("warning", "outbox", f"{held} held", "See `replylane outbox list`."))
    if any(channel != TERMINAL for channel, _ in host.config.accounts) and not await host.pairing.has_owner():
        fix = "Run `replylane pairing claim`."
        findings.append(Finding("warning", "pairing", "the bot has no owner", fix))
    return findings


async def _check_plugins(host: HostView) -> list[Finding]:
    plugins = host.plugins
    findings = [Finding("ok", "plugins", ", ".join(plugins.plugins) or "none")]
    for id, problem in plugins.failed.items():
        fix = f"Repair or uninstall it, or set plugins.entries.{id}.enabled = false."
        findings.append(Finding("error", f"plugin {id}", problem, fix))
    return [*findings, *_preview_findings(host), *await _check_bindings(host)]


async def _check_skills(host: HostView) -> list[Finding]:
    library, config = host.skills.library, host.config
    names = [skill.name for skill in await library.list()]
    fix = "Correct that skill, or take it out of skills.paths."
    findings = [Finding("warning", "skills", problem, fix) for problem in library.folders.problems]
    for name, why in library.unusable.items():
        findings.append(
            Finding("warning", "skills", f"{name} is not in use: {why}", "Provide that, or remove it.")
        )
    for id, agent in config.agents.items():
        for pattern in agent.skills or ():
            if "*" not in pattern and pattern not in names:
                fix = did_you_mean(pattern, names) or "Install it."
                findings.append(Finding("warning", f"agent {id}", f"there is no skill named {pattern}", fix))
    return findings


def _check_sandbox(config: Config) -> list[Finding]:
    settings, at = config.settings.tools.exec, "tools.exec"
    problem = sandbox_problem()
    if not settings.enabled:
        return [
            Finding(
                "ok",
                at,
                f"off; it would have no sandbox, as {problem}" if problem else "off; its sandbox works",
            )
        ]
    if not settings.sandbox:
        findings = [Finding("ok", at, "the sandbox is turned off, so commands ask")]
    elif problem:
        fix = "On Linux, install bubblewrap 0.8 or later, and let it make user namespaces."
        findings = [Finding("warning", at, f"no sandbox, so commands ask: {problem}", fix)]
    else:
        findings = [Finding("ok", at, "the sandbox works")]
    missing = (path for path in map(config.path, settings.paths) if not path.is_dir())
    return findings + [
        Finding("error", at, f"{path} is no folder", f"Correct {at}.paths.") for path in missing
    ]


def _preview_findings(host: HostView) -> Iterator[Finding]:
    for id, plugin in host.plugins.plugins.items():
        for notice in plugin.preview_notices():
            yield Finding("warning", f"plugin {id}", notice, PREVIEWS_FIX)


async def _check_bindings(host: HostView) -> list[Finding]:
    if not (claimers := {handler.plugin_id for handler in host.hooks.handlers(catalog.INBOUND_CLAIM)}):
        return []
    values = await host.store.state.items(CONVERSATION_SCOPE, object)
    bindings = (convert(value, PluginBinding) for key, value in values.items() if key.endswith(" binding"))
    unbound = claimers - {binding.plugin_id for binding in bindings}
    detail = "its inbound_claim handler never runs, since no conversation is bound to it"
    fix = "Call api.bind(conversation), or use before_dispatch to see every message."
    return [Finding("warning", f"plugin {id}", detail, fix) for id in sorted(unbound)]
