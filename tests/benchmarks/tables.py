"""Time and memory to read a table of 300 samples by 200,000 features, beside ``pandas.read_csv``.

python tests/benchmarks/tables.py [pandas bacdl run] [--samples-in rows|columns] [--digits 17] [--keep FOLDER]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import BACDL, measure

SAMPLES, FEATURES = 300, 200_000
DISTINCT = 100_000
"""The cells are drawn from so many numbers, since spelling each one would take minutes."""
READERS = {
    "pandas": "import sys, pandas; pandas.read_csv(sys.argv[1], index_col=0)",
    "bacdl": "import sys; from bacdl_cli.core.io.load import load; "
    f"assert load(sys.argv[1:]).views[0].values.shape == ({SAMPLES}, {FEATURES})",
}


def write_table(path: Path, side: str, digits: int) -> None:
    """Three classes, which differ in every tenth feature."""
    rng = np.random.default_rng(0)
    spelled = np.array([f"{value:.{digits}g}" for value in np.sort(rng.normal(size=DISTINCT))], object)
    samples, features = np.arange(SAMPLES), np.arange(FEATURES)
    names = {"sample": [f"P{at}" for at in samples], "gene": [f"g{at}" for at in features]}
    down, along = ("sample", "gene") if side == "rows" else ("gene", "sample")
    with path.open("w") as file:
        print(down, *names[along], sep=",", file=file)
        for at, name in enumerate(names[down]):
            sample, feature = (at, features) if side == "rows" else (samples, at)
            lowest = np.where(feature % 30 == sample % 3, DISTINCT // 2, 0)
            file.write(f"{name},{','.join(spelled[rng.integers(lowest, DISTINCT)])}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples-in", choices=["rows", "columns"], action="append")
    parser.add_argument("--digits", type=int, default=5)
    parser.add_argument("cases", nargs="*", default=list(READERS), help="`run` is a whole `bacdl cluster`")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse the tables")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for side in asked.samples_in or ["rows", "columns"]:
            path = (asked.keep or Path(scratch)) / f"{side}-{asked.digits}.csv"
            if not path.exists():
                write_table(path, side, asked.digits)
            commands = {name: (sys.executable, "-c", code, path) for name, code in READERS.items()}
            commands["run"] = (*BACDL, "cluster", path, "-k", 3, "-o", Path(scratch) / side)
            print(f"samples in {side}, {path.stat().st_size / 1e6:,.0f} MB")
            for name in asked.cases:
                cost = measure(*commands[name])
                cpu = cost.seconds * cost.cores
                print(f"  {name:10}{cost.seconds:6.1f} s, {cpu:5.1f} s of CPU, {cost.peak_mb:6,.0f} MB", flush=True)


if __name__ == "__main__":
    main()
