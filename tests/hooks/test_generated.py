import re
import runpy
from pathlib import Path

import pytest

from replylane.hooks.catalog import HOOKS

ROOT = Path(__file__).parents[2]
GENERATED = runpy.run_path(str(ROOT / "docs/generate_hooks.py"))["FILES"]


@pytest.mark.parametrize("path", GENERATED)
def test_generated_file_is_current(path):
    assert (ROOT / path).read_text("utf-8") == GENERATED[path](), "run python docs/generate_hooks.py"


def test_each_field_stands_in_its_entry_or_in_one_that_it_extends():
    sections = re.findall(r"^### (\S+)\n(.*?)(?=^#|\Z)", GENERATED["docs/hooks.md"](), re.M | re.S)
    entries = {heading.lower().replace(".", ""): text for heading, text in sections}

    def named(heading):
        text = entries[heading.lower().replace(".", "")]
        bases = re.findall(r"extends \[\w+\]\(#(\w+)\)", text)
        return set(re.findall(r"`(\w+)`", text)).union(*map(named, bases))

    for hook in HOOKS.values():
        assert {*hook.event.__struct_fields__, *getattr(hook.result, "__struct_fields__", ())} <= named(
            hook.name
        )
        assert set(hook.context.__struct_fields__) <= named(hook.context.__name__)
