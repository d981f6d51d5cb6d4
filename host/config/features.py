"""The config tables that the feature folders read."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, model_validator

from ...hooks.settings import Settings
from .fields import Count, Seconds
from .models import BaseUrl

DOCS_TOOLS = ("search_docs", "read_docs")


class MemorySettings(Settings):
    enabled: bool = True
    """Whether the model keeps notes and can search a person's earlier conversations."""
    prompt_chars: Annotated[int, Field(ge=0)] = 4000
    """While a person's notes and the household's fit in this, all are in the prompt. Beyond it, the best matches."""
    household_in_groups: bool = False
    """Shows the household's notes to the model in groups too."""


class CronSettings(Settings):
    enabled: bool = True
    """Whether jobs run and the `cron` tool exists. The tool is for direct chats, unless `tools.everyone` names it."""
    jobs_per_sender: Count = 20
    """The most jobs that one sender may have. It does not limit the operator."""
    min_interval_seconds: Seconds = 300
    """The least time between two runs of a job that is made in a chat."""
    jobs_per_member: Annotated[int, Field(ge=0)] = 10
    """A further limit for anyone but an owner. With 0, only owners have the tool."""
    member_interval_seconds: Seconds = 3600
    """Like `min_interval_seconds`, as a further limit for anyone but an owner."""


def _span_of_day(text: str) -> str:
    clock = r"(?:[01]\d|2[0-3]):[0-5]\d"
    if not re.fullmatch(rf"({clock})-(?!\1)(?:{clock}|24:00)", text, re.ASCII):
        raise ValueError('must be two different times of day, such as "08:00-22:00"')
    return text


class HeartbeatSettings(Settings):
    every_minutes: Annotated[float, Field(ge=0, le=525_600)] = 0
    """The time between heartbeats. 0 is off: each one is a model call."""
    prompt: Annotated[str, Field(min_length=1)] = "Check whether anything needs the user's attention now."
    """What the agent is asked at each heartbeat."""
    active_hours: Annotated[str, AfterValidator(_span_of_day)] | None = None
    """Such as `08:00-22:00`, in `timezone`. It may pass midnight. By default, all day."""
    target: str = "owner"
    """`owner`, `last`, `none`, `CHANNEL` or `CHANNEL:ACCOUNT`: which owner's direct chat hears of it."""
    idle_minutes: Seconds = 5
    """The time without a turn after which `agent_idle` fires. It needs no heartbeat."""


class SubagentSettings(Settings):
    enabled: bool = True
    """Whether the `spawn_agent` tool exists. It is for owners, unless `tools.everyone` names it."""
    max_depth: Count = 5
    """How many levels of subagents there may be. With 1, a subagent cannot spawn."""
    max_children: Count = 5
    """The most unfinished subagents of one session."""
    max_per_sender: Count = 20
    """The most unfinished subagents of one sender, at all depths and in all chats."""
    max_concurrent: Count = 8
    """How many subagents work at once on one host. The others wait."""


class SkillSettings(Settings):
    paths: tuple[Path, ...] = ()
    """Folders that are a skill, or that hold one skill in each subfolder. The host only reads them."""
    workshop: bool = True
    """Offer the `propose_skill` tool in owners' turns."""


class KnowledgeFolder(Settings):
    path: Path
    """A folder of docs. The host only reads it."""
    url: BaseUrl | None = None
    """Where its files are on the web. A file's path is appended, or replaces `{page}` without its suffix."""

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, value: object) -> object:
        return {"path": value} if isinstance(value, str | Path) else value


class InstallSettings(Settings):
    sources: tuple[str, ...] = ("*",)
    """The absolute paths and git URLs that skills and plugins may be installed from. `*` stands for any text."""
