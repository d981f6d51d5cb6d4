"""The `[skills]` and `[install]` tables."""

from pathlib import Path

from ...hooks.settings import Settings


class SkillSettings(Settings):
    paths: tuple[Path, ...] = ()
    """Folders that are a skill, or that hold one skill in each subfolder. The host only reads them."""
    workshop: bool = True
    """Offer the `propose_skill` tool in owners' turns."""


class InstallSettings(Settings):
    sources: tuple[str, ...] = ("*",)
    """The absolute paths and git URLs that skills and plugins may be installed from. `*` stands for any text."""
