"""How much of hidden views' variance ``impute`` explains, beside scikit-learn's KNNImputer.

    python tests/benchmarks/imputation.py FILE.npz... [--seeds 3]

Each file is a data set with views X0, X1, ... Half of the samples lose some of their views. A figure is
1 minus the squared error over that of filling with the observed means, over all hidden values: in z-scores of the
observed values, and in the data's own units. `reported` is what bacdl expected from held-out samples, in those units.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from sklearn.impute import KNNImputer

from bacdl_cli import BACDL

RATIO = 0.5


def hide(views, seed):
    """A share RATIO of the samples each keep between one view and all but one."""
    rng, n, count = np.random.default_rng(seed), len(views[0]), len(views)
    kept = np.ones((n, count), bool)
    for sample in rng.permutation(n)[: round(RATIO * n)]:
        how_many = rng.integers(1, count)
        kept[sample, rng.permutation(count)[how_many:]] = False
    return [np.where(seen[:, None], x, np.nan) for x, seen in zip(views, kept.T, strict=True)]


def measure(views, seed):
    """KNNImputer's and bacdl's figure in z-scores, then in the data's units, then the reported one."""
    given = hide(views, seed)
    true, joined = np.hstack(views), np.hstack(given)
    mean, spread = np.nanmean(joined, axis=0), np.nanstd(joined, axis=0)
    spread[spread == 0] = 1
    hidden = np.isnan(joined) & ~np.isnan(true)
    neighbours = KNNImputer(n_neighbors=10).fit_transform(np.float32((joined - mean) / spread)) * spread + mean
    model = BACDL(2, method="kmeans").fit(given)
    guesses = neighbours, np.hstack(model.impute(given))

    def explained(guess, unit):
        return 1 - np.sum(((guess - true) / unit)[hidden] ** 2) / np.sum(((mean - true) / unit)[hidden] ** 2)

    weights = [np.nanvar(x, axis=0).sum() * np.isnan(x).all(1).sum() for x in given]
    reported = np.average(list(model.imputation_score(given).values()), weights=weights)
    return [*(explained(guess, unit) for unit in (spread, 1) for guess in guesses), reported]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| data set | KNNImputer, z | bacdl, z | KNNImputer, own units | bacdl, own units | reported |")
    print("|---|--:|--:|--:|--:|--:|")
    runs = []
    for path in args.files:
        with np.load(path) as stored:
            views = [stored[name].astype(float) for name in sorted(stored) if name.startswith("X")]
        runs.append([measure(views, seed) for seed in range(args.seeds)])
        print(f"| {path.stem} |", *(f"{figure:z.3f} |" for figure in np.mean(runs[-1], axis=0)), flush=True)
    print("| mean |", *(f"{figure:z.3f} |" for figure in np.mean(runs, axis=(0, 1))))
    print("| worst run |", *(f"{figure:z.3f} |" for figure in np.min(runs, axis=(0, 1))))


if __name__ == "__main__":
    main()
