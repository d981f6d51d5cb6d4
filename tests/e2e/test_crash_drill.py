import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.timeout(300)


def drill(options):
    """Its figures by name. A drill that met no failure would show nothing."""
    command = [sys.executable, "-m", "bench.crash_drill", "--messages", "120", *options.split()]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    figures = {name: int(count) for count, name in re.findall(r"^ *(\d+)  (.+)$", run.stdout, re.MULTILINE)}
    assert figures["messages"] == 120 and figures["approvals decided"]
    assert figures["model calls that failed"] and figures["answers that the guard withheld for a time"]
    return figures


def test_a_short_crash_drill_breaks_no_promise():
    assert drill("--mishaps 4")["mishaps: kill"] == 4


def test_nor_does_one_with_three_hosts_and_a_distant_database(postgres):
    figures = drill("--mishaps 4 --postgres --hosts 3 --link-ms 30 --kinds kill deploy freeze")
    assert sum(count for name, count in figures.items() if name.startswith("mishaps:")) == 4
