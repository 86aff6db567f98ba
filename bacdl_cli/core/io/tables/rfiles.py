"""R's .rds and .rda files: each matrix or data frame in them is a table."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rdata

from bacdl_cli.core.io.tables.frames import frame_grid
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading
from bacdl_cli.core.utils.wording import listed


def read_r(path: Path) -> list[Grid]:
    """The tables, under their names in the file or in its lists."""
    with reading(path, "file of R's"), warnings.catch_warnings(action="ignore"):
        stored = rdata.read_rds(path) if path.suffix.lower() == ".rds" else rdata.read_rda(path)
        found = dict(_frames(stored, ""))
    frames = {name: frame for name, frame in found.items() if frame is not None}
    if not frames:
        raise InputError(f"{path} holds no matrix or data frame; save one, or a list of them, with as.matrix if sparse")
    grids = [frame_grid(frame, name or path.stem, f"{path}:{name}".rstrip(":")) for name, frame in frames.items()]
    if others := [name for name in found if name not in frames]:
        grids[0].notices.append(f"{path}: did not read {listed(others)}, as no matrix or data frame")
    return grids


def _frames(value: Any, name: str) -> Iterator[tuple[str, pd.DataFrame | None]]:
    if isinstance(value, Mapping | list):
        for key, entry in value.items() if isinstance(value, Mapping) else enumerate(value, 1):
            yield from _frames(entry, f"{name}.{key}" if name else str(key))
    elif isinstance(value, pd.DataFrame):
        yield name, value.reset_index(drop=True) if value.index.equals(pd.RangeIndex(1, len(value) + 1)) else value
    elif getattr(value, "ndim", 0) == 2:
        frame = pd.DataFrame(value) if isinstance(value, np.ndarray) else value.to_pandas()
        frame = frame.rename_axis(index=None, columns=None)
        yield name, frame.add_prefix("V") if isinstance(frame.columns, pd.RangeIndex) else frame
    else:
        yield name, None
