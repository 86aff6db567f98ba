"""Score saved labels against true classes, as ``evaluate`` does."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.analysis.metrics import scores
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.io.common.options import ReadOptions
from bacdl_cli.core.io.known import read_predicted, read_truth, without_guided
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.messages import counted


@dataclass(frozen=True)
class Evaluation:
    """The scores of one clustering, with the numbers of samples, classes, clusters and unlabelled samples."""

    source: str
    figures: dict[str, float]
    notices: list[str]
    warnings: list[str]


def evaluate_all(sources: Sequence[str], truth_file: str, id_pattern: str | None) -> list[Evaluation]:
    """Score each source. The true classes are read again only for a source with other samples than the last."""
    options = ReadOptions(id_pattern=id_pattern)
    last_samples = None
    truth_of_all: Labels | None = None
    evaluations = []
    for source in sources:
        predicted = read_predicted(source)
        samples = len(predicted.labels), predicted.ids
        if truth_of_all is None or samples != last_samples:
            truth_of_all = read_truth(truth_file, *samples, predicted.where, options)
            last_samples = samples
        truth = without_guided(truth_of_all, predicted.guided)

        scored = predicted.labels[truth.codes >= 0]
        classes = _count_distinct(truth.codes)
        clusters = _count_distinct(predicted.labels)
        unlabelled = int((scored < 0).sum())
        counts = {"samples": len(scored), "classes": classes, "clusters": clusters, "unlabelled": unlabelled}

        notices = list(truth.notices)
        warnings = []
        if unlabelled:
            where = f" in {source}" if len(sources) > 1 else ""
            notices.append(f"counted {counted(unlabelled, 'sample')} labelled -1 as wrong{where}")
        if truth.by_position:
            advice = "; to match by ID, evaluate the run folder" if source == "-" else ""
            warnings.append(truth.by_position + advice)
        evaluations.append(Evaluation(source, scores(truth.codes, predicted.labels) | counts, notices, warnings))
    return evaluations


def _count_distinct(labels: Array) -> int:
    return len(np.unique(labels[labels >= 0]))
