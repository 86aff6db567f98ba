"""Score saved labels against true classes, as ``evaluate`` does."""

from collections.abc import Sequence
from dataclasses import dataclass

from bacdl_cli.core.analysis.metrics import contingency, scores
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.io.common.options import ReadOptions
from bacdl_cli.core.io.known import read_predicted, read_truth, without_guided
from bacdl_cli.core.utils.messages import counted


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
