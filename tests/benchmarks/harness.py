"""What the benchmarks share: generated data, and whole processes timed with their memory."""

import contextlib
import subprocess
import sys
import tempfile
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from bacdl_cli.core.analysis.metrics import scores

BACDL = (sys.executable, "-m", "bacdl_cli")
LARGEST = (38_654, (512, 944, 576, 640))
"""The samples and widths of the BACDL paper's largest set."""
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

    def accuracy(self, classes: np.ndarray) -> float:
        return 100 * scores(classes, np.array(self.out.split(), int))["acc"]


def measure(*command: object) -> Cost:
    """Run a command to its end. Memory is read every 5 ms; a child's own record would start at this process's."""
    with tempfile.TemporaryFile("w+") as out:
        began, peak, private, busy = time.perf_counter(), 0, 0, 0.0
        child = psutil.Popen([str(word) for word in command], stdout=out, stderr=subprocess.PIPE)
        while child.poll() is None:
            with contextlib.suppress(psutil.Error):
                memory = child.memory_info()
                peak, private = max(peak, memory.rss), max(private, memory.rss - getattr(memory, "shared", 0))
                busy = sum(child.cpu_times()[:2])
            time.sleep(0.005)
        seconds = time.perf_counter() - began
        if child.returncode:
            sys.exit(f"{command} failed: {child.stderr.read().decode()}")
        out.seek(0)
        return Cost(seconds, busy / seconds, peak / 2**20, private / 2**20, out.read())


def write_clusters(path: Path, samples: int, widths: tuple[int, ...], shares: np.ndarray, spread: float) -> np.ndarray:
    """An .npz of classes with these shares, written in blocks; half the samples lack views. Returns the classes."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((len(shares), 16), np.float32)
    maps = [rng.standard_normal((16, width), np.float32) / 4 for width in widths]
    classes = rng.choice(len(shares), samples, p=shares)
    kept = np.where(rng.random(samples) < 0.5, len(widths), rng.integers(1, len(widths), samples))
    mask = rng.random((samples, len(widths))).argsort(1) < kept[:, None]
    with zipfile.ZipFile(path, "w") as archive:
        for r, to_view in enumerate(maps):
            with archive.open(f"X{r}.npy", "w", force_zip64=True) as file:
                header = {"descr": "<f4", "fortran_order": False, "shape": (samples, widths[r])}
                np.lib.format.write_array_header_1_0(file, header)
                for start in range(0, samples, AT_ONCE):
                    hidden = centres[classes[start : start + AT_ONCE]]
                    x = np.tanh((hidden + spread * rng.standard_normal(hidden.shape, np.float32)) @ to_view)
                    x += rng.standard_normal(x.shape, np.float32) / 2
                    x[~mask[start : start + AT_ONCE, r]] = np.nan
                    file.write(x.tobytes())
    return classes
