"""What the benchmarks share: generated data, and whole processes timed with their memory."""

import contextlib
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from bacdl_cli.core.analysis.metrics import scores

BACDL = (sys.executable, "-m", "bacdl_cli")
LARGEST = (38_654, (512, 944, 576, 640))
"""The samples and widths of the BACDL paper's largest set."""
NARROW = (64, 64, 32)
EVEN = np.full(10, 0.1)
AT_ONCE = 20_000


@dataclass(frozen=True)
class Cost:
    seconds: float
    cores: float
    """CPU time over wall time."""
    peak_mb: float
    private_mb: float
    """The peak without mapped files."""
    out: str
    err: str

    def accuracy(self, classes: np.ndarray) -> float:
        return 100 * scores(classes, np.array(self.out.split(), int))["acc"]


def private_bytes(process: psutil.Process) -> int:
    """A process's resident memory without its mapped files."""
    memory = process.memory_info()
    return memory.rss - getattr(memory, "shared", 0)


def measure(*command: object, meanwhile: Callable[[], None] = lambda: None, patience: float = np.inf) -> Cost:
    """Run a command to its end. Memory is read every 5 ms; a child's own record would start at this process's."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        began, peak, private, busy = time.perf_counter(), 0, 0, 0.0
        child = psutil.Popen([str(word) for word in command], stdout=out, stderr=err)
        while child.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak, private = max(peak, child.memory_info().rss), max(private, private_bytes(child))
                busy = sum(child.cpu_times()[:2])
            if time.perf_counter() - began > patience:
                child.kill()
                child.wait()
                raise subprocess.TimeoutExpired(str(command[0]), patience)
            meanwhile()
            time.sleep(0.005)
        seconds = time.perf_counter() - began
        out.seek(0)
        err.seek(0)
        if child.returncode:
            sys.exit(f"{command} failed: {err.read()}")
        return Cost(seconds, busy / seconds, peak / 2**20, private / 2**20, out.read(), err.read())


class Clusters:
    """Classes with these shares in 16 hidden dimensions, seen through a noisy tanh per view; half lack some views.

    A class is a point or, if ``curved``, a cubic Bezier curve; ``spread`` blurs it, anew for each view.
    """

    def __init__(self, samples: int, widths: tuple[int, ...], shares: np.ndarray, spread: float, curved: bool = False):
        self.rng = rng = np.random.default_rng(0)
        self.spread, self.curved = spread, curved
        self.centres = rng.standard_normal((len(shares), 16), np.float32)
        self.maps = [rng.standard_normal((16, width), np.float32) / 4 for width in widths]
        self.classes = rng.choice(len(shares), samples, p=shares).astype(np.int16)
        kept = np.where(rng.random(samples) < 0.5, len(widths), rng.integers(1, len(widths), samples))
        self.mask = rng.permuted(np.arange(len(widths)) < kept[:, None], axis=1)
        if curved:
            self.controls = 2 * rng.standard_normal((len(shares), 4, 16), np.float32)
            self.along = rng.random(samples, np.float32)

    def view(self, r: int, at: slice) -> np.ndarray:
        """These samples in view r, whether or not the mask hides them."""
        hidden = self.centres[self.classes[at]]
        if self.curved:
            t = self.along[at]
            bernstein = np.column_stack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
            hidden = np.einsum("ij,ijk->ik", bernstein, self.controls[self.classes[at]])
        x = np.tanh((hidden + self.spread * self.rng.standard_normal(hidden.shape, np.float32)) @ self.maps[r])
        return x + self.rng.standard_normal(x.shape, np.float32) / 2


def write_clusters(
    path: Path, samples: int, widths: tuple[int, ...], shares: np.ndarray, spread: float, curved: bool = False
) -> np.ndarray:
    """An .npz of ``Clusters`` as float32 with rows of NaN, written in blocks. Returns the classes."""
    clusters = Clusters(samples, widths, shares, spread, curved)
    with zipfile.ZipFile(path, "w") as archive:
        for r, width in enumerate(widths):
            with archive.open(f"X{r}.npy", "w", force_zip64=True) as file:
                header = {"descr": "<f4", "fortran_order": False, "shape": (samples, width)}
                np.lib.format.write_array_header_1_0(file, header)
                for at in (slice(start, start + AT_ONCE) for start in range(0, samples, AT_ONCE)):
                    x = clusters.view(r, at)
                    x[~clusters.mask[at, r]] = np.nan
                    file.write(x.tobytes())
    return clusters.classes
