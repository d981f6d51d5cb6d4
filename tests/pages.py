"""The code blocks of the docs."""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[1]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.M | re.S)


def blocks(page, language):
    text = (ROOT / page).read_text("utf-8")
    return [textwrap.dedent(code) for _, kind, code in FENCE.findall(text) if kind == language]


def file_name(block):
    """A block that starts with a comment such as `# footer.py` is that file."""
    return (match := re.match(r"# ([\w/.-]+\.(?:py|toml))\n", block)) and match[1]


def save_files(page, folder):
    for block in blocks(page, "python") + blocks(page, "toml"):
        if name := file_name(block):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(block, "utf-8")
