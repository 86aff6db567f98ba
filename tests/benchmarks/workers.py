"""A Zarr input of 160 features, clustered here, on two Dask workers, and with one of them killed midway.

    python tests/benchmarks/workers.py [--samples 20000000] [--data FOLDER] [FLAGS FOR bacdl cluster]

The values are int8, a quarter of float32's size, and a missing view is a row of zeros. The input and three runs
need 300 bytes of disk a sample.
"""

import argparse
import contextlib
import filecmp
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import zarr
from distributed import Client, LocalCluster, get_task_stream
from harness import BACDL, EVEN, NARROW, Clusters, Cost, measure, private_bytes

CHUNK_ROWS = 1 << 15
BILLION, WORKERS = 10**9, 100
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


def write_input(path: Path, samples: int) -> None:
    clusters, group = Clusters(samples, NARROW, EVEN, 1.3), zarr.open_group(path, mode="w")
    for r, width in enumerate(NARROW):
        view = group.create_array(f"X{r}", shape=(samples, width), dtype="int8", chunks=(CHUNK_ROWS, width))
        for at in (slice(start, start + CHUNK_ROWS) for start in range(0, samples, CHUNK_ROWS)):
            view[at] = np.rint(16 * clusters.view(r, at)) * clusters.mask[at, r, None]
    np.save(path.with_suffix(".classes.npy"), clusters.classes)


class Watch:
    """The peak private memory of the scheduler, which is this process, and of the workers; and the kill."""

    def __init__(self, cluster: LocalCluster, kill_when) -> None:
        self.cluster, self.kill_when, self.killed = cluster, kill_when, False
        self.scheduler_mb = self.worker_mb = self.looked = 0.0

    def __call__(self) -> None:
        if time.perf_counter() < self.looked + 0.02:
            return
        self.looked = time.perf_counter()
        self.scheduler_mb = max(self.scheduler_mb, private_bytes(psutil.Process()) / 2**20)
        for pid in filter(None, (nanny.pid for nanny in self.cluster.workers.values())):
            with contextlib.suppress(psutil.Error, OSError):
                self.worker_mb = max(self.worker_mb, private_bytes(psutil.Process(pid)) / 2**20)
                if not self.killed and self.kill_when():
                    psutil.Process(pid).kill()
                    self.killed = True


def describe(name: str, cost: Cost) -> None:
    stages = ", ".join(re.findall(r"^(\w[\w ]*: [\d.]+ s)", cost.err, re.MULTILINE))
    print(f"{name}: {cost.seconds:.1f} s, {cost.private_mb:.0f} MB private in the command\n  {stages}", flush=True)


def extrapolate(tasks: list[dict], samples: int, cost: Cost) -> None:
    """From the workers' time per chunk, and from the stages that do not grow with the input."""
    spans = (span for task in tasks for span in task["startstops"] if span["action"] == "compute")
    busy = sum(span["stop"] - span["start"] for span in spans)
    passes = re.findall(r"^(?:Checking|Labelling all)[\w ]*: ([\d.]+) s", cost.err, re.MULTILINE)
    fixed = cost.seconds - sum(map(float, passes))
    print(f"  a chunk of {CHUNK_ROWS:,} samples takes a worker {busy * CHUNK_ROWS / samples:.3f} s over both passes")
    spread = busy * BILLION / samples / WORKERS
    print(f"  so a billion on {WORKERS} workers: {spread:.0f} s of work each, and {fixed:.0f} s outside the passes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--samples", type=int, default=20_000_000)
    parser.add_argument("--data", type=Path, help="keep the input here, for the next time")
    args, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        runs = Path(scratch)
        data = (args.data or runs) / f"{args.samples}.zarr"
        if not data.with_suffix(".classes.npy").exists():
            with ProcessPoolExecutor(1) as pool:
                pool.submit(write_input, data, args.samples).result()
        command = (*BACDL, "cluster", data, "-k", 10, "--zero-rows", "missing", *flags)
        describe("without Dask", measure(*command, "-o", runs / "here"))
        half = (runs / "here" / "labels.csv").stat().st_size / 2

        def half_written() -> bool:
            return any(table.stat().st_size > half for table in runs.glob(".*/*/labels.csv"))

        with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster, Client(cluster):
            on_workers = "--scheduler", cluster.scheduler_address
            for name, kill_when in (("two workers", lambda: False), ("one killed", half_written)):
                watch = Watch(cluster, kill_when)
                with get_task_stream() as stream:
                    cost = measure(*command, "-o", runs / name, *on_workers, meanwhile=watch)
                describe(name, cost)
                same = filecmp.cmpfiles(runs / "here", runs / name, ["labels.csv", "embedding.npy", "run.json"], False)
                print(f"  {watch.worker_mb:.0f} MB in a worker, {watch.scheduler_mb:.0f} MB in the scheduler")
                print(f"  a worker was killed: {watch.killed}; as without Dask: {same[0]}; different: {same[1]}")
                if not watch.killed:
                    extrapolate(stream.data, args.samples, cost)
        print(f"accuracy {cost.accuracy(np.load(data.with_suffix('.classes.npy'))):.1f}")


if __name__ == "__main__":
    main()
