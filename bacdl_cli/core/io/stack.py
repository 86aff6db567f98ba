"""Several datasets with the same views, joined below one another as ``--stack`` asks."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.io.common import classes
from bacdl_cli.core.io.common.assemble import DatasetBuilder, RawView
from bacdl_cli.core.numeric.arrays import Array, Matrix
from bacdl_cli.core.numeric.linalg import dense
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import require_memory
from bacdl_cli.core.utils.messages import counted, listed


def stacked(batches: Sequence[Dataset], names: Sequence[str]) -> DatasetBuilder:
    """Put the samples of several datasets below one another. Views are matched by name, unless each batch has one."""
    builder = DatasetBuilder(batches[0].name, listed(names), roles={"views": f"{listed(names, 12)}, stacked"})
    builder.notices = [notice for batch in batches for notice in batch.notices]
    sizes = [batch.samples for batch in batches]
    if all(len(batch.views) == 1 for batch in batches):
        views_by_batch = [{batches[0].views[0].name: batch.views[0]} for batch in batches]
    else:
        views_by_batch = [{view.name: view for view in batch.views} for batch in batches]
    for name in dict.fromkeys(itertools.chain(*views_by_batch)):
        pieces = [views.get(name) for views in views_by_batch]
        builder.parts.append(_view(name, pieces, sizes, builder.notices))

    if all(batch.ids for batch in batches):
        builder.ids = tuple(sample for batch in batches for sample in batch.ids or ())
        if len(set(builder.ids)) < len(builder.ids):
            pairs = zip(names, batches, strict=True)
            builder.ids = tuple(f"{name}:{sample}" for name, batch in pairs for sample in batch.ids or ())
            builder.notices.append(f"some IDs are in several files, so each begins with its file's: {builder.ids[0]}")
    for name in dict.fromkeys(name for batch in batches for name in batch.annotations):
        builder.annotations[name] = _column([batch.annotations.get(name) for batch in batches], sizes)
    builder.annotations["file"] = np.repeat(names, sizes)
    labels_by_batch = [batch.named_labels() for batch in batches]
    if any(labels is not None for labels in labels_by_batch):
        builder.labels = classes.encode(_column(labels_by_batch, sizes), builder.where)
    return builder


def _view(name: str, pieces: Sequence[View | None], sizes: Sequence[int], notices: list[str]) -> RawView:
    """One view of all batches. A batch that lacks it has None among the ``pieces``."""
    views = [view for view in pieces if view]
    are_alike = len({(view.features, view.width) for view in views}) == 1
    features = views[0].features if are_alike else _shared_features(name, views, notices)
    width = len(features) if features else views[0].width
    is_sparse = any(view.is_sparse for view in views)
    if not is_sparse:
        require_memory(8.0 * width * sum(sizes), name)

    blocks: list[Matrix] = []
    stored = []
    for view, size in zip(pieces, sizes, strict=True):
        if view is None:
            blocks.append(sparse.csr_array((size, width)) if is_sparse else np.zeros((size, width), np.float32))
            stored.append(np.zeros(size, bool))
            continue
        x = view.values
        if not are_alike:
            column_of = {feature: column for column, feature in enumerate(view.features or ())}
            x = x[:, [column_of[feature] for feature in features or ()]]
        blocks.append(sparse.csr_array(x) if is_sparse else dense(x))
        stored.append(view.observed)
    values = sparse.vstack(blocks, format="csr") if is_sparse else np.concatenate(blocks)
    return RawView(name, name, values, features, stored=np.concatenate(stored))


def _shared_features(name: str, views: Sequence[View], notices: list[str]) -> tuple[str, ...]:
    """The features that every batch has, in the order of the first."""
    feature_sets = [set(view.features or ()) for view in views]
    if any(len(features) != view.width for features, view in zip(feature_sets, views, strict=True)):
        raise InputError(f"--stack joins features by name, and those of {name} differ and lack distinct names")
    shared = set.intersection(*feature_sets)
    if not shared:
        raise InputError(f"the files share no feature of {name}, so they are not batches of one view; drop --stack")
    if left_out := set.union(*feature_sets) - shared:
        notices.append(f"{name}: left out {counted(len(left_out), 'feature')} that some of the files lack")
    return tuple(feature for feature in views[0].features or () if feature in shared)


def _column(pieces: Sequence[Array | None], sizes: Sequence[int]) -> Array:
    """An annotation of several batches: numbers if all have numbers, else text."""
    columns = [np.full(size, np.nan) if piece is None else piece for piece, size in zip(pieces, sizes, strict=True)]
    if all(column.dtype.kind == "f" for column in columns):
        return np.concatenate(columns)
    cells = [cell for column in columns for cell in column.tolist()]
    return np.array([_as_text(cell) for cell in cells])


def _as_text(cell: str | float) -> str:
    if isinstance(cell, str):
        return cell
    return "" if np.isnan(cell) else f"{cell:.15g}"
