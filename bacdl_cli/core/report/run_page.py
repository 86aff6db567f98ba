"""The report of one run."""

from typing import Any

from bacdl_cli.core.analysis import metrics
from bacdl_cli.core.analysis.markers import SIGNIFICANT
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.methods.registry import METHODS
from bacdl_cli.core.report.page import Page, Section
from bacdl_cli.core.report.phrases import joined
from bacdl_cli.core.report.sections.associations import annotations_section, artefacts_section
from bacdl_cli.core.report.sections.choice import choice_section
from bacdl_cli.core.report.sections.confidence import doubtful_section, sizes_section
from bacdl_cli.core.report.sections.heat_map import heat_map_section
from bacdl_cli.core.report.sections.loss import loss_section
from bacdl_cli.core.report.sections.map import map_section
from bacdl_cli.core.report.sections.markers import markers_section
from bacdl_cli.core.report.sections.missing import missing_section
from bacdl_cli.core.report.sections.stability import by_k_section, stability_section
from bacdl_cli.core.report.sections.start import start_section
from bacdl_cli.core.report.sections.support import support_section
from bacdl_cli.core.report.sections.survival import cox_section, survival_section
from bacdl_cli.core.report.sections.truth import class_names, truth_section
from bacdl_cli.core.report.tested import Tested
from bacdl_cli.core.report.verdicts import judge
from bacdl_cli.core.runs.read import Record, SavedRun

OLDER = (
    "This run is from an earlier version of bacdl. The map, the heat map, markers.csv and the tests for artefacts "
    "need a new run: bacdl cluster --config with its config.yaml repeats it."
)


def run_page(run: SavedRun, truth: Labels | None, study: Tested, doubts: list[str]) -> Page:
    """The clusters, whether they hold and matter, what marks them, and last the fit. ``doubts`` are more warnings."""
    record, shown = run.record, run.profile.shown
    verdicts = [judge(run, cluster) for cluster in range(record.k)]
    scores = metrics.scores(truth.codes, run.labels) if truth else None
    sections = [map_section(run, shown)] if shown else []
    sections.append(support_section(run, verdicts))
    if run.stability:
        sections.append(stability_section(run, run.stability))
    if run.stability and run.stability.by_k:
        sections.append(by_k_section(run.stability, record.k))
    if truth and scores:
        sections.append(truth_section(run.labels, run.names, truth, scores))
    sections += study_sections(run, study)
    sections.append(markers_section(run, verdicts))
    if shown and any(shown.marker_names):
        tracks = [test for test in study.tests if not test.column.technical or test.fdr < SIGNIFICANT]
        sections.append(heat_map_section(run, shown, tracks, study.batches))
    sections.append(sizes_section(run))
    if record.observed.min() < record.samples:
        sections.append(missing_section(run))
    sections.append(doubtful_section(run, *(class_names(truth), truth.codes) if truth else (None, None)))
    if record.choice:
        sections.append(choice_section([record.choice]))
    if len(record.starts) > 1:
        sections.append(start_section(record))
    if run.losses:
        sections.append(loss_section(run))

    method = METHODS.get(record.method)
    warnings = [*record.warnings, *([method.warning] if method and method.warning else []), *doubts]
    result = {"scores": scores, "clusters": [verdict.record() for verdict in verdicts], **study.record()}
    name = joined(record.views, 2) if record.name in record.views else record.name
    summary = _summary(record, sections)
    if run.guided.any():
        summary.append(
            f"A guide gave the classes of {run.guided.sum():,} samples. Scores, markers and tests leave those out."
        )
    return Page("run", f"Clusters of {name}", _facts(record), summary, list(dict.fromkeys(warnings)), sections, result)


def study_sections(run: SavedRun, study: Tested) -> list[Section]:
    """The clusters against what else is known of the samples."""
    sections = []
    if any(annotations := study.part(technical=False)):
        sections.append(annotations_section(run, *annotations))
    if study.survival and study.follow_up:
        sections.append(survival_section(study.survival, study.follow_up, run.names))
    if study.cox and study.cox.terms:
        sections.append(cox_section(study.cox))
    if any(technical := study.part(technical=True)):
        sections.append(artefacts_section(run, *technical))
    return sections


def _summary(record: Record, sections: list[Section]) -> list[str]:
    said = {section.key: section.findings for section in sections}
    lines = [
        [said["clusters"][0], said["doubtful"][0]],
        said["support"],
        said.get("stability", ["Stability was not measured; bacdl cluster --resamples 50 does that."]),
        *(said.get(key, ())[:1] for key in ("confusion", "annotations", "survival")),
        [said.get("missing", ["No sample lacks a view."])[0], *said.get("artefacts", ())],
        [OLDER] * (record.version == 1),
    ]
    return [" ".join(line) for line in lines if line]


def _facts(record: Record) -> dict[str, str]:
    facts = {"samples": f"{record.samples:,}", "views": str(len(record.views))}
    facts["clusters"] = f"{record.k}{', estimated' * bool(record.choice)}"
    hidden = ("clusters", "lambda") if record.method == "bacdl" else ("clusters",)
    settings = {key: _shown(value) for key, value in record.settings.items() if key not in hidden}
    return facts | {key.replace("_", " "): value for key, value in settings.items() if value}


def _shown(setting: Any) -> str:
    if isinstance(setting, dict):
        return ", ".join(f"{key}={_shown(value)}" for key, value in setting.items())
    if isinstance(setting, list):
        return ", ".join(map(str, setting))
    return "" if setting is None else f"{setting:g}" if isinstance(setting, float) else str(setting)
