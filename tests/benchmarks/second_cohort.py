"""How often ``predict`` refuses an honest batch, and how often it takes one in other units.

    python tests/benchmarks/second_cohort.py FILE.npz...

Each file is a data set with views X0, X1, ... and classes y. Two thirds of the samples are fitted, and
the rest are the batch. A change is made to one view at a time, wherever it makes sense for that view's values.
`agreement` is the share of labels that a batch which was taken has in common with the unchanged one.
"""

import argparse
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np

from bacdl_cli import BACDL

MOST = 900


def honest(x, is_counts, rng):
    """Changes that a second cohort may show."""
    moved = x + 0.5 * np.nanstd(x, axis=0) * rng.standard_normal(x.shape[1]) * (x != 0)
    if is_counts:
        counts = np.nan_to_num(x).astype(int)
        yield "counts at a third of the depth", rng.binomial(counts, 1 / 3) + 0 * x
        yield "counts at four times the depth", rng.poisson(4 * counts) + 0 * x
        moved = np.rint(moved)
    yield "features off by half a standard deviation", np.maximum(moved, 0) if np.nanmin(x) >= 0 else moved


def other_units(x, is_counts):
    spread = np.nanstd(x, axis=0)
    yield "z-scored", (x - np.nanmean(x, axis=0)) / np.where(spread > 0, spread, 1)
    yield "shifted by 100", x + 100
    if not is_counts:
        yield "times 2", x * 2
        yield "times 10", x * 10
        yield "divided by 10", x / 10
    if np.nanmin(x) >= 0 and np.nanmax(x) > 20:
        yield "logged", np.log2(1 + x)
    if 3 < np.nanmax(x) < 20:
        yield "unlogged", 2**x - (np.nanmin(x) == 0)


def trials(path, rng):
    """The name of each trial, and its labels' agreement; NaN for a refusal."""
    with np.load(path) as stored:
        rows = rng.permutation(len(stored["y"]))[:MOST]
        views = [stored[name][rows].astype(float) for name in sorted(stored) if name.startswith("X")]
        classes = stored["y"][rows]
    cut = 2 * len(rows) // 3
    model = BACDL(len(set(classes))).fit([x[:cut] for x in views])
    batch, classes = [x[cut:] for x in views], classes[cut:]
    labels = model.predict(batch, as_is=True)

    def agreement(views, rows=slice(None)):
        try:
            return np.mean(model.predict([x[rows] for x in views]) == labels[rows])
        except ValueError:
            return np.nan

    yield "honest: unchanged", agreement(batch)
    for own in np.unique(classes)[:5]:
        yield "honest: one class", agreement(batch, classes == own)
    for start in (0, 2):
        yield "honest: two samples", agreement(batch, slice(start, start + 2))
    for r, x in enumerate(batch[:2]):
        is_counts = model.model_.reference.scales[r] == "counts"
        for kind, changes in (("honest", honest(x, is_counts, rng)), ("other units", other_units(x, is_counts))):
            for name, changed in changes:
                yield f"{kind}: {name}", agreement([*batch[:r], changed, *batch[r + 1 :]])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    warnings.simplefilter("ignore")
    results, rng = defaultdict(list), np.random.default_rng(0)
    for path in parser.parse_args().files:
        for name, agreement in trials(path, rng):
            results[name].append(agreement)
    print("| batch | refused | agreement |\n|---|--:|--:|")
    for name, found in sorted(results.items()):
        taken = [agreement for agreement in found if not np.isnan(agreement)]
        print(f"| {name} | {len(found) - len(taken)} of {len(found)} |", f"{np.mean(taken):.2f} |" if taken else "|")


if __name__ == "__main__":
    main()
