"""Builds a host without starting it, to find out what is wrong with it."""

from collections.abc import Mapping
from pathlib import Path

from ...hooks.channel import Finding
from ..admin.doctor import check_all, masked, unusable
from ..admin.operator import creating_no_store
from ..config import Config, ConfigError
from ..config.schema import StoreSettings
from ..store import StoreError
from .host import Host


async def diagnose(config: Config) -> list[Finding]:
    findings = [Finding("ok", "config", f"read from {config.source}")]
    host = None
    try:
        with creating_no_store(config) as harmless:
            host = Host(harmless)
            async with host.inspected() as plans:
                findings += await check_all(host.view(), config, plans)
    except (ConfigError, OSError) as error:
        findings = [unusable(error)]
    except StoreError as error:
        fix = "Run as the user that owns state_dir, check store.url, or restore a backup."
        findings.append(Finding("error", "store", str(error), fix))
    return masked(findings, host.secrets) if host else findings


async def start_problem(
    config: Config, paths: list[Path], scratch: Path, inline: Mapping[str, object] | None = None
) -> str | None:
    """Build a host from just these plugin paths, on an empty store. This runs each plugin's `register`."""
    trial = config.with_settings(
        state_dir=scratch / "trial",
        store=StoreSettings(),
        plugins=config.settings.plugins.model_copy(update={"paths": tuple(paths)}),
    )
    try:
        async with Host(trial, plugins=inline).inspected():
            return None
    except ConfigError as error:
        return str(error)
