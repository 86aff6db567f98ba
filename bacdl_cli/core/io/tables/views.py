"""A table's features, categories and annotations as a view."""

import numpy as np

from bacdl_cli.core.data.dataset import is_known
from bacdl_cli.core.io.common.builder import RawView
from bacdl_cli.core.io.common.ids import cut
from bacdl_cli.core.io.tables.column_types import annotation_columns
from bacdl_cli.core.io.tables.records import spelled
from bacdl_cli.core.io.tables.roles import Context
from bacdl_cli.core.io.tables.spec import ANNOTATIONS, Role, TableSpec
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import require_memory

_NOT_WORTH_TELLING = (Role.CATEGORY, Role.ID, Role.ROW_NUMBER, Role.EMPTY)


def wide_view(spec: TableSpec, context: Context) -> RawView:
    """The features, and after them an indicator for each level of each category."""
    grid, options = spec.grid, spec.grid.options
    blocks = [spec.numbers(spec.features)] if spec.features else []
    features = [spec.name(at) for at in spec.features]
    for name, column in annotation_columns(spec, spec.having(Role.CATEGORY)).items():
        levels, indicators = _indicators(column, context.levels(name), f"{grid.where}:{name}")
        blocks.append(indicators)
        features += [f"{name}={level}" for level in levels]
    if not features:
        raise InputError(f"{grid.where} has no features (a file of labels goes after --labels)")
    return RawView(
        grid.name,
        grid.where,
        blocks[0] if len(blocks) == 1 else np.hstack(blocks),
        tuple(features) if spec.header else None,
        sample_ids(spec),
        samples_in="columns" if spec.is_transposed else "rows",
        annotations=annotation_columns(spec, spec.having(*ANNOTATIONS)),
        zero_rows=options.zero_rows,
        left_out=left_out(spec),
    )


def sample_ids(spec: TableSpec) -> tuple[str, ...] | None:
    """Each row's ID, cut to ``--id-pattern``."""
    options, ids = spec.grid.options, spec.ids()
    return cut(ids, options.id_pattern, spec.grid.where, may_merge=bool(options.repeats)) if ids else None


def left_out(spec: TableSpec) -> dict[str, list[str]]:
    """The names of the columns that give no feature, by the reason."""
    found = {"about the features": list(spec.descriptors)} if spec.descriptors else {}
    for role in Role:
        if role not in _NOT_WORTH_TELLING and (columns := spec.having(role)):
            found[role.value] = [spec.name(at) or spec.title(at) for at in columns]
    return found


def _indicators(column: Array, fitted: list[str], where: str) -> tuple[list[str], Array]:
    """The levels, those of a fitted run included, and samples by levels with NaN where the level is unknown."""
    known = is_known(column)
    distinct, codes = np.unique(column[known], return_inverse=True)
    found = [spelled(level) for level in distinct.tolist()]
    levels = sorted({*found, *fitted})
    require_memory(16.0 * len(column) * len(levels), where, "it has too many levels for --categorical")
    places = {level: at for at, level in enumerate(levels)}
    indicators = np.where(known[:, None], np.zeros(len(levels)), np.nan)
    indicators[known, np.array([places[level] for level in found], int)[codes]] = 1
    return levels, indicators
