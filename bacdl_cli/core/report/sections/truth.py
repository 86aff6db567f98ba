"""A run against the true classes."""

import numpy as np

from bacdl_cli.core.analysis.metrics import contingency
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.numeric.arrays import Array, stochastic_rows
from bacdl_cli.core.numeric.partitions import best_matching
from bacdl_cli.core.report import drawing
from bacdl_cli.core.report.drawing import NARROW, WIDE, short
from bacdl_cli.core.report.page import PageTable, Section
from bacdl_cli.core.report.phrases import SCORES, percent


def class_names(truth: Labels) -> list[str]:
    """A name for every code."""
    return list(truth.names) or list(map(str, range(truth.codes.max() + 1)))


def truth_section(labels: Array, cluster_names: list[str], truth: Labels, scores: dict[str, float]) -> Section:
    """The scores, and the confusion matrix with matched classes and clusters on its diagonal."""
    table, names = contingency(truth.codes, labels), class_names(truth)
    classes = [names[code] for code in np.unique(truth.codes[truth.codes >= 0])]
    clusters, known = np.unique(labels[labels >= 0]), int((truth.codes >= 0).sum())
    rows, columns = best_matching(table)
    findings = [f"Against the true classes of {known:,} samples, the accuracy is {scores['acc']:.1%}."]
    astray = table.copy()
    astray[rows, columns] = 0
    if astray.any():
        i, j = np.unravel_index(astray.argmax(), astray.shape)
        findings.append(
            f"The commonest error is class “{classes[i]}” in cluster {cluster_names[clusters[j]]}: "
            f"{astray[i, j]:,} of its samples ({percent(astray[i, j] / table[i].sum())})."
        )

    rows = np.concatenate([rows, np.setdiff1d(range(len(classes)), rows)])
    columns = np.concatenate([columns, np.setdiff1d(range(len(clusters)), columns)])
    table = table[np.ix_(rows, columns)]
    figure, axes = drawing.canvas(NARROW if len(columns) <= 8 else WIDE, min(1.2 + 0.3 * len(rows), 7.5))
    drawing.heat_map(
        axes,
        stochastic_rows(table),
        [short(classes[i]) for i in rows],
        [drawing.short(cluster_names[clusters[j]]) for j in columns],
        legend="share of the class",
        texts=np.where(table > 0, table.astype(str), ""),
    )
    axes.set(xlabel="cluster", ylabel="true class")
    about = (
        "A cell counts the samples of a class in a cluster. The clusters are ordered so that the best one-to-one "
        "match lies on the diagonal, and accuracy is the share of samples on it. Every score is 1 at best. "
        "A label of -1 counts as wrong; a sample of unknown class is left out."
    )
    scored = PageTable(list(SCORES.values()), [[f"{scores[key]:.3f}" for key in SCORES]])
    return Section("confusion", "Against the true classes", findings, about, figure, scored)
