"""Which of a file's variables are the views."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bacdl_cli.core.io.arrays.variables import Variables, is_measurement
from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.builder import RawView
from bacdl_cli.core.io.common.options import by_name
from bacdl_cli.core.io.common.shapes import is_binary, is_numeric, is_vector
from bacdl_cli.core.numeric.arrays import is_sparse
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.limits import require_shape
from bacdl_cli.core.utils.wording import listed, sized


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
            f"{file.path} has sets of samples for training and testing ({listed(members)}), which are no views of the "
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
        stem, struct = stems.get(name, name), name.rpartition(".")[0]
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
                name, value = f"{name}{{1}}", value[0]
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
                f"{where} is a {sized(value.shape)} array, but no stack of symmetric graphs; "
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
