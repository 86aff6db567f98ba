"""Which views the samples lack."""

import numpy as np

from bacdl_cli.core.report import drawing
from bacdl_cli.core.report.drawing import BLUE, WIDE, short
from bacdl_cli.core.report.page import Section
from bacdl_cli.core.report.phrases import named, percent
from bacdl_cli.core.runs.read import SavedRun

PATTERNS = 12


def missing_section(run: SavedRun) -> Section:
    """The commonest combinations of views, where some sample lacks one."""
    record, profile = run.record, run.profile
    n, views, rarest = record.samples, record.views, int(record.observed.argmin())
    complete = int(profile.pattern_sizes[profile.patterns.all(1)].sum())
    findings = []
    if profile.samples < n:
        findings.append(f"About {1 - complete / profile.samples:.0%} of the samples lack at least one view.")
    elif complete:
        findings.append(f"{n - complete:,} of {n:,} samples ({percent(1 - complete / n)}) lack at least one view.")
    elif profile.pattern_count == len(profile.patterns):
        findings.append("No sample has every view.")
    scarce = [view for view, seen in zip(views, record.observed, strict=True) if seen == record.observed[rarest]]
    findings.append(
        f"The fewest samples, {percent(record.observed[rarest] / n)}, are in {named('view', scarce)}."
        if len(scarce) < len(views)
        else f"Each view has {percent(record.observed[rarest] / n)} of the samples."
    )
    if unplaced := n - int(run.sizes.sum()):
        findings.append(f"Samples in no view get the label -1; this run has {unplaced:,}.")

    patterns, sizes = profile.patterns[:PATTERNS], profile.pattern_sizes[:PATTERNS]
    figure, (left, right) = drawing.panels(WIDE, 1.3 + 0.2 * len(sizes) + 0.9 * (len(views) > 4), 2, 2)
    drawing.heat_map(left, np.where(patterns, 0.75, np.nan), [""] * len(sizes), list(map(short, views)), legend=None)
    left.set_title("has the view (blue) or lacks it (grey)")
    if len(views) * max(len(short(view)) for view in views) > 45:
        drawing.slant_columns(left)
    right.bar_label(right.barh(range(len(sizes)), sizes, color=BLUE), [f"{size:,}" for size in sizes], padding=3)
    right.set(title="samples", ylim=left.get_ylim(), xlim=(0, 1.15 * sizes.max()))
    right.set_axis_off()
    about = "Each row is a combination of views, with the number of samples that have exactly those."
    if profile.pattern_count > len(sizes):
        about += f" These are the commonest {len(sizes)} of {profile.pattern_count:,}, "
        about += f"with {percent(sizes.sum() / profile.samples)} of the samples."
    if profile.samples < n:
        about += f" The counts are those of the {profile.samples:,} samples that the fit learned from."
    return Section("missing", "Missing views", findings, about, figure)
