"""The report of one run."""

from typing import Any

from bacdl_cli.core.analysis import metrics
from bacdl_cli.core.io.classes import Labels
from bacdl_cli.core.methods.registry import METHODS
from bacdl_cli.core.report import clusters, fit, samples
from bacdl_cli.core.report.page import Page
from bacdl_cli.core.report.phrases import joined
from bacdl_cli.core.report.truth import class_names, truth_section
from bacdl_cli.core.runs.read import SavedRun


def run_page(run: SavedRun, truth: Labels | None) -> Page:
    """The clusters first, then the samples, then the fit."""
    record = run.record
    verdicts = [clusters.judge(run, cluster) for cluster in range(record.k)]
    scores = metrics.scores(truth.codes, run.labels) if truth else None
    against = [truth_section(run.labels, truth, scores)] if truth and scores else []
    support, sizes = clusters.support_section(run, verdicts), samples.sizes_section(run)
    doubtful = samples.doubtful_section(run, *(class_names(truth), truth.codes) if truth else (None, None))
    missing = [samples.missing_section(run)] if record.observed.min() < record.samples else []
    sections = [
        samples.map_section(run),
        support,
        clusters.features_section(verdicts),
        sizes,
        *against,
        doubtful,
        *missing,
        *([fit.weights_section(record)] if len(record.views) > 1 else []),
        *([] if record.shared_mass is None else [fit.shared_section(record, record.shared_mass)]),
        fit.loss_section(run),
        *([fit.choice_section([record.choice])] if record.choice else []),
    ]
    facts = {"samples": f"{record.samples:,}", "views": str(len(record.views))}
    facts["clusters"] = f"{record.k}{', estimated' * bool(record.choice)}"
    facts |= {key: _shown(value) for key, value in record.settings.items() if key != "clusters" and _shown(value)}
    summary = [
        f"{sizes.findings[0]} {doubtful.findings[0]}",
        " ".join(support.findings),
        missing[0].findings[0] if missing else "No sample lacks a view.",
        *(section.findings[0] for section in against),
    ]
    warnings = [*record.warnings, *filter(None, [METHODS[record.method].warning])]
    warnings += [truth.by_position] if truth and truth.by_position else []
    result = {"scores": scores, "clusters": [verdict.record() for verdict in verdicts]}
    name = joined(record.views, 2) if record.name in record.views else record.name
    return Page("run", f"Clusters of {name}", facts, summary, warnings, sections, result)


def _shown(setting: Any) -> str:
    if isinstance(setting, list):
        return ", ".join(map(str, setting))
    return "" if setting is None else f"{setting:g}" if isinstance(setting, float) else str(setting)
