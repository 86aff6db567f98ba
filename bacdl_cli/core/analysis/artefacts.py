"""Columns that describe how the samples were measured. Clusters that follow one may be artefacts."""

from collections.abc import Sequence

import numpy as np

from bacdl_cli.core.analysis.associations import LEVELS, Column
from bacdl_cli.core.analysis.profile import Covariates

PATTERN = "missing pattern"


def technical_columns(covariates: Covariates, views: Sequence[str]) -> list[Column]:
    """The missing pattern, each count view's depth and the batch, for the covariates' samples."""
    patterns, which = np.unique(covariates.observed, axis=0, return_inverse=True)
    columns = {}
    if len(patterns) > min(LEVELS, len(which) / 2):
        # So many patterns are each too rare to show anything.
        for view, seen in zip(views, covariates.observed.T, strict=True):
            if 0 < seen.sum() < len(seen):
                columns[f"{PATTERN} of {view}"] = np.where(seen, "present", "missing")
    elif len(patterns) > 1:
        lacking = [", ".join(np.array(views)[~pattern]) for pattern in patterns]
        columns[PATTERN] = np.array([f"no {names}" if names else "every view" for names in lacking])[which.ravel()]
    columns |= {f"depth of {view}": depth for view, depth in covariates.depths.items()}
    if covariates.batches is not None:
        columns["batch"] = covariates.batches
    return [Column(name, values, technical=True) for name, values in columns.items()]
