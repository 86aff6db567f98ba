"""A Zarr input of 160 features, clustered here, on two Dask workers, and with one of them killed midway.

    python tests/benchmarks/workers.py [--samples 20000000] [--data FOLDER] [FLAGS FOR bacdl cluster]

The values are int8, a quarter of float32's size, and a missing view is a row of zeros. The input and three runs
need 300 bytes of disk a sample.
"""

import argparse
import contextlib
import filecmp
import logging
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import zarr
from distributed import Client, LocalCluster
from harness import BACDL, EVEN, NARROW, Clusters, Cost, measure, private_bytes

CHUNK_ROWS = 1 << 15
BILLION, WORKERS = 10**9, 100
SMALL = 4 * CHUNK_ROWS
COMPARED = ("labels.csv", "embedding.npy", "run.json")
QUIET_ON_LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    "silence_logs": logging.CRITICAL,
}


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


class Usage:
    """The CPU seconds of a run on workers, by whom."""

    def __init__(self, client: Client, run: Callable[[], Cost]) -> None:
        def others() -> np.ndarray:
            # The scheduler runs on this process's other threads, as do the nannies.
            return np.array([sum(client.run(time.process_time).values()), time.process_time() - time.thread_time()])

        before = others()
        self.cost = run()
        self.seconds = np.array([*(others() - before), self.cost.cores * self.cost.seconds])


def extrapolate(small: Usage, large: Usage, samples: int) -> None:
    """What each further chunk costs. Only the workers' part is spread over more of them.

    The scheduler's includes its idle upkeep, so it is an upper bound. The command's is lost in the noise of the fit
    below some ten million samples.
    """
    per_chunk = (large.seconds - small.seconds) / ((samples - SMALL) / CHUNK_ROWS)
    for who, seconds, count in zip(
        ("a worker", "the scheduler", "the command"), per_chunk, (WORKERS, 1, 1), strict=True
    ):
        total = seconds * BILLION / CHUNK_ROWS / count
        print(f"  {who}: {1000 * seconds:.1f} ms of CPU a chunk; {total:.0f} s for a billion on {WORKERS} workers")
    print(f"  a chunk has {CHUNK_ROWS:,} samples; at any size, add the {small.cost.seconds:.1f} s of a small input")


def generated(folder: Path, samples: int) -> Path:
    """An input, written in another process so that this one's memory is the scheduler's."""
    data = folder / f"{samples}.zarr"
    if not data.with_suffix(".classes.npy").exists():
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_input, data, samples).result()
    return data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--samples", type=int, default=20_000_000)
    parser.add_argument("--data", type=Path, help="keep the input here, for the next time")
    args, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        runs = Path(scratch)
        small, data = (generated(args.data or runs, samples) for samples in (SMALL, args.samples))

        def cluster(source: Path, name: str, *more: str, **watching: Watch) -> Cost:
            words = ("cluster", source, "-k", 10, "--zero-rows", "missing", "-o", runs / name, "--force")
            return measure(*BACDL, *words, *flags, *more, **watching)

        def half_written() -> bool:
            half = (runs / "here" / "labels.csv").stat().st_size / 2
            return any(table.stat().st_size > half for table in runs.glob(".*/*/labels.csv"))

        def compare(name: str, cost: Cost, watch: Watch) -> None:
            describe(name, cost)
            same, other, _ = filecmp.cmpfiles(runs / "here", runs / name, COMPARED, shallow=False)
            print(
                f"  private memory: {watch.worker_mb:.0f} MB in a worker, {watch.scheduler_mb:.0f} MB in the scheduler"
            )
            print(f"  a worker was killed: {watch.killed}; files as without Dask: {same}; different: {other}")

        describe("without Dask", cluster(data, "here"))
        with LocalCluster(n_workers=2, threads_per_worker=1, **QUIET_ON_LOOPBACK) as dask, Client(dask) as client:
            on_dask = "--scheduler", dask.scheduler_address
            cluster(small, "imports", *on_dask)
            base, watch = Usage(client, lambda: cluster(small, "small", *on_dask)), Watch(dask, lambda: False)
            whole = Usage(client, lambda: cluster(data, "two workers", *on_dask, meanwhile=watch))
            compare("two workers", whole.cost, watch)
            extrapolate(base, whole, args.samples)
            watch = Watch(dask, half_written)
            compare("one killed", cluster(data, "one killed", *on_dask, meanwhile=watch), watch)
        print(f"accuracy {whole.cost.accuracy(np.load(data.with_suffix('.classes.npy'))):.1f}")


if __name__ == "__main__":
    main()
