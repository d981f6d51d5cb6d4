"""What import-linter's contracts cannot say."""

import graphlib
import re

import grimp
from pages import ROOT

PACKAGES = ("hooks", "pairing", "dispatcher", "channels", "host")


def test_no_modules_import_each_other_in_a_circle():
    """The contract compares siblings. This also covers a package and its own modules."""
    graph = grimp.build_graph(*(f"replylane.{name}" for name in PACKAGES), cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}

    assert "replylane.host.app.host" in graphlib.TopologicalSorter(imports).static_order()


def test_each_insert_names_its_columns():
    sources = "".join(file.read_text("utf-8") for file in (ROOT / "host").rglob("*.py"))
    after_the_table = re.findall(r"INSERT INTO \w+\s+(.)", sources)

    assert set(after_the_table) == {"("}


def test_the_files_that_the_architecture_page_names_exist():
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    named = re.findall(rf"`((?:{'|'.join(PACKAGES)})/[\w/.]*)`", page)

    assert named and [path for path in named if not (ROOT / path).exists()] == []
