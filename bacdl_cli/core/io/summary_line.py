"""A line for each table that says how it was read. No rule knows every column, but a user who sees this line does."""

from collections.abc import Sequence

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.io.common.builder import RawView
from bacdl_cli.core.utils.wording import counted, listed

_KINDS = {
    "counts": "counts",
    "sparse": "sparse values",
    "amounts": "amounts",
    "log": "log values",
    "signed": "signed values",
    "scaled": "scaled values",
}
NARROW = 12
"""All features of so narrow a table are named, since a stray one weighs much there."""
LONGEST_NAME = 30


def what_was_read(parts: Sequence[RawView], dataset: Dataset, with_kinds: bool) -> list[str]:
    """The lines for those of the dataset's views that come from tables. ``parts`` has each view as it was found."""
    lines = []
    for part, view in zip(parts, dataset.views, strict=True):
        if part.left_out is None:
            continue
        rows = np.arange(dataset.samples) if part.stored is None else np.flatnonzero(part.stored)
        samples = counted(len(rows), "sample")
        if part.samples_in == "columns":
            samples += " in columns"
        if dataset.ids:
            samples += _examples([dataset.ids[row] for row in rows[:3]], 2)
        features = counted(view.width, "feature")
        if view.features:
            features += _examples(view.features, NARROW if view.width <= NARROW else 4)
        line = f"{part.where}: {samples} x {features}"
        if with_kinds:
            line += f", {_KINDS[view.kind]}"
        if part.left_out:
            line += "; left out: " + ", ".join(
                f"{listed(map(_cut, names))} ({why})" for why, names in part.left_out.items()
            )
        lines.append(line)
    return lines


def _examples(names: Sequence[str], most: int) -> str:
    more = ", ..." if len(names) > most else ""
    return f" ({', '.join(map(_cut, names[:most]))}{more})"


def _cut(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"{name[:LONGEST_NAME]}…"
