"""What `replylane init` needs to know of plugins, such as a channel that is not Telegram or Discord."""

import contextlib
import tempfile
from collections.abc import AsyncGenerator
from dataclasses import replace
from pathlib import Path
from typing import get_args, get_origin

from pydantic import SecretStr
from pydantic.fields import FieldInfo

from ...hooks.channel import Channel
from ..app.host import Host
from ..config import Config, did_you_mean
from ..config.schema import StoreSettings
from ..inbound.accounts.plans import BUILT_IN, built_in_channel
from .common import Refusal


@contextlib.asynccontextmanager
async def trial_host(config: Config) -> AsyncGenerator[Host]:
    """This runs each plugin's `register`, on an empty store."""
    with tempfile.TemporaryDirectory() as scratch:
        trial = config.with_settings(state_dir=Path(scratch), store=StoreSettings())
        host = Host(replace(trial, accounts={}))
        async with host.inspected():
            yield host


async def find_channel(config: Config, name: str) -> type[Channel]:
    if name in BUILT_IN:
        return built_in_channel(name)
    async with trial_host(config) as host:
        channels = host.plugins.channels
    if name not in channels:
        raise Refusal(f"no channel named {name} is installed. {did_you_mean(name, [*BUILT_IN, *channels])}")
    return channels[name]


def is_secret(field: FieldInfo) -> bool:
    return SecretStr in (field.annotation, *get_args(field.annotation))


def is_list(field: FieldInfo) -> bool:
    return get_origin(field.annotation) in (list, tuple)
