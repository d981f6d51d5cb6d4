"""`make bench`: every speed benchmark in turn. One that fails or misses its goal does not stop the rest.

These are run apart: `stress`, `soak`, `crash_drill`, `docs_recall`, `matrix`, and `community` on Telegram.
"""

import compileall
import subprocess
import sys
import time
from pathlib import Path

BENCHMARKS = (
    *("compare", "felt", "features", "documents", "docs_search", "hooks", "lane", "history", "protocols"),
    *("schedules", "console", "community discord", "postgres", "prompt_cache"),
)

# As pip does when it installs. Otherwise the first start, or with PYTHONDONTWRITEBYTECODE each one, compiles.
for package in ("host", "channels", "dispatcher", "hooks", "pairing"):
    compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)

failed = []
for benchmark in BENCHMARKS:
    print(f"\n## bench.{benchmark}", flush=True)
    began = time.monotonic()
    if subprocess.run([sys.executable, "-m", *f"bench.{benchmark}".split()], check=False).returncode:
        failed.append(benchmark)
    print(f"\nThat took {time.monotonic() - began:.0f} s.", flush=True)
if failed:
    sys.exit(f"\nThese failed, or missed a goal: {', '.join(failed)}.")
