"""MuData files: a modality is a view, and a sample absent from it has no row there."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bacdl_cli.core.data.scan import as_matrix
from bacdl_cli.core.io import classes, names
from bacdl_cli.core.io.arrays.variables import require_data
from bacdl_cli.core.io.builder import DatasetBuilder, RawView, require_distinct
from bacdl_cli.core.io.classes import Labels
from bacdl_cli.core.io.options import NONE
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading, require_hdf5_fits
from bacdl_cli.core.utils.wording import listed


def _open(path: Path) -> Any:
    require_data(path)
    with warnings.catch_warnings(action="ignore"):
        try:
            import mudata
        except ImportError as error:
            raise InputError(f"{path} needs the h5mu extra: pip install mudata") from error
        with reading(path, "MuData file"):
            require_hdf5_fits(path, str(path))
            return mudata.read_h5mu(path)


def read_h5mu(path: Path, wanted: Sequence[str], label_column: str | None) -> DatasetBuilder:
    """Each modality's ``X``, in the order of the file's samples."""
    data = _open(path)
    builder = DatasetBuilder(path.stem, str(path))
    if unknown := [name for name in wanted if name not in data.mod]:
        raise InputError(f"{path} has no modality {unknown[0]}; it has {listed(data.mod)}")
    for name in wanted or data.mod:
        modality, where = data.mod[name], f"{path}:{name}"
        if getattr(modality, "X", None) is None:
            raise InputError(f"{where} has no X; choose the other modalities with --views")
        if hasattr(modality.X, "check_format"):
            with reading(path, "MuData file"):
                modality.X.check_format()
        features, ids = (tuple(map(str, index)) for index in (modality.var_names, modality.obs_names))
        builder.parts.append(RawView(name, where, as_matrix(modality.X, where), features, ids))
    if not builder.parts:
        raise InputError(f"{path} holds no modalities")
    builder.join(tuple(map(str, data.obs_names)))
    builder.roles = {"views": listed((part.name for part in builder.parts), 12), "IDs": "obs_names"}
    if label_column != NONE:
        builder.labels = _labels(data, path, label_column, builder.notices)
    return builder


def h5mu_labels(path: Path, column: str | None) -> Labels:
    """The labels in a column of ``obs``."""
    data = _open(path)
    if not (labels := _labels(data, path, column, [])):
        raise InputError(f"found no labels in {path}; name a column of obs as {path}:COLUMN")
    return labels


def _labels(data: Any, path: Path, column: str | None, notices: list[str]) -> Labels | None:
    """From the shared ``obs`` if it has the column, else from the modalities' own."""
    frames = [data.obs, *(modality.obs for modality in data.mod.values())]
    columns = list(dict.fromkeys(str(name) for frame in frames for name in frame.columns))
    if column is None:
        found = [name for name in columns if ":" not in name and names.is_label_column(name)]
        found = [name for name in found if names.is_label(name)] or found
        if len(found) > 1:
            notices.append(f"{path} has several label columns ({listed(found)}); pick one with --labels")
        if len(found) != 1:
            return None
        column = found[0]
    if column not in columns:
        raise InputError(f"{column} is neither a file nor a column of obs in {path} ({listed(columns) or 'none'})")
    where, ids = f"{path}:{column}", tuple(map(str, data.obs_names))
    require_distinct(ids, str(path))
    copies = []
    for frame in [data.obs] if column in data.obs else [own for own in frames if column in own]:
        own = classes.encode(frame[column].astype(object).to_numpy(na_value="").astype(str), where)
        copies.append(classes.align(replace(own, ids=tuple(map(str, frame.index))), len(ids), ids, str(path)))
    return replace(classes.merge(copies, where), ids=ids)
