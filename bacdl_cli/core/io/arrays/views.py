"""Which of a file's variables are the views, where they have their samples, and how they are stored."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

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
    """A matrix that is a view. Its samples may still be in rows or in columns."""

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
    candidates = _candidates(file, taken)
    usually_named = {key: members for key, members in candidates.items() if _has_usual_name(key)}
    preferred = usually_named or candidates
    with_several_views = {key: members for key, members in preferred.items() if len(_expand(members)) > 1}
    chosen = with_several_views or usually_named
    if len(chosen) > 1:
        raise Ambiguous(f"{file.path} has several sets of views ({listed(chosen)})", {"--views": next(iter(chosen))})
    members = next(iter(chosen.values()), {})

    matrices = {name: value for group in candidates.values() for name, value in group.items() if _is_matrix(value)}
    # A numbered family of no usual name says little, where other matrices lie beside it.
    is_weak_choice = not usually_named and not _has_cell(members) and bool(matrices.keys() - members.keys())
    if not members or is_weak_choice:
        members = _all_but_masks(file, matrices)
    _require_same_samples(file, list(members))
    return _named(file, {name: value for name, value in _expand(members).items() if name not in taken})


def _all_but_masks(file: Variables, matrices: dict[str, Any]) -> dict[str, Any]:
    """Every matrix is a view, but for one of zeros and ones that has a row or a column for each of the others."""
    other_count = len(matrices) - 1
    views = {name: value for name, value in matrices.items() if not (other_count in value.shape and is_binary(value))}
    if not views:
        raise InputError(
            f"{file.path} holds no views, only {file.listing()}; a file of masks or labels goes after "
            "--mask or --labels, and a view with an unusual name after --views"
        )
    if len(views) > 1:
        file.notices.append(f"{file.path}: took {listed(views)} as the views; choose with --views")
    return views


def _require_same_samples(file: Variables, variables: list[str]) -> None:
    training = [name for name in variables if "train" in name.lower()]
    testing = [name for name in variables if "test" in name.lower()]
    if training and testing:
        raise Ambiguous(
            f"{file.path} has sets of samples for training and testing ({listed(variables)}), which are not views of "
            "the same samples",
            {"--views": ",".join(training)},
        )


def pick_views(file: Variables, wanted: list[str], taken: set[str]) -> list[Found]:
    """The views that ``--views`` names, by variable, by view name or by number."""
    try:
        default_views = find_views(replace(file, notices=[]), taken)
    except InputError:
        default_views = []
    known = {key: view for view in default_views for key in (view.name, view.variable)}
    members: dict[str, Any] = {}
    for name in wanted:
        name = by_name(name, [view.name for view in default_views])
        if name in known:
            members[known[name].variable] = known[name].values
        else:
            inside = {key: value for key, value in file.members(name).items() if key == name or key not in taken}
            members |= _expand(inside)
    if members and members.keys() <= known.keys():
        return [known[variable] for variable in members]
    return _named(file, members)


def _is_matrix(value: Any) -> bool:
    return is_numeric(value) and not is_vector(value)


def _has_cell(members: dict[str, Any]) -> bool:
    return any(isinstance(value, list) for value in members.values())


def _has_usual_name(key: str) -> bool:
    return names.is_view(key) or names.is_view(key.partition("*")[0])


def _candidates(file: Variables, taken: set[str]) -> dict[str, dict[str, Any]]:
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
            key = struct if struct and not _has_usual_name(stem) else stem
            groups[key][name] = value
    for key, group in groups.items():
        if "*" in key:
            groups[key] = {name: group[name] for name in sorted(group, key=order.__getitem__)}
    return dict(groups)


def _is_one_feature(stem: str, value: Any) -> bool:
    """Whether a vector is a view: by its own name, or as measurements in a struct of views."""
    if value is None or not value.ndim or not all(value.shape):
        return False
    if stem != "arr_*" and _has_usual_name(stem):
        return True
    return is_measurement(value) and (stem == "arr_*" or names.is_view(stem.rpartition(".")[0]))


def _holds_views(cell: list[Any]) -> bool:
    """Whether a cell holds matrices, other than masks of one shape."""
    if not all(map(is_numeric, cell)) or not any(map(_is_matrix, cell)):
        return False
    have_one_shape = len({item.shape for item in cell}) == 1
    return not (have_one_shape and all(map(is_binary, cell)))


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
    """Whether it makes no difference whether a matrix is transposed."""
    if matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
        return False
    if is_sparse(matrix):
        return not (matrix != matrix.T).nnz
    # The first row settles most matrices at little cost.
    if not np.allclose(matrix[0], matrix[:, 0], atol=0, equal_nan=True):
        return False
    return np.allclose(matrix, matrix.T, atol=0, equal_nan=True)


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
    first_variable = next(iter(members)).partition("{")[0]
    if getattr(file.values.get(first_variable), "ndim", 0) == 3:
        file.notices.append(f"{file.path}: read a stack of graphs, with similarities as the features")
    view_names = _view_names(file, list(members))
    return [
        Found(variable, view_names[slot], file.where(variable), value, slot, len(members), file.tables.get(variable))
        for slot, (variable, value) in enumerate(members.items())
    ]


def _view_names(file: Variables, variables: list[str]) -> Sequence[str]:
    """The names that the file gives its views, or else those of their variables."""
    saved = file.view_names(len(variables))
    struct = variables[0].rpartition(".")[0]
    if saved is None and struct and f"{struct}.name" in file.values:
        saved = file.text("names?", len(variables))
    if saved and all(saved) and len(set(saved)) == len(saved):
        return saved
    return variables


Convention = Literal["always rows", "usually rows"] | None
"""Where a kind of file has its samples. None means that it has them on either side."""


def orient(
    views: Sequence[Found], known: Sequence[int], widths: Sequence[int] | None, convention: Convention
) -> list[bool]:
    """Per view, whether its samples are in columns.

    ``known`` holds sample counts that labels, IDs or a mask suggest, best first.
    """
    shapes = [view.values.shape for view in views]
    shared_lengths = set.intersection(*(set(shape) for shape in shapes))
    for view in views:
        if view.in_columns is not None:
            return _sides(views, view.values.shape[view.in_columns], convention)
    if widths:
        # If one side holds the samples, the other side must be as long as a fitted view is wide.
        fitting = {length for length in shared_lengths if all(sum(shape) - length in widths for shape in shapes)}
        if len(fitting) == 1 and (convention != "always rows" or shapes[0][0] in fitting):
            return _sides(views, fitting.pop(), convention)
    for samples in known:
        if samples in shared_lengths:
            return _sides(views, samples, convention)
    have_equal_rows = len({rows for rows, _ in shapes}) == 1
    if convention == "always rows" or (convention and have_equal_rows):
        return [False] * len(views)

    sizes = listed(f"{view.where} is {sized(view.values.shape)}" for view in views)
    if len(shared_lengths) == 2:
        with_nans = {view.values.shape[side] for view in views if (side := _side_of_nans(view)) is not None}
        if len(with_nans) != 1:
            raise _either_side(f"nothing shows which side holds the samples ({sizes})")
        return _sides(views, with_nans.pop(), convention)
    if shared_lengths:
        samples = shared_lengths.pop()
        sides = _sides(views, samples, convention)
        if not any(sides) or (samples >= FEWEST_INFERRED and not convention):
            return sides
    raise InputError(
        f"the views disagree on the number of samples: {sizes}; mark missing samples with NaN or --mask, "
        "or see --views and --samples-in"
    )


def _sides(views: Sequence[Found], samples: int, convention: Convention) -> list[bool]:
    """For each view, whether its ``samples`` are in columns. A square view follows the others if those agree."""
    shapes = [view.values.shape for view in views]
    sides_of_oblong_views = {rows != samples for rows, columns in shapes if rows != columns}
    sides = []
    for view, (rows, columns) in zip(views, shapes, strict=True):
        if view.in_columns is not None:
            sides.append(view.in_columns)
        elif rows != columns or samples == 1:
            sides.append(rows != samples and columns == samples)
        elif len(sides_of_oblong_views) == 1:
            sides.append(next(iter(sides_of_oblong_views)))
        elif (side := _side_of_nans(view)) is not None:
            sides.append(bool(side))
        elif convention or is_symmetric(view.values):
            sides.append(False)
        else:
            raise _either_side(f"{view.where} is square ({samples} x {samples})")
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
    views: Sequence[Found], marks: Marks, samples: int | None, given: list[bool] | None, options: ReadOptions
) -> list[bool] | None:
    """Whether each view's samples are in columns, if it holds only those that the marks call present.

    The result is None for views that are stored in full. ``given`` has the sides, where they are known already.
    """
    shapes = [view.values.shape for view in views]
    if _are_stored_in_full(shapes, marks, samples):
        return None
    # The marks may list the present samples or the missing ones. True stands for the missing ones.
    meanings = [options.index_lists == "missing"] if options.index_lists else [False, True]
    orientations = [given] if given else [[False] * len(views), [True] * len(views)]
    readings = set()
    for lists_missing, sides in itertools.product(meanings, orientations):
        lengths = [shape[side] for shape, side in zip(shapes, sides, strict=True)]
        if lengths == present_counts(marks, samples, lists_missing):
            readings.add((lists_missing, tuple(sides)))
    if len(readings) > 1:
        lists_missing, first_sides = min(readings)
        flags = {"--index-lists": "missing" if lists_missing else "present", "--samples-in": samples_in(first_sides)}
        raise Ambiguous(f"the views fit {marks.where} in several ways", flags)
    if readings:
        return list(readings.pop()[1])

    # Some views may have their samples in rows, and others in columns.
    pairs = list(zip(shapes, present_counts(marks, samples, meanings[0]), strict=True))
    if given or any(shape.count(present) != 1 for shape, present in pairs):
        return None
    return [shape[1] == present for shape, present in pairs]


def _are_stored_in_full(shapes: Sequence[tuple[int, ...]], marks: Marks, samples: int | None) -> bool:
    first = marks.vectors[0]
    if marks.flags:
        total: int | None = len(first)
    elif all(np.array_equal(np.sort(vector), np.sort(first)) for vector in marks.vectors):
        total = samples or len(first)
    else:
        total = samples
    if not all(total in shape for shape in shapes):
        return False
    on_one_side = any(all(shape[side] == total for shape in shapes) for side in (0, 1))
    return on_one_side or total in present_counts(marks, samples, False)


def row_numbers(
    views: Sequence[Found], others: list[Marks], samples: int | None, given: list[bool] | None, options: ReadOptions
) -> Marks | None:
    """The one variable of any name that accounts for views of different lengths."""
    shared_lengths = set.intersection(*(set(view.values.shape) for view in views))
    if shared_lengths:
        return None
    fitting = [marks for marks in others if compact_sides(views, marks, samples, given, options)]
    if len(fitting) != 1:
        return None
    marks = fitting[0]
    # Numbers that leave samples out, where no labels tell how many there are, are IDs rather than positions.
    numbers = np.unique(np.concatenate(marks.vectors))
    are_positions = numbers.max(initial=0) <= (samples or len(numbers))
    return marks if marks.flags or are_positions else None


class _Triplets(NamedTuple):
    """A sparse matrix that was saved as a list of its entries."""

    entries: Array
    """Each row is a row number, a column number and a value."""
    declared_shape: list[int] | None


def from_triplets(views: list[Found], samples: int | None, notices: list[str]) -> list[Found]:
    """Make sparse matrices of lists of (row, column, value), and leave any other views as they are."""
    lists = [_as_triplets(view.values) for view in views]
    lengths = [set(view.values.shape) for view in views]
    others_fit = all(triplets or samples in sides for triplets, sides in zip(lists, lengths, strict=True))
    if not any(lists) or not others_fit:
        return views
    # Ordinary views with three whole-numbered features are all as long as one another, and as the labels.
    if samples:
        are_equally_long = all(samples in sides for sides in lengths)
    else:
        are_equally_long = len(views) > 1 and all(sides == lengths[0] for sides in lengths)
    all_declare_shape = all(triplets and triplets.declared_shape for triplets in lists)
    if are_equally_long and not all_declare_shape:
        return views

    read = []
    variables = []
    for view, triplets in zip(views, lists, strict=True):
        if triplets:
            view = replace(view, values=_sparse_matrix(triplets, samples, view.where, alone=len(views) == 1))
            variables.append(view.variable)
        read.append(view)
    notices.append(f"read {listed(variables)} as (row, column, value) triplets")
    return read


def _sparse_matrix(triplets: _Triplets, samples: int | None, where: str, alone: bool) -> Matrix:
    places = triplets.entries[:, :2].astype(np.int64)
    counts_from_one = places.min() > 0
    if counts_from_one:
        places -= 1
    shape = (places.max(axis=0) + 1).tolist()
    if triplets.declared_shape:
        shape = np.maximum(shape, triplets.declared_shape).tolist()
    elif samples not in shape:
        doubt = (
            f"{where} looks like (row, column, value) triplets, but no labels confirm their size; "
            "save it as a sparse matrix (spconvert)"
        )
        if alone:
            raise Ambiguous(f"{doubt}, unless it has 3 features", {"--samples-in": "rows"})
        raise InputError(doubt)
    require_shape(shape, where)
    return sparse.csr_array((for_scipy(triplets.entries[:, 2]), tuple(places.T)), shape=shape)


def _as_triplets(values: Any) -> _Triplets | None:
    """Recognise triplets by their places: whole numbers that recur, in pairs that do not."""
    if is_sparse(values) or values.ndim != 2 or 3 not in values.shape or values.dtype.kind not in "iuf":
        return None
    entries = values if values.shape[1] == 3 else values.T
    if len(entries) < 10 or not _are_indices(entries[:100, :2]) or not _are_indices(entries[:, :2]):
        return None
    triplets = _without_shape_row(entries)
    places = triplets.entries[:, :2]
    distinct_counts = [len(np.unique(indices)) for indices in places.T]
    both_recur = max(distinct_counts) < len(places)
    one_recurs_often = 3 * min(distinct_counts) <= len(places)
    one_is_sorted = any((indices[1:] >= indices[:-1]).all() for indices in places.T)
    pairs_are_distinct = len(np.unique(places, axis=0)) == len(places)
    if both_recur and (one_is_sorted or one_recurs_often) and pairs_are_distinct:
        return triplets
    return None


def _are_indices(numbers: Array) -> bool:
    return bool(((numbers >= 0) & (numbers < 2**53) & (numbers == np.round(numbers))).all())


def _without_shape_row(entries: Array) -> _Triplets:
    """Matrix Market adds a row (rows, columns, entries), and MATLAB's ``spconvert`` one of (rows, columns, 0)."""
    for row, rest in ((entries[0], entries[1:]), (entries[-1], entries[:-1])):
        encloses_rest = (row[:2] >= rest[:, :2].max(axis=0)).all()
        if encloses_rest and row[2] in (0, len(rest), len(entries)):
            return _Triplets(rest, row[:2].astype(np.int64).tolist())
    return _Triplets(entries, None)
