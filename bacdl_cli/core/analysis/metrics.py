"""Scores of a clustering against true classes, all from the contingency table.

ARI and NMI are not scikit-learn's, whose import adds 0.7 s to every sweep and whose calls take five times as long.
"""

import numpy as np

from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.numeric.partitions import adjusted_rand_index, best_matching, entropy
from bacdl_cli.core.utils.errors import InputError

MAX_TABLE_CELLS = 100_000_000


def contingency(truth: Array, labels: Array) -> Array:
    """Counts of samples, classes by clusters, without the samples that are -1 on either side.

    Rows are the distinct classes from 0 in rising order; columns are the distinct labels from 0, likewise.
    """
    truth = np.asarray(truth)
    labels = np.asarray(labels)
    if len(truth) != len(labels):
        raise InputError(f"there are {len(labels)} labels but {len(truth)} true classes")
    classes = np.unique(truth[truth >= 0])
    clusters = np.unique(labels[labels >= 0])
    shape = len(classes), len(clusters)
    if shape[0] * shape[1] > MAX_TABLE_CELLS:
        raise InputError(f"{shape[0]} classes by {shape[1]} clusters are too many to match; are these IDs?")
    both = (truth >= 0) & (labels >= 0)
    cells = np.searchsorted(classes, truth[both]) * shape[1] + np.searchsorted(clusters, labels[both])
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)


def scores(truth: Array, labels: Array) -> dict[str, float]:
    """Accuracy by optimal matching, NMI (arithmetic mean), ARI, purity and pairwise F-score.

    A sample whose truth is -1 is left out. A label of -1 is wrong: it is never a hit, pairs with no other
    sample, and carries no information.
    """
    table = contingency(truth, labels).astype(np.float64)
    truth = np.asarray(truth)
    classes = np.unique(truth[truth >= 0], return_counts=True)[1].astype(np.float64)
    n = classes.sum()
    if not n:
        raise InputError("no sample has a true class")
    if not table.any():
        return dict.fromkeys(("acc", "nmi", "ari", "purity", "fscore"), 0.0)

    together = _pairs(table)
    same_class = _pairs(classes)
    same_cluster = _pairs(table.sum(0))
    best = (same_class + same_cluster) / 2
    return {
        "acc": float(table[best_matching(table)].sum() / n),
        "nmi": _nmi(table) * float(table.sum() / n),
        "ari": adjusted_rand_index(table, classes),
        "purity": float(table.max(0).sum() / n),
        "fscore": together / best if best else 1.0,
    }


def _pairs(counts: Array) -> float:
    return float((counts * (counts - 1)).sum() / 2)


def _nmi(table: Array) -> float:
    apart = float(entropy(table.sum(0)) + entropy(table.sum(1)))
    return min(max(2 * (apart - float(entropy(table.ravel()))) / apart, 0.0), 1.0) if apart else 1.0
