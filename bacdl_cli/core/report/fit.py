"""The sections that ``report --verbose`` adds: the most doubtful samples, the base partitions and the loss."""

import numpy as np

from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.report import plots
from bacdl_cli.core.report.clusters import class_names
from bacdl_cli.core.report.page import PageTable, Section
from bacdl_cli.core.report.plots import BLUE, NARROW, ORANGE, WIDE
from bacdl_cli.core.runs.read import SavedRun
from bacdl_cli.core.utils.spreadsheet import from_text
from bacdl_cli.core.utils.wording import counted

LISTED = 10
TERMS = {
    "reconstruction": "Reconstruction is what the model fails to explain in the views.",
    "alienation": "Alienation is the overlap of shared and view-specific factors, times lambda.",
    "consensus": "Consensus is the views' agreement, times beta; the more negative, the more they agree.",
    "penalty": "The penalty, times lambda, spreads each sample over the anchors.",
}


def fit_sections(run: SavedRun, truth: Labels | None) -> list[Section]:
    """Those of the three that the run's method has."""
    sections = [_doubtful_section(run, truth)]
    if len(run.record.starts) > 1:
        sections.append(_partitions_section(run.record.starts))
    if run.losses:
        sections.append(_loss_section(run))
    return sections


def _doubtful_section(run: SavedRun, truth: Labels | None) -> Section:
    labelled = np.flatnonzero(run.labels >= 0)
    header = ["sample" if run.record.has_ids else "row, from 0", "cluster", "confidence"]
    rows = []
    for sample in labelled[np.argsort(run.confidence[labelled], kind="stable")[:LISTED]]:
        row = [from_text(str(run.cells[sample])), run.names[run.labels[sample]], f"{run.confidence[sample]:.3f}"]
        if truth:
            row.append([*class_names(truth), "unknown"][truth.codes[sample]])
        rows.append(row)
    table = PageTable([*header, "true class"] if truth else header, rows, (0, 3))
    return Section("doubtful", "Most doubtful samples", [], "These samples have the lowest confidence.", table=table)


def _partitions_section(scores: dict[str, float]) -> Section:
    best_first = sorted(scores, key=lambda name: -scores[name])
    rows = [(name, f"{scores[name]:.3f}") for name in best_first]
    finding = f"Of {counted(len(rows), 'base partition')}, “{best_first[0]}” has the best score."
    about = (
        "Each is a first clustering under another idea of what a cluster is, scored without true labels. "
        "Where two score alike and the labels matter, --resamples shows how firm they are."
    )
    return Section(
        "start", "The base partitions", [finding], about, table=PageTable(("partition", "score"), rows, (0,))
    )


def _loss_section(run: SavedRun) -> Section:
    loss = run.losses["loss"]
    has_terms = len(run.losses) > 2
    curves = run.losses if has_terms else {"loss": loss}
    figure, panels = plots.panels(WIDE if has_terms else NARROW, 2.3, len(curves), 4)
    for axes, (name, values) in zip(panels, curves.items(), strict=True):
        axes.plot(values, color=BLUE if name == "loss" else ORANGE, marker="." if len(values) < 40 else "")
        axes.set(title=name, xlabel="Iteration")
        plots.whole_ticks(axes)

    course = f"The loss went from {loss[0]:.4g} to {loss[-1]:.4g} in {counted(len(loss) - 1, 'iteration')}"
    if len(loss) == 1:
        finding = f"No iteration ran, so the labels are those of the start, whose loss is {loss[0]:.4g}."
    elif run.record.converged:
        finding = f"{course}, and then changed by less than --tol."
    else:
        finding = f"{course}, and had not settled when --max-iter stopped it; a higher one lets it go on."
    about = ["The loss is what the method makes as small as it can."]
    if has_terms:
        about += ["It is the sum of the other curves.", *(TERMS[name] for name in curves if name in TERMS)]
    return Section("loss", "The loss", [finding], " ".join(about), figure)
