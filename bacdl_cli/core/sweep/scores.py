"""Scores that need no true labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.analysis.metrics import scores
from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.default.choose_k import Survey, cohesion
from bacdl_cli.core.methods.default.walk import Walk
from bacdl_cli.core.numeric.arrays import Array

PEERS = 20
"""The other seeds that a run is compared with, at most."""


@dataclass(frozen=True, eq=False)
class Yardstick:
    """A walk over a bounded sample. It depends on the data and the mask alone: on no method, k or seed."""

    rows: Array
    walk: Walk

    @classmethod
    def of(cls, dataset: Dataset) -> "Yardstick":
        """The yardstick of all partitions of this dataset."""
        survey = Survey.of(dataset, np.random.default_rng(0))
        return cls(survey.rows, Walk.among(survey.points, survey.trust, survey.neighbours))

    def quality(self, labels: Array, k: int) -> float:
        """How well the clusters hold the walk: about 0 by chance, and 1 - 1/k if no step leaves a cluster."""
        return cohesion(self.walk.flows(labels[self.rows], k))


def stabilities(partitions: Sequence[Array]) -> list[float]:
    """For each of two partitions or more, its mean adjusted Rand index with the others."""
    count = len(partitions)
    agreements: list[list[float]] = [[] for _ in partitions]
    pairs = {tuple(sorted((i, (i + step) % count))) for i in range(count) for step in range(1, PEERS // 2 + 1)}
    for i, j in sorted(pairs):
        if i != j:
            agreement = scores(partitions[i], partitions[j])["ari"]
            agreements[i].append(agreement)
            agreements[j].append(agreement)
    return [float(np.mean(values)) for values in agreements]
