"""`python -m benchmarks [NAME...]` prints Markdown tables, with the peers from the same run."""

import argparse
import os
import platform
import subprocess
import sys

from benchmarks.measure import ROOT

NAMES = ["accuracy", "can_quality", "can_forgeries", "v2x_quality", "operating", "novelty"]
NAMES += ["engine", "detection", "training", "scale", "live", "interfaces"]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(NAMES)}; all by default")
names = parser.parse_args().names or NAMES
print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
for name in names:
    print(f"\n## {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], cwd=ROOT, check=True)
