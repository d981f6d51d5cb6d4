"""`make bench`: every speed benchmark in turn. The stress cases and the crash drill are run apart."""

import subprocess
import sys

for name in (
    "compare",
    "features",
    "documents",
    "docs_search",
    "hooks",
    "lane",
    "history",
    "protocols",
    "schedules",
    "console",
    "postgres",
):
    print(f"\n## bench.{name}", flush=True)
    subprocess.run([sys.executable, "-m", f"bench.{name}"], check=True)
