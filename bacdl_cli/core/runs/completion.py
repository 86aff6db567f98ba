"""From a saved run and an input to a file of the input's completed views."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.io.write import check_target, write_dataset
from bacdl_cli.core.model.cohort import Cohort
from bacdl_cli.core.model.imputation.imputer import Explained, Imputer
from bacdl_cli.core.model.values import cells_of
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.runs.modelfile import load_model
from bacdl_cli.core.runs.new_samples import NewSamples, Notify, open_input
from bacdl_cli.core.utils.threads import row_blocks
from bacdl_cli.core.utils.wording import counted

POOR = 0.05
"""Below this variance explained, estimates are hardly more than means."""


@dataclass(frozen=True)
class ViewSummary:
    """What was estimated of a view, and how well such estimates fit held-out samples."""

    view: str
    samples: int
    cells: int
    """In the samples that have the view."""
    explained: Explained | None
    cells_explained: Explained | None

    def record(self) -> dict[str, Any]:
        """As JSON gives it."""
        figures = {"view": self.view, "imputed_samples": self.samples, "imputed_cells": self.cells}
        for prefix, own in (("", self.explained), ("cells_", self.cells_explained)):
            found = asdict(own) if own else {}
            names = {"total": "explained", "per_feature": "explained_per_feature", "samples": "held_out"}
            figures |= {prefix + name: found.get(field) for field, name in names.items()}
        return figures

    def doubt(self) -> str | None:
        """Why not to believe the estimates of missing samples."""
        if not self.samples or (self.explained and self.explained.total >= POOR):
            return None
        whose = f"the estimates of view {self.view} for {counted(self.samples, 'sample')}"
        if self.explained is None:
            return f"{whose} could not be tested: too few fitted samples have both that view and theirs"
        return f"{whose} are hardly better than its means: the other views say little about it"


def impute(request: NewSamples, target: Path, force: bool, notify: Notify) -> tuple[list[ViewSummary], list[str]]:
    """Write the completed input; and give each view's summary, and warnings."""
    check_target(target, request.files, force)
    model = load_model(request.run)
    model.require_reference("impute")
    with open_input(request, model, notify, in_chunks=False) as opened:
        # What the readers say of filling and labelling is not what happens here.
        for notice in opened.notices:
            if not any(words in notice for words in ("with the feature's mean", "labelled -1")):
                notify(notice)
        cohort = Cohort.of(model, opened.sample, request.choices)
        for notice in cohort.notices:
            notify(notice)
        samples, cells, unseen = sum(opened.chunks.map(partial(_count, cohort)), np.zeros((3, len(model.views)), int))
        imputer = Imputer(cohort)
        explained = imputer.explained_of_views(opened.sample)
        of_cells = [imputer.explained_of_cells(opened.sample, r) if count else None for r, count in enumerate(cells)]
        names = [view.name for view in model.views]
        summaries = list(map(ViewSummary, names, samples.tolist(), cells.tolist(), explained, of_cells))
        record = {"imputed": [summary.record() for summary in summaries]}
        complete, measured = imputer.complete(opened.sample)
        write_dataset(complete, target, record=record, measured=measured, force=force)
    warnings = [*cohort.warnings, *filter(None, (summary.doubt() for summary in summaries))]
    if unseen[0]:
        warnings.append(f"{counted(int(unseen[0]), 'sample')} in no view got the run's means")
    return summaries, warnings


def _count(cohort: Cohort, chunk: Dataset, at: slice) -> Array:
    """Per view: the samples that lack it, its gaps, and the samples that lack every view."""
    measured = cohort.aligned(chunk)
    gaps = [0] * len(measured.views)
    for r, view in enumerate(measured.views):
        rows = np.flatnonzero(view.observed)
        for block in row_blocks(len(rows), view.row_cost) if view.fill is not None else ():
            gaps[r] += int(np.count_nonzero(np.isnan(cells_of(view.raw(rows[block])))))
    lacking = ~measured.mask
    return np.array([lacking.sum(0), gaps, [lacking.all(1).sum()] * len(gaps)])
