"""The report of one run: which sections it has, its summary, and what ``--verbose`` adds."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from bacdl_cli.core.analysis import metrics
from bacdl_cli.core.analysis.markers import SIGNIFICANT
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.methods.settings import METHODS
from bacdl_cli.core.report import plots
from bacdl_cli.core.report.annotations import annotations_section, artefacts_section
from bacdl_cli.core.report.clusters import (
    class_names,
    map_section,
    missing_section,
    sizes_section,
    support_section,
    truth_section,
)
from bacdl_cli.core.report.heat_map import heat_map_section
from bacdl_cli.core.report.markers import describe, markers_section, profile_section
from bacdl_cli.core.report.page import Page, PageTable, Section
from bacdl_cli.core.report.phrases import joined
from bacdl_cli.core.report.plots import BLUE, NARROW, ORANGE, WIDE
from bacdl_cli.core.report.stability import choice_section, stability_section
from bacdl_cli.core.report.study import Study
from bacdl_cli.core.runs.read import Record, SavedRun
from bacdl_cli.core.utils.messages import counted
from bacdl_cli.core.utils.spreadsheet import from_text

UNSHOWN_SETTINGS = ("clusters", "beta", "max_iter", "tol")
"""The header has k under its own name. The others are in run.json, and tell a reader of the page nothing."""

LISTED = 10
TERMS = {
    "reconstruction": "Reconstruction is what the model fails to explain in the views.",
    "alienation": "Alienation is the overlap of shared and view-specific factors, times lambda.",
    "consensus": "Consensus is the views' agreement, times beta; the more negative, the more they agree.",
    "penalty": "The penalty, times lambda, spreads each sample over the anchors.",
}


def run_page(
    run: SavedRun,
    truth: Labels | None,
    study: Study,
    more_warnings: Sequence[str] = (),
    time_unit: str | None = None,
    verbose: bool = False,
) -> Page:
    """First come the clusters, then whether they hold and matter, and what marks them."""
    record, shown = run.record, run.profile.shown
    descriptions = [describe(run, cluster) for cluster in range(record.k)]
    scores = metrics.scores(truth.codes, run.labels) if truth else None

    sections = [map_section(run, shown)] if shown else []
    if len(record.views) > 1:
        sections.append(support_section(run, descriptions))
    sections.append(markers_section(run, descriptions))
    if profile := profile_section(run):
        sections.append(profile)
    if shown and any(shown.marker_names):
        tracks = [test for test in study.tests if not test.column.technical or test.fdr < SIGNIFICANT]
        sections.append(heat_map_section(run, shown, tracks, study.batches))
    if truth and scores:
        sections.append(truth_section(run, truth, scores))
    sections += study_sections(run, study, time_unit)
    if run.stability:
        sections.append(stability_section(run, run.stability))
    if record.choice:
        sections.append(choice_section(run, record.choice))
    sections.append(sizes_section(run))
    if len(record.views) > 1 and record.observed.min() < record.samples:
        sections.append(missing_section(run))
    if verbose:
        sections += fit_sections(run, truth)

    method = METHODS.get(record.method)
    warnings = [*record.warnings, *([method.warning] if method and method.warning else []), *more_warnings]
    result = {"scores": scores, "clusters": list(map(asdict, descriptions)), **study.record()}
    title = f"Clusters of {input_name(record)}"
    return Page("run", title, _facts(record), _summary(run, sections), list(dict.fromkeys(warnings)), sections, result)


def input_name(record: Record) -> str:
    """What a title calls the input. A run of several tables is named after only the first."""
    return joined(record.views, 2) if record.name in record.views else record.name


def study_sections(run: SavedRun, study: Study, time_unit: str | None) -> list[Section]:
    """The clusters against what else is known of the samples."""
    sections = []
    tests, untested = study.part(technical=False)
    if tests or untested:
        sections.append(annotations_section(run, tests, untested))
    if study.outcomes:
        from bacdl_cli.core.report.survival import cox_section, survival_section

        sections += [survival_section(study.outcomes, run.names, time_unit), cox_section(study.outcomes)]
    tests, untested = study.part(technical=True)
    if tests or untested:
        sections.append(artefacts_section(run, tests, untested))
    return sections


def _summary(run: SavedRun, sections: list[Section]) -> list[str]:
    """A line for each question that a reader has first."""
    record = run.record
    findings = {section.key: list(section.findings) for section in sections}
    if record.is_clear:
        lines = [findings["clusters"][:2], findings.get("support", [])]
    else:
        cut = "They are slices of one cloud, and no separate groups: use them only as a convenient division."
        lines = [[findings["clusters"][0], cut]]
    lines.append(findings.get("stability", ["Stability was not measured; bacdl cluster --resamples 50 does that."]))
    lines += [findings.get(key, [])[:1] for key in ("k", "confusion", "annotations", "survival")]
    lines.append([*findings.get("missing", [])[:1], *findings.get("artefacts", [])])
    if len(record.views) == 1 and (unlabelled := record.samples - run.sizes.sum()):
        lines.append([f"Samples with no value get the label -1; this run has {unlabelled:,}."])
    if run.profile.shown is None:
        lines.append(
            [
                "This run is from an earlier version of bacdl. The map, the heat map, markers.csv and the tests for",
                "artefacts need a new run: bacdl cluster --config with its config.yaml repeats it.",
            ]
        )
    if guided := run.guided.sum():
        lines.append([f"A guide gave the classes of {guided:,} samples. Scores, markers and tests leave those out."])
    return [" ".join(line) for line in lines if line]


def _facts(record: Record) -> dict[str, str]:
    facts = {"samples": f"{record.samples:,}"}
    if len(record.views) > 1:
        facts["views"] = str(len(record.views))
    facts["clusters"] = f"{record.k}, estimated" if record.choice else str(record.k)
    unshown = (*UNSHOWN_SETTINGS, "lambda") if record.method == "bacdl" else UNSHOWN_SETTINGS
    settings = {key.replace("_", " "): _as_text(value) for key, value in record.settings.items() if key not in unshown}
    return facts | {name: text for name, text in settings.items() if text}


def _as_text(setting: Any) -> str:
    if isinstance(setting, dict):
        return ", ".join(f"{key}={_as_text(value)}" for key, value in setting.items())
    if isinstance(setting, list):
        return ", ".join(map(str, setting))
    if isinstance(setting, float):
        return f"{setting:g}"
    return "" if setting is None else str(setting)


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
