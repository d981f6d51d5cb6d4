"""The checks that plugins add to `replylane doctor`."""

import asyncio

from ...hooks.budget import Budgeted
from ...hooks.channel import Finding
from ..plugins.registry import Registry
from ..store.values import checked


async def run_plugin_checks(plugins: Registry, only: str | None = None) -> list[Finding]:
    chosen = (plugin for plugin in plugins.plugins.values() if only in (None, plugin.id))
    checks = (_run(plugin.id, check) for plugin in chosen for check in plugin.checks)
    return [finding for findings in await asyncio.gather(*checks) for finding in findings]


async def _run(plugin_id: str, check: Budgeted) -> list[Finding]:
    subject = f"plugin {plugin_id}"
    try:
        result = await check.call()
        findings = checked([result] if isinstance(result, Finding) else result or [], list[Finding])
    except Exception as error:
        return [Finding("error", subject, f"{check.label.partition(': ')[2]} failed: {error!r}")]
    return [Finding(each.level, subject, f"{each.subject}: {each.detail}", each.fix) for each in findings]
