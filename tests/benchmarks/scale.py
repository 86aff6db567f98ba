"""Time and memory on generated data. Name the cases to run, or none for all:

python tests/benchmarks/scale.py [race commands many sparse iteration startup cores mapped rare]
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from harness import BACDL, EVEN, LARGEST, NARROW, measure, write_clusters
from scipy import io, sparse

from bacdl_cli.core.io.common.options import ReadOptions
from bacdl_cli.core.io.load import load
from bacdl_cli.core.methods import paper
from bacdl_cli.core.methods.settings import METHODS, Settings
from bacdl_cli.core.utils.messages import SILENT
from bacdl_cli.core.utils.parallel import threads

PEER = """
import sys, numpy
file, k = numpy.load(sys.argv[1]), int(sys.argv[2])
views = [file[name] for name in file]
for view in views:
    seen = view[:, 0] == view[:, 0]
    view[~seen] = view[seen].mean(axis=0)
x = numpy.concatenate(views, axis=1)
views = view = None
{}
sys.stdout.write("\\n".join(map(str, labels.ravel().tolist())))
"""
PEERS = {
    "FAISS": "from faiss import Kmeans; fitted = Kmeans(x.shape[1], k); fitted.train(x); _, labels = fitted.assign(x)",
    "scikit-learn": "import sklearn.cluster; labels = sklearn.cluster.KMeans(k, random_state=0).fit(x).labels_",
}
ESTIMATOR = "import sys, numpy, bacdl_cli; bacdl_cli.BACDL(10).fit(list(numpy.load(sys.argv[1]).values()))"
SHAPES = {
    "the paper's largest": (*LARGEST, EVEN, 1.3),
    "a million": (1_000_000, NARROW, EVEN, 1.3),
    "a million, curved": (1_000_000, NARROW, EVEN, 0.3, True),
    "100 clusters": (100_000, NARROW, np.full(100, 0.01), 1.3),
}


def cluster(data: Path, *flags: object, k: int = 10):
    return measure(*BACDL, "cluster", data, "-k", k, "-o", data.with_name("run"), "--force", "--quiet", *flags)


def race(data: Path) -> None:
    """Beside mean filling and the default k-means of FAISS and of scikit-learn; the median of three runs in turn."""
    for shape, recipe in SHAPES.items():
        classes, k = write_clusters(data, *recipe), len(recipe[2])
        print(f"{shape}: {recipe[0]:,} x {recipe[1]}, k = {k}, {data.stat().st_size >> 20} MB")
        costs = {name: [] for name in ("bacdl", *PEERS)}
        for _ in range(3):
            costs["bacdl"].append(cluster(data, k=k))
            for name, code in PEERS.items():
                costs[name].append(measure(sys.executable, "-c", PEER.format(code), data, k))
        for name, runs in costs.items():
            cost = sorted(runs, key=lambda run: run.seconds)[1]
            print(f"  {name:12} {cost.seconds:6.1f} s {cost.peak_mb:6.0f} MB  accuracy {cost.accuracy(classes):.1f}")


def commands(data: Path) -> None:
    """Every command, the costly flags and the estimator, on 1,000 samples and on 1,000,000."""
    costs, run, truth = {}, data.with_name("run"), data.with_name("truth.txt")
    for samples in (1000, 1_000_000):
        np.savetxt(truth, write_clusters(data, samples, NARROW, EVEN, 1.3), "%d")
        for method in METHODS:
            costs.setdefault(method, []).append(cluster(data, "--method", method))
            costs.setdefault(f"predict, {method}", []).append(measure(*BACDL, "predict", run, data, "--quiet"))
        costs.setdefault("--resamples 5", []).append(cluster(data, "--resamples", 5))
        known = data.with_name("known.csv")
        rows = (f"{row % 4},{name if row < 100 else ''}" for row, name in enumerate(truth.read_text().split()))
        known.write_text("\n".join(["plate,class", *rows]))
        for flag, column in (("--guide", "class"), ("--batch", "plate")):
            costs.setdefault(flag, []).append(cluster(data, flag, f"{known}:{column}"))
        costs.setdefault("-k auto", []).append(cluster(data, k="auto"))
        cluster(data)
        costs.setdefault("estimator", []).append(measure(sys.executable, "-c", ESTIMATOR, data))
        costs.setdefault("report", []).append(measure(*BACDL, "report", run))
        costs.setdefault("inspect", []).append(measure(*BACDL, "inspect", data))
        swept = ("-k", 10, "--beta", "0.1,1,10", "-o", data.with_name("sweep"), "--force", "--quiet")
        costs.setdefault("sweep of 3", []).append(measure(*BACDL, "sweep", data, *swept))
        filled = ("-o", data.with_name("filled.npz"), "--force", "--quiet")
        costs.setdefault("preprocess", []).append(measure(*BACDL, "preprocess", data, *filled))
        costs.setdefault("impute", []).append(measure(*BACDL, "impute", run, data, *filled))
        costs.setdefault("evaluate", []).append(measure(*BACDL, "evaluate", run, "--truth", truth))
    for name, (small, large) in costs.items():
        print(
            f"{name:16} {small.seconds:5.1f} s {small.peak_mb:5.0f} MB {large.seconds:5.1f} s {large.peak_mb:5.0f} MB"
        )


def many_clusters(data: Path) -> None:
    """k = 500 on 2,500 samples, and k = 1,000 on 5,000."""
    for k in (500, 1000):
        classes = write_clusters(data, 5 * k, NARROW, np.full(k, 1 / k), 0.3)
        cost = cluster(data, k=k)
        print(f"k = {k:4} {cost.seconds:5.1f} s {cost.peak_mb:5.0f} MB  accuracy {cost.accuracy(classes):.1f}")


def sparse_views(data: Path) -> None:
    """100,000 documents in two views of 50,000 words, 50 to a document; a third of them are its topic's."""
    rng, samples, width = np.random.default_rng(0), 100_000, 50_000
    classes, views = rng.integers(10, size=samples), np.empty(2, object)
    for r in range(2):
        topical = 1000 * classes[:, None] + rng.integers(1000, size=(samples, 50))
        words = np.where(rng.random((samples, 50)) < 1 / 3, topical, rng.integers(width, size=(samples, 50)))
        cells = (np.ones(words.size), (np.arange(samples).repeat(50), words.ravel()))
        views[r] = sparse.csc_array(cells, shape=(samples, width))
    io.savemat(data.with_suffix(".mat"), {"X": views})
    for method in METHODS:
        cost = cluster(data.with_suffix(".mat"), "--method", method, "--samples-in", "rows")
        print(f"{method:7} {cost.seconds:5.1f} s {cost.peak_mb:5.0f} MB  accuracy {cost.accuracy(classes):.1f}")


def iteration(data: Path) -> None:
    """An iteration of --method paper beside its two products per view, on the observed rows and the same cores."""
    write_clusters(data, *LARGEST, EVEN, 1.3)
    rng = np.random.default_rng(0)
    with threads():
        prepared = paper.prepare(load([data], ReadOptions()), 10, 0, SILENT)
        solver = prepared.solver(Settings("paper").effective(), rng)
        ours = _median_seconds(lambda: solver.iterate(1))
    xs = [np.vstack([block.x for block in view]) for view in prepared.views]
    sides = [(x, rng.random((x.shape[1], 10), np.float32), rng.random((len(x), 10), np.float32)) for x in xs]
    bare = _median_seconds(lambda: [(x @ A, E.T @ x) for x, A, E in sides])
    print(f"iteration {1000 * ours:.0f} ms, products {1000 * bare:.0f} ms: {ours / bare:.2f} times")


def startup(data: Path) -> None:
    """The sample files, beside importing scikit-learn's clusterers."""
    samples = Path(__file__).parents[2] / "sample_data"
    save = ("-o", data.with_name("run"), "--force", "--quiet")
    commands = {
        "import sklearn.cluster": (sys.executable, "-c", "import sklearn.cluster"),
        "bacdl --help": (*BACDL, "--help"),
        "digits.npz": (*BACDL, "cluster", samples / "digits.npz", *save),
        "digits.mat": (*BACDL, "cluster", samples / "digits.mat", *save),
        "three tables": (*BACDL, "cluster", *samples.glob("[fp]*.csv"), "-k", 6, *save),
        "digits.npz, -k auto": (*BACDL, "cluster", samples / "digits.npz", "-k", "auto", *save),
    }
    rounds = [[measure(*command).seconds for command in commands.values()] for _ in range(7)]
    medians = np.median(rounds, axis=0)
    for name, seconds in zip(commands, medians, strict=True):
        print(f"{name:24} {seconds:.2f} s ({seconds / medians[0]:.2f} times)")


def cores(data: Path) -> None:
    """The cores kept busy, and whether their number moves a label."""
    write_clusters(data, 300_000, NARROW, EVEN, 1.3)
    for method in METHODS:
        one, every = cluster(data, "--method", method, "--threads", 1), cluster(data, "--method", method)
        said = f"--threads 1: {one.seconds:.1f} s, {one.cores:.2f} cores; all: {every.seconds:.1f} s, {every.cores:.2f}"
        print(f"{method:7} {said}; same labels: {one.out == every.out}")


def mapped(data: Path) -> None:
    """A 5 GB file."""
    classes = write_clusters(data, 2_100_000, (256, 256, 128), EVEN, 1.3)
    for method in METHODS:
        cost = cluster(data, "--method", method)
        print(
            f"{method:7} {data.stat().st_size >> 20} MB: {cost.seconds:.0f} s, {cost.private_mb:.0f} MB private, "
            f"accuracy {cost.accuracy(classes):.1f}"
        )


def rare(data: Path) -> None:
    """A distinct class of 0.5% among 500,000 samples."""
    classes = write_clusters(data, 500_000, NARROW, np.array([0.005, *[0.995 / 9] * 9]), 0.7)
    labels = np.array(cluster(data).out.split(), int)
    found = labels == np.bincount(labels[classes == 0]).argmax()
    print(f"recall {found[classes == 0].mean():.3f}, precision {(classes[found] == 0).mean():.3f}")


def _median_seconds(work: Callable[[], object]) -> float:
    seconds = []
    for _ in range(15):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)


CASES = {
    case.__name__.partition("_")[0]: case
    for case in (race, commands, many_clusters, sparse_views, iteration, startup, cores, mapped, rare)
}

if __name__ == "__main__":
    if set(sys.argv[1:]) - set(CASES):
        sys.exit(__doc__)
    for name in sys.argv[1:] or CASES:
        print(f"== {name}: {CASES[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            CASES[name](Path(scratch, "data.npz"))
