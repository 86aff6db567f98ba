"""Which of a file's variables are the views, where they have their samples, and how they are stored."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy import sparse

from bacdl_cli.core.io.arrays.numpy_zarr import for_scipy
from bacdl_cli.core.io.arrays.variables import Variables, is_measurement
from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.assemble import RawView
from bacdl_cli.core.io.common.masks import Marks, is_binary, is_numeric, is_vector, present_counts
from bacdl_cli.core.io.common.options import ReadOptions, by_name, samples_in
from bacdl_cli.core.numeric.arrays import Array, Matrix, is_sparse
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.limits import require_shape
from bacdl_cli.core.utils.messages import listed, sized

FEWEST_INFERRED = 8
"""Views that agree only on a smaller side are likelier to disagree on their samples."""


@dataclass(frozen=True, eq=False)
class Found:
    """A matrix that is a view, whichever way up."""

    variable: str
    name: str
    where: str
    values: Any
    slot: int = 0
    """Its place among the views of its file, by which that file's masks and names are laid out."""
    slots: int = 1
    table: Any = None
    """The data frame, where the variable is a MATLAB table."""
    in_columns: bool | None = None
    """Whether its samples are in columns, where that is settled for this view alone."""
    zero_rows: str | None = None
    part: RawView | None = None
    """The view, where the reader of tables has made it already."""


def find_views(file: Variables, taken: set[str]) -> list[Found]:
    """The views of a file, given the variables that serve as something else."""
    groups = _groups(file, taken)
    usual = {key: group for key, group in groups.items() if _is_usual(key)}
    several = {key: group for key, group in (usual or groups).items() if len(_expand(group)) > 1}
    chosen = several or usual
    if len(chosen) > 1:
        raise Ambiguous(f"{file.path} has several sets of views ({listed(chosen)})", {"--views": next(iter(chosen))})
    members = next(iter(chosen.values())) if chosen else {}
    loose = {key: value for group in groups.values() for key, value in group.items() if _is_matrix(value)}
    if not members or (not usual and loose.keys() - members.keys() and not _has_cell(members)):
        members = {
            key: value for key, value in loose.items() if not (len(loose) - 1 in value.shape and is_binary(value))
        }
        if not members:
            raise InputError(
                f"{file.path} holds no views, only {file.listing()}; a file of masks or labels goes after "
                "--mask or --labels, and a view with an unusual name after --views"
            )
        if len(members) > 1:
            file.notices.append(f"{file.path}: took {listed(members)} as the views; choose with --views")
    if all(any(part in name.lower() for name in members) for part in ("train", "test")):
        raise Ambiguous(
            f"{file.path} has sets of samples for training and testing ({listed(members)}), which are not views of the "
            "same samples",
            {"--views": ",".join(name for name in members if "train" in name.lower())},
        )
    return _named(file, {name: value for name, value in _expand(members).items() if name not in taken})


def pick_views(file: Variables, wanted: list[str], taken: set[str]) -> list[Found]:
    """The views that ``--views`` names, by variable or by view name."""
    try:
        usual = find_views(replace(file, notices=[]), taken)
    except InputError:
        usual = []
    known = {key: view for view in usual for key in (view.name, view.variable)}
    members: dict[str, Any] = {}
    for name in wanted:
        name = by_name(name, [view.name for view in usual])
        if name in known:
            members[known[name].variable] = known[name].values
            continue
        inside = file.members(name)
        members |= _expand({key: value for key, value in inside.items() if key == name or key not in taken})
    if members and members.keys() <= known.keys():
        return [known[key] for key in members]
    return _named(file, members)


def _is_matrix(value: Any) -> bool:
    return is_numeric(value) and not is_vector(value)


def _has_cell(members: dict[str, Any]) -> bool:
    return any(isinstance(value, list) for value in members.values())


def _is_usual(key: str) -> bool:
    return names.is_view(key) or names.is_view(key.partition("*")[0])


def _groups(file: Variables, taken: set[str]) -> dict[str, dict[str, Any]]:
    """Each set of variables that could be the views: a cell, a numbered family, a struct, a lone matrix."""
    stems = {name: stem for stem, members in file.families().items() for name in members}
    order = {name: at for members in file.families().values() for at, name in enumerate(members)}
    groups: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, value in file.values.items():
        stem = stems.get(name, name)
        struct = name.rpartition(".")[0]
        if name in taken or names.is_label(stem) or names.may_be_mask(stem):
            continue
        if isinstance(value, list):
            if names.is_view(name) or _holds_views(value):
                groups[name][name] = value
        elif _is_matrix(value) or _is_one_feature(stem, value):
            is_usual = _is_usual(stem) or not struct
            groups[stem if is_usual else struct][name] = value
    return {
        key: dict(sorted(group.items(), key=lambda item: order[item[0]])) if "*" in key else group
        for key, group in groups.items()
    }


def _is_one_feature(stem: str, value: Any) -> bool:
    """Whether a vector is a view: by its own name, or as measurements in a struct of views."""
    if value is None or not value.ndim or not all(value.shape):
        return False
    if stem != "arr_*" and _is_usual(stem):
        return True
    return is_measurement(value) and (stem == "arr_*" or names.is_view(stem.rpartition(".")[0]))


def _holds_views(cell: list[Any]) -> bool:
    if not all(map(is_numeric, cell)) or not any(map(_is_matrix, cell)):
        return False
    return not (len({item.shape for item in cell}) == 1 and all(map(is_binary, cell)))


def _expand(members: dict[str, Any]) -> dict[str, Any]:
    """Open cells, and a lone three-dimensional array, into their matrices."""
    matrices: dict[str, Any] = {}
    for name, value in members.items():
        if isinstance(value, list):
            if len(value) == 1 and isinstance(value[0], list):
                name = f"{name}{{1}}"
                value = value[0]
            matrices |= {f"{name}{{{at}}}": item for at, item in enumerate(value, 1)}
        elif len(members) == 1 and (axis := _stack_axis(value)) is not None:
            matrices |= {f"{name}{{{at}}}": item for at, item in enumerate(np.moveaxis(value, axis, 0), 1)}
        else:
            matrices[name] = value
    return matrices


def _stack_axis(value: Any) -> int | None:
    """The axis along which symmetric graphs are stacked. Any other array could as well be images."""
    if is_numeric(value) and value.ndim == 3 and value.size:
        for axis in (2, 0):
            stack = np.moveaxis(value, axis, 0)
            if len(stack) < stack.shape[1] and all(map(is_symmetric, stack)):
                return axis
    return None


def is_symmetric(matrix: Any) -> bool:
    """Whether it makes no difference which way up a matrix is read."""
    if matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
        return False
    if is_sparse(matrix):
        return not (matrix != matrix.T).nnz
    return all(np.allclose(a, b, atol=0, equal_nan=True) for a, b in ((matrix[0], matrix[:, 0]), (matrix, matrix.T)))


def _named(file: Variables, members: dict[str, Any]) -> list[Found]:
    if not members:
        raise InputError(f"{file.path} holds no views; it has {file.listing()}")
    for variable, value in members.items():
        where = file.where(variable)
        if not is_numeric(value) or not value.ndim:
            raise InputError(f"{where} is not a matrix of numbers; choose the views with --views")
        if value.ndim > 2:
            raise InputError(
                f"{where} is a {sized(value.shape)} array, but not a stack of symmetric graphs; "
                "save each view as a matrix of samples by features"
            )
        require_shape(value.shape, where)
    if getattr(file.values.get(next(iter(members)).partition("{")[0]), "ndim", 0) == 3:
        file.notices.append(f"{file.path}: read a stack of graphs, with similarities as the features")
    saved = file.view_names(len(members))
    if saved is None and (struct := next(iter(members)).rpartition(".")[0]):
        saved = file.text("names?", len(members)) if f"{struct}.name" in file.values else None
    if saved is None or len(set(saved)) < len(saved) or not all(saved):
        saved = tuple(members)
    return [
        Found(variable, name, file.where(variable), value, slot, len(members), file.tables.get(variable))
        for slot, (name, (variable, value)) in enumerate(zip(saved, members.items(), strict=True))
    ]


Convention = Literal["always rows", "usually rows"] | None
"""Where a kind of file has its samples. None means that it has them on either side."""


def orient(
    views: Sequence[Found], known: Sequence[int], widths: Sequence[int] | None, convention: Convention
) -> list[bool]:
    """Per view, whether its samples are in columns.

    ``known`` holds sample counts that labels, IDs or a mask suggest, best first.
    """
    shapes = [view.values.shape for view in views]
    shared = set.intersection(*(set(shape) for shape in shapes))
    if settled := [view.values.shape[view.in_columns] for view in views if view.in_columns is not None]:
        return _sides(views, settled[0], convention)
    if widths:
        fitting = {n for n in shared if all(sum(shape) - n in widths for shape in shapes)}
        if len(fitting) == 1 and (convention != "always rows" or shapes[0][0] in fitting):
            return _sides(views, fitting.pop(), convention)
    for n in known:
        if n in shared:
            return _sides(views, n, convention)
    if convention == "always rows" or (convention and len({rows for rows, _ in shapes}) == 1):
        return [False] * len(views)
    sizes = listed(f"{view.where} is {sized(view.values.shape)}" for view in views)
    if len(shared) == 2:
        marked = {view.values.shape[side] for view in views if (side := _side_of_nans(view)) is not None}
        if len(marked) != 1:
            raise _either_side(f"nothing shows which side holds the samples ({sizes})")
        return _sides(views, marked.pop(), convention)
    if shared:
        sides = _sides(views, n := shared.pop(), convention)
        if not any(sides) or (n >= FEWEST_INFERRED and not convention):
            return sides
    raise InputError(
        f"the views disagree on the number of samples: {sizes}; mark missing samples with NaN or --mask, "
        "or see --views and --samples-in"
    )


def _sides(views: Sequence[Found], n: int, convention: Convention) -> list[bool]:
    plain = {view.values.shape[0] != n for view in views if len(set(view.values.shape)) == 2}
    sides = []
    for view in views:
        rows, columns = view.values.shape
        if view.in_columns is not None:
            sides.append(view.in_columns)
        elif rows != columns or n == 1:
            sides.append(rows != n and columns == n)
        elif len(plain) == 1:
            sides.append(next(iter(plain)))
        elif (side := _side_of_nans(view)) is not None:
            sides.append(bool(side))
        elif convention or is_symmetric(view.values):
            sides.append(False)
        else:
            raise _either_side(f"{view.where} is square ({n} x {n})")
    return sides


def _side_of_nans(view: Found) -> int | None:
    """0 if only whole rows are NaN, 1 if only whole columns are."""
    if is_sparse(view.values) or view.values.dtype.kind != "f":
        return None
    gaps = np.isnan(view.values)
    rows = bool(gaps.all(1).any())
    columns = bool(gaps.all(0).any())
    return None if rows == columns else int(columns)


def _either_side(doubt: str) -> Ambiguous:
    return Ambiguous(doubt, {"--samples-in": "rows"}, {"the samples are its columns": {"--samples-in": "columns"}})


def compact_sides(
    views: Sequence[Found], marks: Marks, n: int | None, given: list[bool] | None, options: ReadOptions
) -> list[bool] | None:
    """The orientation, if each view holds only as many samples as the marks call present."""
    shapes = [view.values.shape for view in views]
    total = len(marks.vectors[0]) if marks.flags else n
    if not marks.flags and all(np.array_equal(np.sort(vector), np.sort(marks.vectors[0])) for vector in marks.vectors):
        total = total or len(marks.vectors[0])
    if all(total in shape for shape in shapes):
        same_side = any(all(shape[side] == total for shape in shapes) for side in (0, 1))
        if same_side or total in present_counts(marks, n, False):
            return None
    meanings = [options.index_lists == "missing"] if options.index_lists else [False, True]
    fits = {
        (missing, tuple(sides))
        for missing in meanings
        for sides in ([given] if given else [[False] * len(views), [True] * len(views)])
        if present_counts(marks, n, missing) == [shape[side] for shape, side in zip(shapes, sides, strict=True)]
    }
    if len(fits) > 1:
        missing, sides = min(fits)
        flags = {"--index-lists": "missing" if missing else "present", "--samples-in": samples_in(sides)}
        raise Ambiguous(f"the views fit {marks.where} in several ways", flags)
    if fits:
        return list(fits.pop()[1])
    # Some views one way up and some the other.
    pairs = list(zip(shapes, present_counts(marks, n, meanings[0]), strict=True))
    mixed = not given and all(shape.count(count) == 1 for shape, count in pairs)
    return [shape[1] == count for shape, count in pairs] if mixed else None


def row_numbers(
    views: Sequence[Found], others: list[Marks], n: int | None, given: list[bool] | None, options: ReadOptions
) -> Marks | None:
    """The one variable of any name that accounts for views of different lengths."""
    if set.intersection(*(set(view.values.shape) for view in views)):
        return None
    fitting = [marks for marks in others if compact_sides(views, marks, n, given, options)]
    if len(fitting) != 1:
        return None
    # Numbers that leave samples out, where no labels tell how many there are, are IDs rather than positions.
    numbers = np.unique(np.concatenate(fitting[0].vectors))
    return fitting[0] if fitting[0].flags or numbers.max(initial=0) <= (n or len(numbers)) else None


def from_triplets(views: list[Found], samples: int | None, notices: list[str]) -> list[Found]:
    """Turn lists of (row, column, value) into sparse matrices; leave any other views as they are."""
    lists = [_triplets(view.values) for view in views]
    sides = [set(view.values.shape) for view in views]
    sized = all(triplets and triplets[1] for triplets in lists)
    # Views of three whole numbers a sample are all as long as one another, and as the labels.
    alike = (
        all(samples in side for side in sides) if samples else len(views) > 1 and sides.count(sides[0]) == len(sides)
    )
    others_fit = all(triplets or samples in side for triplets, side in zip(lists, sides, strict=True))
    if (alike and not sized) or not any(lists) or not others_fit:
        return views
    read = [
        replace(view, values=_matrix(*triplets, samples, view.where, len(views) == 1)) if triplets else view
        for view, triplets in zip(views, lists, strict=True)
    ]
    variables = [view.variable for view, triplets in zip(views, lists, strict=True) if triplets]
    notices.append(f"read {listed(variables)} as (row, column, value) triplets")
    return read


def _matrix(cells: Array, size: list[int] | None, samples: int | None, where: str, alone: bool) -> Matrix:
    places = cells[:, :2].astype(np.int64)
    places -= 1 if places.min() else 0
    shape = (places.max(0) + 1).tolist()
    if size is None and samples not in shape:
        doubt = f"{where} looks like (row, column, value) triplets, but no labels confirm their size; "
        doubt += "save it as a sparse matrix (spconvert)"
        raise Ambiguous(f"{doubt}, unless it has 3 features", {"--samples-in": "rows"}) if alone else InputError(doubt)
    shape = np.maximum(shape, size or 0).tolist()
    require_shape(shape, where)
    return sparse.csr_array((for_scipy(cells[:, 2]), tuple(places.T)), shape=shape)


def _triplets(values: Any) -> tuple[Array, list[int] | None] | None:
    """The entries, and the size that a further row declares; None for any other matrix."""
    if is_sparse(values) or values.ndim != 2 or 3 not in values.shape or values.dtype.kind not in "iuf":
        return None
    cells = values if values.shape[1] == 3 else values.T
    if len(cells) < 10:
        return None
    for places in (cells[:100, :2], cells[:, :2]):
        if not ((places >= 0) & (places < 2**53) & (places == np.round(places))).all():
            return None
    cells, size = _without_size_row(cells)
    places = cells[:, :2]
    repeats = all(len(np.unique(side)) < len(cells) for side in places.T)
    in_order = any((side[1:] >= side[:-1]).all() for side in places.T)
    dense_rows = any(len(np.unique(side)) * 3 <= len(cells) for side in places.T)
    distinct = len(np.unique(places, axis=0)) == len(cells)
    return (cells, size) if repeats and (in_order or dense_rows) and distinct else None


def _without_size_row(cells: Array) -> tuple[Array, list[int] | None]:
    """Matrix Market's row is (rows, columns, entries), and that of MATLAB's ``spconvert`` (rows, columns, 0)."""
    for at, rest in ((0, cells[1:]), (-1, cells[:-1])):
        if (cells[at, :2] >= rest[:, :2].max(0)).all() and cells[at, 2] in (0, len(rest), len(cells)):
            return rest, cells[at, :2].astype(np.int64).tolist()
    return cells, None
