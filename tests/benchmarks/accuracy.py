"""Accuracy on labelled sets, as Markdown tables. Name the tables, or none for all:

python tests/benchmarks/accuracy.py FOLDER [main guide ablations grid methods confidence predict]

FOLDER holds an .npz per set, with the views X0, X1, ... and the classes y. Only guide gives a fit any classes.
"""

import argparse
import itertools
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from bacdl_cli.core.analysis.metrics import scores
from bacdl_cli.core.io.in_memory import from_arrays
from bacdl_cli.core.methods.settings import ABLATIONS, Settings
from bacdl_cli.core.model.fit import PreparedFit, fit
from bacdl_cli.core.utils.parallel import threads

WEIGHTS = (0.01, 0.1, 1, 10, 100)
RATIOS = (0.2, 0.5, 0.8)


@dataclass(frozen=True)
class Case:
    """A set under one mask, its rows shuffled."""

    views: list[np.ndarray]
    classes: np.ndarray
    seed: int

    @classmethod
    def of(cls, path: Path, seed: int, ratio: float = 0.5, noise: bool = False, few_links: bool = False) -> "Case":
        """The order of the random draws gives the masks that the peers in docs/accuracy.md were scored on."""
        stored = dict(np.load(path))
        classes = stored.pop("y")
        views = [stored[f"X{r}"].astype(np.float32) for r in range(len(stored))]
        n, masking, mixing = len(classes), np.random.default_rng(seed), np.random.default_rng(99 + seed)
        complete = all(np.isfinite(x).all() for x in views)
        if few_links and complete:
            only = masking.integers(len(views), size=n)
            only[masking.permutation(n)[: max(n // 10, 10)]] = -1
            for r, x in enumerate(views):
                x[(only != r) & (only >= 0)] = np.nan
        for row in masking.permutation(n)[: round(ratio * n) * (complete and not few_links)]:
            kept = masking.integers(1, len(views))
            for r in masking.permutation(len(views))[kept:]:
                views[r][row] = np.nan
        case = cls(views, classes, seed)[mixing.permutation(n)]
        return replace(case, views=case.views + [mixing.normal(size=(n, 30)).astype(np.float32)] * noise)

    def __getitem__(self, rows: np.ndarray | slice) -> "Case":
        return Case([x[rows] for x in self.views], self.classes[rows], self.seed)

    @property
    def k(self) -> int:
        return len(np.unique(self.classes))

    def prepared(self, method: str = "bacdl") -> PreparedFit:
        return PreparedFit(from_arrays(self.views), method, self.k, self.seed)

    def score(self, labels: np.ndarray) -> float:
        return 100 * scores(self.classes, labels)["acc"]

    def scores(self, settings: Iterable[Settings], method: str = "bacdl") -> list[float]:
        prepared = self.prepared(method)
        return [self.score(prepared.fit(asked).prediction.labels) for asked in settings]


def main_row(path: Path, seed: int) -> dict[str, float]:
    case = Case.of(path, seed)
    prepared = case.prepared()
    fitted, start = prepared.fit(Settings()), prepared.fit(Settings(max_iter=0))
    labels = fitted.prediction.labels
    chosen = fit(from_arrays(case.views), Settings(clusters="auto", seed=seed))
    return {
        "default": case.score(labels),
        "start": case.score(start.prediction.labels),
        "k-means": case.scores([Settings()], "kmeans")[0],
        "ratio 0.8": Case.of(path, seed, 0.8).scores([Settings()])[0],
        "few links": Case.of(path, seed, few_links=True).scores([Settings()])[0],
        "noise view": Case.of(path, seed, noise=True).scores([Settings()])[0],
        "ARI, k auto": 100 * scores(case.classes, chosen.prediction.labels)["ari"],
        "ARI, two seeds": 100
        * scores(labels, replace(case, seed=seed + 100).prepared().fit(Settings()).prediction.labels)["ari"],
        "chosen k": len(chosen.sizes),
        "classes": case.k,
        "warned": 100.0 * bool(fitted.warnings),
    }


def ablations_row(path: Path, seed: int) -> dict[str, float]:
    parts = ("none", *ABLATIONS)
    return dict(zip(parts, Case.of(path, seed).scores(Settings(without=(part,)) for part in parts), strict=True))


def grid_row(path: Path, seed: int) -> dict[str, float]:
    """The accuracy under each weight, and the share of labels that differ between its least and greatest value."""
    case, row = Case.of(path, seed), {}
    prepared = case.prepared()
    for name in ("lam", "beta"):
        found = [prepared.fit(Settings(**{name: weight})).prediction.labels for weight in WEIGHTS]
        row |= {f"{name} {weight}": case.score(labels) for weight, labels in zip(WEIGHTS, found, strict=True)}
        row[f"moved by {name}"] = 100 - 100 * scores(found[0], found[-1])["acc"]
    return row


def methods_row(path: Path, seed: int) -> dict[str, float]:
    pairs = itertools.product(("paper", "cbg", "bacdl"), RATIOS)
    return {f"{method} {ratio}": Case.of(path, seed, ratio).scores([Settings()], method)[0] for method, ratio in pairs}


def confidence_row(path: Path, seed: int) -> dict[str, float]:
    case = Case.of(path, seed)
    placed = case.prepared().fit(Settings()).prediction
    table = np.zeros((case.classes.max() + 1,) * 2)
    np.add.at(table, (placed.labels, case.classes), 1)
    right = linear_sum_assignment(-table)[1][placed.labels] == case.classes
    unsure, sure = np.array_split(right[np.argsort(placed.confidence)], 2)
    complete = from_arrays(case.views).mask.all(1)
    return {
        "surer half": 100 * sure.mean(),
        "other half": 100 * unsure.mean(),
        "confidence, all views": 100 * placed.confidence[complete].mean(),
        "fewer views": 100 * placed.confidence[~complete].mean(),
    }


def predict_row(path: Path, seed: int) -> dict[str, float]:
    case = Case.of(path, seed)
    old, new = case[: len(case.classes) * 4 // 5], case[len(case.classes) * 4 // 5 :]
    fitted = old.prepared().fit(Settings())
    again, placed = (fitted.model.label(from_arrays(part.views)).labels for part in (old, new))
    return {
        "fitted 80%": old.score(fitted.prediction.labels),
        "new 20%": new.score(placed),
        "agrees with the fit": 100 * np.mean(again == fitted.prediction.labels),
    }


def guide_row(path: Path, seed: int) -> dict[str, float]:
    """The accuracy on the other samples, where so many of each class are known, and a third of it at most."""
    case, row = Case.of(path, seed), {}
    dataset, members = from_arrays(case.views), [np.flatnonzero(case.classes == c) for c in np.unique(case.classes)]
    for count in (1, 3, 10):
        known = np.isin(
            np.arange(dataset.samples), np.concatenate([at[: np.clip(len(at) // 3, 1, count)] for at in members])
        )
        guided = replace(dataset, guide=np.where(known, case.classes.astype(str), ""))
        labels = fit(guided, Settings(clusters=case.k, seed=seed)).prediction.labels
        row[f"{count} known"] = case[~known].score(labels[~known])
    return row


ROWS = (main_row, guide_row, ablations_row, grid_row, methods_row, confidence_row, predict_row)
TABLES = {row.__name__.removesuffix("_row"): row for row in ROWS}


def on_one_thread(row: Callable[[Path, int], dict[str, float]], job: tuple[Path, int]) -> dict[str, float]:
    with threads(1):
        return row(*job)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--sets", help="names joined by commas (default: all)")
    parser.add_argument("--seeds", default="0,1,2")
    asked = parser.parse_args()
    names = asked.sets.split(",") if asked.sets else sorted(path.stem for path in asked.folder.glob("*.npz"))
    jobs = [(asked.folder / f"{name}.npz", int(seed)) for name in names for seed in asked.seeds.split(",")]
    for table in asked.tables:
        with ProcessPoolExecutor() as pool:
            rows = list(pool.map(partial(on_one_thread, TABLES[table]), jobs))
        means = np.reshape([list(row.values()) for row in rows], (len(names), -1, len(rows[0]))).mean(1)
        print(f"\n| set | {' | '.join(rows[0])} |\n|---|{'--:|' * len(rows[0])}")
        for name, values in zip(names, means, strict=True):
            print(f"| {name} | {' | '.join(f'{value:.1f}' for value in values)} |")
        print(f"| mean | {' | '.join(f'{value:.2f}' for value in means.mean(0))} |", flush=True)


if __name__ == "__main__":
    main()
