"""A Parquet file as a grid."""

from pathlib import Path

import pandas as pd
from pyarrow.parquet import read_metadata

from bacdl_cli.core.io.tables.frames import frame_grid
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading, require_memory

_BYTES_PER_CELL = 24
"""Arrow's table, the data frame and the view."""


def read_parquet(path: Path) -> Grid:
    """The columns of a file or of a folder of parts, after the index that pandas stored."""
    with reading(path, "Parquet file"):
        parts = [read_metadata(file) for file in (path.glob("[!._]*.parquet") if path.is_dir() else [path])]
        unpacked = sum(part.row_group(at).total_byte_size for part in parts for at in range(part.num_row_groups))
        cells = sum(part.num_rows * part.num_columns for part in parts)
        require_memory(max(_BYTES_PER_CELL * cells, 3 * unpacked), str(path))
        if any(part.schema.names != parts[0].schema.names for part in parts):
            raise InputError(
                f"the files in {path} have different columns, so they are no parts of one table; give them"
            )
        frame = pd.read_parquet(path.absolute(), engine="pyarrow")
    return frame_grid(frame, path.stem, str(path))
