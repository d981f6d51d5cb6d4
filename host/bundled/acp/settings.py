"""The `[plugins.entries.acp.config]` table."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, SecretStr, field_validator

from ....hooks import Settings

OFF = "off"

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]


class AgentSettings(Settings):
    command: Annotated[str, Field(min_length=1)]
    """The program, which speaks the protocol on its standard input and output."""
    args: tuple[str, ...] = ()
    """The program's arguments."""
    cwd: Path
    """The folder that it works in."""
    env: dict[str, SecretStr] = {}
    """Its environment, beside basics such as `PATH` and `HOME`. Values are masked as secrets."""


class AcpSettings(Settings):
    agents: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")], AgentSettings] = {}
    """By the name that `/acp` takes."""
    silence_seconds: Seconds = 300
    """An agent that sends nothing for this long during an answer counts as hung."""
    idle_seconds: Seconds = 1800
    """An agent's process is ended this long after its last answer."""
    max_running: Annotated[int, Field(gt=0)] = 8
    """The most agent processes on one host. Each bound chat has its own."""

    @field_validator("agents")
    @classmethod
    def _none_is_named_off(cls, agents: dict[str, AgentSettings]) -> dict[str, AgentSettings]:
        if OFF in agents:
            raise ValueError(f"`/acp {OFF}` ends a binding, so give that agent another name")
        return agents
