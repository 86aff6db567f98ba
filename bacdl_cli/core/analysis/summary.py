"""What ``inspect`` tells about a dataset, and ``evaluate`` about some labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bacdl_cli.core.analysis.metrics import contingency, scores
from bacdl_cli.core.data.checks import check_clusterable, overlap
from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.feature_groups import panels_of
from bacdl_cli.core.data.missing import missing_patterns, missing_shares
from bacdl_cli.core.data.scaling import DESCRIPTIONS
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.io.common.options import ReadOptions
from bacdl_cli.core.io.known import read_predicted, read_truth, without_guided
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import counted


def summarize(dataset: Dataset) -> dict[str, Any]:
    """Sizes, coverage, overlap, the commonest missing patterns, classes and roles, as plain values."""
    mask = dataset.mask
    try:
        check_clusterable(dataset)
        problem = None
    except InputError as error:
        problem = str(error)
    sizes = [] if dataset.labels is None else np.bincount(dataset.labels + 1)[1:].tolist()
    return {
        "samples": dataset.samples,
        "classes": dataset.classes,
        "views": [
            {
                "name": view.name,
                "features": view.width,
                "observed": int(view.observed.sum()),
                "all_zero": int(view.all_zero.sum()),
                "samples_in": view.samples_in,
                "sparse": view.is_sparse,
                "kind": view.kind,
                "scaling": DESCRIPTIONS[view.kind],
                "zero_rows": view.zero_rows,
                "panels": len(panels_of(view)),
            }
            for view in dataset.views
        ],
        "complete": int(mask.all(1).sum()),
        "in_no_view": int((~mask.any(1)).sum()),
        "missing": missing_shares(mask),
        "overlap": overlap(mask).tolist(),
        **missing_patterns(mask),
        "class_sizes": dict(zip(dataset.class_names or (), sizes, strict=False)),
        "ids": dataset.ids is not None,
        "normalized": dataset.normalized,
        "roles": dataset.roles,
        "notices": list(dataset.notices),
        "problem": problem,
    }


@dataclass(frozen=True)
class Evaluation:
    """The scores of one clustering, with the numbers of samples, classes, clusters and unlabelled samples."""

    source: str
    figures: dict[str, float]
    notices: list[str]
    warnings: list[str]


def evaluate_all(sources: Sequence[str], truth_file: str, id_pattern: str | None) -> list[Evaluation]:
    """Score each source. The true classes are read once for all sources that have the same samples."""
    options = ReadOptions(id_pattern=id_pattern)
    truths: dict[object, Labels] = {}
    evaluations = []
    for source in sources:
        predicted = read_predicted(source)
        samples = len(predicted.labels), predicted.ids
        if samples not in truths:
            truths[samples] = read_truth(truth_file, *samples, predicted.where, options)
        truth = without_guided(truths[samples], predicted.guided)

        scored = predicted.labels[truth.codes >= 0]
        classes, clusters = contingency(truth.codes, predicted.labels).shape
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
