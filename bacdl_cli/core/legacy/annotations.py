"""annotations.json, in which runs of formats 2 and 3 keep their input's annotations and batches."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading


def stored_annotations(folder: Path, samples: int) -> tuple[dict[str, Array], Array | None]:
    """The columns, and each sample's batch if there were batches."""
    path = folder / "annotations.json"
    if not path.is_file():
        raise InputError(f"{folder} has no {path.name}; run bacdl cluster again")
    with reading(path, "bacdl annotation file"):
        stored = json.loads(path.read_bytes())
        annotations = {name: _column(cells).reshape(samples) for name, cells in stored["columns"].items()}
        batches = None if stored["batches"] is None else _column(stored["batches"]).reshape(samples)
    return annotations, batches


def _column(cells: list[Any]) -> Array:
    return np.array(cells, object if isinstance(cells[0], str) else float)
