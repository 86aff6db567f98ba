"""A copy of an AnnData or MuData file with a run's labels in it."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.io.common.formats import require_extra
from bacdl_cli.core.io.common.ids import cut_leniently
from bacdl_cli.core.io.common.options import NONE, ReadOptions
from bacdl_cli.core.methods.predictors.base import Prediction
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.limits import unpacked_size
from bacdl_cli.core.utils.storage import require_room


def write_annotated(
    source: Path,
    draft: Path,
    options: ReadOptions,
    dataset: Dataset,
    found: Prediction,
    names: list[str],
    latent: Array,
) -> None:
    """``obs`` gains ``bacdl`` and ``bacdl_confidence``, and ``obsm`` gains ``X_bacdl``."""
    kind = source.suffix.lower()[1:]
    library = require_extra("anndata" if kind == "h5ad" else "mudata", kind, source)
    with warnings.catch_warnings(action="ignore"):
        data = getattr(library, f"read_{kind}")(source)
        rows = np.arange(dataset.samples)
        if dataset.ids and options.id_column != NONE:
            ids = cut_leniently([str(name).strip() for name in data.obs_names], options.id_pattern)
            rows = pd.Index(dataset.ids).get_indexer(ids)
        data.obs["bacdl"] = pd.Categorical.from_codes(np.append(found.labels, -1)[rows], pd.Index(names, dtype=object))
        data.obs["bacdl_confidence"] = np.append(found.confidence, 0)[rows]
        data.obsm["X_bacdl"] = np.vstack([latent, np.zeros_like(latent[:1])])[rows]
        require_room(draft, int(1.1 * source.stat().st_size) + 2 * latent.nbytes + 100_000)
        with require_extra("anndata", "h5ad", source).settings.override(allow_write_nullable_strings=True):
            data.write(draft, compression="gzip" if unpacked_size(source) > source.stat().st_size else None)
