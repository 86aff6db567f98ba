"""What ``inspect`` tells about a dataset."""

from typing import Any

import numpy as np

from bacdl_cli.core.data.checks import check_clusterable, overlap
from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.feature_groups import panels_of
from bacdl_cli.core.data.missing import missing_patterns, missing_shares
from bacdl_cli.core.data.scaling import DESCRIPTIONS
from bacdl_cli.core.utils.errors import InputError


def summarize(dataset: Dataset) -> dict[str, Any]:
    """Sizes, coverage, overlap, the commonest missing patterns, classes and roles, as plain values."""
    mask = dataset.mask
    try:
        check_clusterable(dataset)
        problem = None
    except InputError as error:
        problem = str(error)
    sizes = [] if dataset.labels is None else np.bincount(dataset.labels + 1)[1:].tolist()
    return {
        "samples": dataset.samples,
        "classes": dataset.classes,
        "views": [
            {
                "name": view.name,
                "features": view.width,
                "observed": int(view.observed.sum()),
                "all_zero": int(view.all_zero.sum()),
                "samples_in": view.samples_in,
                "sparse": view.is_sparse,
                "kind": view.kind,
                "scaling": DESCRIPTIONS[view.kind],
                "zero_rows": view.zero_rows,
                "panels": len(panels_of(view)),
            }
            for view in dataset.views
        ],
        "complete": int(mask.all(1).sum()),
        "in_no_view": int((~mask.any(1)).sum()),
        "missing": missing_shares(mask),
        "overlap": overlap(mask).tolist(),
        **missing_patterns(mask),
        "class_sizes": dict(zip(dataset.class_names or (), sizes, strict=False)),
        "ids": dataset.ids is not None,
        "normalized": dataset.normalized,
        "roles": dataset.roles,
        "notices": list(dataset.notices),
        "problem": problem,
    }
