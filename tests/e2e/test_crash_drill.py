import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.timeout(300)
def test_a_short_crash_drill_breaks_no_promise():
    command = [sys.executable, "-m", "bench.crash_drill", "--messages", "120", "--mishaps", "4"]
    drill = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert drill.returncode == 0, drill.stdout + drill.stderr
    assert "4  mishaps: kill" in drill.stdout and "120  messages" in drill.stdout
