"""`replylane doctor`."""

import asyncio
import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING

import typer

from .common import ConfigOption, JsonOption, print_json, say
from .state import prints_aside

if TYPE_CHECKING:
    from ...hooks.channel import Finding


def doctor(as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Check the config, channels, models, store and plugins. Exits 1 on an error."""
    from ..admin.doctor import unusable
    from ..app.inspection import diagnose
    from ..config import ConfigError, load_config

    logging.disable()  # the findings say it all, with secrets masked
    try:
        with prints_aside():
            findings = asyncio.run(diagnose(load_config(config)))
    except ConfigError as error:
        findings = [unusable(error)]
    if as_json:
        print_json(findings)
    else:
        print_findings(findings)
    if any(finding.level == "error" for finding in findings):
        raise typer.Exit(1)


def print_findings(findings: "Iterable[Finding]") -> None:
    for finding in findings:
        text = f"{finding.level:8} {finding.subject}: {finding.detail}"
        say((f"{text}\nfix: {finding.fix}" if finding.fix else text).replace("\n", "\n" + " " * 9))
