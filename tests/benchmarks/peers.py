"""bacdl beside two methods of iMML, as whole processes. iMML may live in an environment of its own:

python tests/benchmarks/peers.py PYTHON_WITH_IMML [SAMPLES ...]

A peer is stopped after ``PATIENCE`` seconds.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from harness import BACDL, EVEN, NARROW, measure, write_clusters

PATIENCE = 60
PEERS = ("NEMO", "SIMCADC")
PEER = """
import sys, numpy, pandas, imml.cluster
views = [pandas.DataFrame(view) for view in numpy.load(sys.argv[1]).values()]
model = getattr(imml.cluster, sys.argv[2])(n_clusters=10, random_state=0)
print(*numpy.asarray(model.fit_predict(views), int))
"""


def compare(python: str, samples: int, data: Path) -> None:
    classes = write_clusters(data, samples, NARROW, EVEN, 1.3)
    commands = {"bacdl": (*BACDL, "cluster", data, "-k", 10, "-o", data.with_name("run"), "--force")}
    commands |= {name: (python, "-c", PEER, data, name) for name in PEERS}
    for name, command in commands.items():
        try:
            cost = measure(*command, patience=PATIENCE)
            figures = f"{cost.seconds:6.1f} s {cost.peak_mb:6.0f} MB  accuracy {cost.accuracy(classes):.1f}"
        except subprocess.TimeoutExpired:
            figures = f"over {PATIENCE} s"
        print(f"{samples:6} {name:8} {figures}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        for size in sys.argv[2:] or (2000, 20_000):
            compare(sys.argv[1], int(size), Path(scratch, "data.npz"))
