"""Which views bear out each cluster."""

import numpy as np

from bacdl_cli.core.report import drawing
from bacdl_cli.core.report.drawing import NARROW, WIDE, short
from bacdl_cli.core.report.page import Section
from bacdl_cli.core.report.phrases import named
from bacdl_cli.core.report.verdicts import NEAR_CHANCE, SEPARATES, Verdict
from bacdl_cli.core.runs.read import SavedRun


def support_section(run: SavedRun, verdicts: list[Verdict]) -> Section:
    """How far each view supports each cluster."""
    views, k, support = run.record.views, run.record.k, run.profile.support
    findings = []
    if several := [verdict.cluster for verdict in verdicts if len(verdict.separated_by) > 1]:
        findings.append(f"Two or more views separate {_some(len(several), k)}.")
    elif good := [verdict.cluster for verdict in verdicts if verdict.separated_by]:
        which = "The view" if len(views) == 1 else "One view or another"
        findings.append(f"{which} separates {_some(len(good), k)}.")
    for view in views:
        if alone := [verdict.cluster for verdict in verdicts if verdict.only_view == view]:
            findings.append(f"Only view {view} separates {named('cluster', np.take(run.names, alone))}.")
    if weak := [verdict.cluster for verdict in verdicts if verdict.size and not verdict.separated_by]:
        findings.append(f"No view by itself separates {named('cluster', np.take(run.names, weak))}.")
    if idle := [view for view, row in zip(views, support, strict=True) if np.fmax.reduce(row) < NEAR_CHANCE]:
        findings.append(f"Support is near chance for every cluster in {named('view', idle)}.")

    wide = k > 8 or (k > 6 and max(map(len, views)) > 10)
    figure, axes = drawing.canvas(WIDE if wide else NARROW, min(1.1 + (0.32 if wide else 0.6) * len(views), 5.5))
    rows, columns = list(map(short, views)), list(map(drawing.short, run.names))
    drawing.heat_map(axes, support, rows, columns, legend="support", texts=np.char.mod("%.2f", support))
    axes.set_xlabel("cluster")
    about = (
        "Support asks whether a sample's nearest neighbours in one view, taken alone, are in its own cluster: "
        f"1 is always, 0 is no more than chance. From {SEPARATES} a view is said to separate the cluster. "
        "A grey cell has too few samples to tell."
    )
    return Section("support", "Which views support each cluster", findings, about, figure)


def _some(count: int, k: int) -> str:
    return "every cluster" if count == k else f"{count} of the {k} clusters"
