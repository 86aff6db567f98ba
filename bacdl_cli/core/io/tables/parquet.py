"""A Parquet file as a grid."""

from pathlib import Path

import pandas as pd

from bacdl_cli.core.io.common.formats import require_extra
from bacdl_cli.core.io.tables.frames import frame_grid
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.utils.limits import reading, require_memory

_BYTES_PER_CELL = 24
"""Arrow's table, the data frame and the view."""


def read_parquet(path: Path) -> Grid:
    """The file's columns, after the index that pandas stored."""
    require_extra("pyarrow", "parquet", path)
    from pyarrow.parquet import read_metadata

    with reading(path, "Parquet file"):
        about = read_metadata(path)
        unpacked = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
        require_memory(max(_BYTES_PER_CELL * about.num_rows * about.num_columns, 3 * unpacked), str(path))
        frame = pd.read_parquet(path.absolute(), engine="pyarrow")
    return frame_grid(frame, path.stem, str(path))
