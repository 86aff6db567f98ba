"""The time to load and check 1,000,000 x (64, 64, 32) float32 values with half of the rows NaN, and the memory held.

python tests/benchmarks/read_arrays.py
"""

import statistics
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

from bacdl_cli.core.io.load import load
from bacdl_cli.core.io.writers.export import write_dataset
from bacdl_cli.core.utils.parallel import threads

SAMPLES, WIDTHS, REPEATS = 1_000_000, (64, 64, 32), 5


def save(path):
    rng, views = np.random.default_rng(0), {}
    for r, width in enumerate(WIDTHS):
        views[f"X{r}"] = rng.random((SAMPLES, width), np.float32)
        views[f"X{r}"][rng.random(SAMPLES) < 0.5] = np.nan
    np.savez(path, **views)


def timed(path):
    wall, cpu = time.perf_counter(), time.process_time()
    load([path])
    return time.perf_counter() - wall, time.process_time() - cpu


def allocated(path):
    tracemalloc.start()
    load([path])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, threads():
        npz, group = Path(folder, "data.npz"), Path(folder, "data.zarr")
        save(npz)
        write_dataset(load([npz]), group)
        for path in (npz, group):
            wall, cpu = map(statistics.median, zip(*(timed(path) for _ in range(REPEATS)), strict=True))
            print(f"{path.suffix}: {wall:.2f} s, {cpu:.2f} s of CPU, {allocated(path) / 1e6:.0f} MB allocated")
