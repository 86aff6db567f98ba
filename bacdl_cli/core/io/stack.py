"""Inputs that are batches of the same views, one under another."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.io.common import classes
from bacdl_cli.core.io.common.builder import DatasetBuilder, RawView
from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.numeric.linalg import dense
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import require_memory
from bacdl_cli.core.utils.wording import counted, listed


def stacked(batches: Sequence[Dataset], names: Sequence[str]) -> DatasetBuilder:
    """Views are matched by name, unless each batch has one; features by name, or else by position."""
    builder = DatasetBuilder(batches[0].name, listed(names), roles={"views": f"{listed(names, 12)}, stacked"})
    builder.notices = [notice for batch in batches for notice in batch.notices]
    single = all(len(batch.views) == 1 for batch in batches)
    views = [{batches[0].views[0].name if single else view.name: view for view in batch.views} for batch in batches]
    sizes = [batch.samples for batch in batches]
    for name in dict.fromkeys(name for of_batch in views for name in of_batch):
        builder.parts.append(_view(name, [of_batch.get(name) for of_batch in views], sizes, builder.notices))

    if all(batch.ids for batch in batches):
        builder.ids = tuple(sample for batch in batches for sample in batch.ids or ())
        if len(set(builder.ids)) < len(builder.ids):
            pairs = zip(names, batches, strict=True)
            builder.ids = tuple(f"{name}:{sample}" for name, batch in pairs for sample in batch.ids or ())
            builder.notices.append(f"some IDs are in several files, so each begins with its file's: {builder.ids[0]}")
    for name in dict.fromkeys(name for batch in batches for name in batch.annotations):
        builder.annotations[name] = _column([batch.annotations.get(name) for batch in batches], sizes)
    builder.annotations["file"] = np.repeat(names, sizes)
    known = [batch.named_labels() for batch in batches]
    if any(column is not None for column in known):
        builder.labels = classes.encode(_column(known, sizes), builder.where)
    return builder


def _view(name: str, pieces: Sequence[View | None], sizes: Sequence[int], notices: list[str]) -> RawView:
    views = [view for view in pieces if view]
    alike = len({(view.features, view.width) for view in views}) == 1
    if not alike and not all(view.features and len(set(view.features)) == view.width for view in views):
        raise InputError(f"--stack joins features by name, and those of {name} differ and lack distinct names")
    places = [{} if alike else {feature: at for at, feature in enumerate(view.features or ())} for view in views]
    every = list(dict.fromkeys(feature for place in places for feature in place))
    shared = [feature for feature in every if all(feature in place for place in places)]
    if not alike and not shared:
        raise InputError(f"the files share no feature of {name}, so they are no batches of one view; drop --stack")
    if len(shared) < len(every):
        notices.append(f"{name}: left out {counted(len(every) - len(shared), 'feature')} that some of the files lack")
    width, is_sparse = len(shared) or views[0].width, any(view.is_sparse for view in views)
    require_memory(0 if is_sparse else 8.0 * width * sum(sizes), name)

    def block(view: View | None, size: int) -> Matrix:
        if view is None:
            return sparse.csr_array((size, width)) if is_sparse else np.zeros((size, width), np.float32)
        x = view.values if alike else view.values[:, [places[views.index(view)][feature] for feature in shared]]
        return sparse.csr_array(x) if is_sparse else dense(x)

    blocks = list(map(block, pieces, sizes))
    stored = [view.observed if view else np.zeros(size, bool) for view, size in zip(pieces, sizes, strict=True)]
    values = sparse.vstack(blocks, format="csr") if is_sparse else np.concatenate(blocks)
    return RawView(name, name, values, tuple(shared) or views[0].features, stored=np.concatenate(stored))


def _column(pieces: Sequence[Array | None], sizes: Sequence[int]) -> Array:
    """An annotation of several batches: numbers if all have numbers, else text."""
    columns = [np.full(size, np.nan) if piece is None else piece for piece, size in zip(pieces, sizes, strict=True)]
    if all(column.dtype.kind == "f" for column in columns):
        return np.concatenate(columns)
    cells = [cell for column in columns for cell in column.tolist()]
    return np.array([cell if isinstance(cell, str) else "" if np.isnan(cell) else f"{cell:.15g}" for cell in cells])
