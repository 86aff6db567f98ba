"""A copy of an AnnData or MuData file with a run's labels in it."""

import shutil
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.io.common.ids import cut_leniently, loose
from bacdl_cli.core.io.common.options import NONE, ReadOptions, require_extra
from bacdl_cli.core.methods.predictors import Prediction
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.atomic import require_room
from bacdl_cli.core.utils.limits import unpacked_size

BYTES_PER_CELL = 100
"""The room that is reserved for a cell of ``obs``, which is written again."""


def write_annotated(
    source: Path,
    draft: Path,
    options: ReadOptions,
    dataset: Dataset,
    found: Prediction,
    names: list[str],
    latent: Array,
) -> list[str]:
    """``obs`` gains ``bacdl`` and ``bacdl_confidence``, and ``obsm`` gains ``X_bacdl``. Returns notices."""
    anndata = require_extra("anndata", "h5ad", source)

    def add_results(obs: pd.DataFrame, obsm: Any) -> tuple[Array, list[str]]:
        notices = _keep_earlier_results(obs, obsm)
        rows = _rows_in(dataset, obs.index, options)
        obs["bacdl"] = pd.Categorical.from_codes(np.append(found.labels, -1)[rows], pd.Index(names, dtype=object))
        obs["bacdl_confidence"] = np.append(found.confidence, 0)[rows]
        require_room(draft, int(1.1 * source.stat().st_size) + 2 * latent.nbytes + BYTES_PER_CELL * (obs.size + 1000))
        return np.vstack([latent, np.zeros_like(latent[:1])])[rows], notices

    with warnings.catch_warnings(action="ignore"), anndata.settings.override(allow_write_nullable_strings=True):
        if source.suffix.lower() == ".h5ad":
            data = anndata.read_h5ad(source)
            data.obsm["X_bacdl"], notices = add_results(data.obs, data.obsm)
            data.write(draft, compression="gzip" if unpacked_size(source) > source.stat().st_size else None)
            return notices

        # mudata rebuilds the global obs whenever it reads or writes, and drops columns such as rna:qc. So the file is
        # copied, and only two of its members are written.
        import h5py

        with h5py.File(source) as file:
            obs = anndata.io.read_elem(file["obs"])
            obsm = anndata.io.read_elem(file["obsm"]) if "obsm" in file else {}
        obsm["X_bacdl"], notices = add_results(obs, obsm)
        shutil.copyfile(source, draft)
        with h5py.File(draft, "r+") as file:
            anndata.io.write_elem(file, "obs", obs)
            anndata.io.write_elem(file, "obsm", obsm)
        return notices


def _rows_in(dataset: Dataset, obs_names: pd.Index, options: ReadOptions) -> Array:
    """Each name's row in the dataset, or -1. Modalities may spell one sample in several ways."""
    if not dataset.ids or options.id_column == NONE:
        return np.arange(dataset.samples)
    ids = cut_leniently([str(name).strip() for name in obs_names], options.id_pattern)
    rows: Array = pd.Index(dataset.ids).get_indexer(ids)
    if (rows < 0).any():
        by_loose_id = {loose(name): row for row, name in enumerate(dataset.ids)}
        rows[rows < 0] = [by_loose_id.get(loose(ids[at]), -1) for at in np.flatnonzero(rows < 0)]
    return rows


def _keep_earlier_results(obs: pd.DataFrame, obsm: Any) -> list[str]:
    """Give what has our names already a number, such as ``bacdl_1``."""
    taken = {*obs.columns, *obsm.keys()}
    earlier = [name for name in ("bacdl", "bacdl_confidence", "X_bacdl") if name in taken]
    number = next(n for n in range(1, len(taken) + 2) if not any(f"{name}_{n}" in taken for name in earlier))
    for name in earlier:
        holder = obs if name in obs.columns else obsm
        holder[f"{name}_{number}"] = holder.pop(name)
    return [f"the input has {name} already, which the copy keeps as {name}_{number}" for name in earlier]
