"""Time the 25-cell grid as one sweep against 25 calls of cluster, all as whole processes.

python tests/benchmarks/sweep_grid.py data.mat [flags for both commands, such as -k 10]
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET = 1 / 5


def timed(*args: object) -> float:
    began = time.perf_counter()
    command = [sys.executable, "-m", "bacdl_cli", *map(str, args), "--quiet"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    asked, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        grid, apart, same = Path(scratch, "grid"), 0.0, 0
        timed("inspect", asked.data)  # So that neither side pays for a cold disk.
        together = timed("sweep", asked.data, *flags, "-o", grid)
        rows = list(csv.DictReader((grid / "results.csv").read_text(encoding="utf-8").splitlines()))
        for row in rows:
            run = Path(scratch, row["run"])
            apart += timed("cluster", asked.data, *flags, "--lambda", row["lambda"], "--beta", row["beta"], "-o", run)
            same += (run / "labels.csv").read_bytes() == (grid / row["labels"]).read_bytes()
    print(f"one sweep         {together:7.1f} s")
    print(f"{len(rows)} cluster calls  {apart:7.1f} s")
    print(f"share             {together / apart:7.2f}    (target: {TARGET:.2f} at most)")
    print(f"same labels       {same:7} of {len(rows)}")
    return int(same < len(rows) or together > TARGET * apart)


if __name__ == "__main__":
    sys.exit(main())
