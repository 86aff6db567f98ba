"""Masks and index lists among a file's variables."""

import itertools
import re
from collections.abc import Sequence

from bacdl_cli.core.io.arrays.variables import Variables
from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.presence import (
    Marks,
    folds,
    read_marks,
)
from bacdl_cli.core.io.common.shapes import is_numeric, is_vector
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.wording import listed


def gather_marks(file: Variables, variables: Sequence[str]) -> None:
    """Replace vectors that are named after the views, as ``rna_mask`` and ``protein_mask``, by ``*_mask``."""
    prefixed = len({name.partition("_")[0] for name in variables}) == 1
    stems = [name.split("_", 1)[-1] if prefixed else name for name in variables]
    for pattern in [name.replace(stems[0], "*", 1) for name in file.values if stems[0] in name]:
        members = [pattern.replace("*", stem) for stem in stems]
        complete = len(set(members)) > 1 and set(members) <= file.values.keys()
        if complete and names.may_be_mask(pattern) and members[0] not in itertools.chain(*file.families().values()):
            file.values[pattern] = [file.values.pop(name) for name in members]


def variable_marks(file: Variables, name: str, views: int, fold: int | None) -> Marks:
    """The mask or index lists in a variable."""
    return read_marks(file.get(name), name, file.where(name), views, fold, int(file.is_matlab))


def mask_like(file: Variables, used: set[str], views: int) -> dict[str, int]:
    """The variables that could be masks, each with its number of folds."""
    found = {}
    for name, value in file.with_families().items():
        if used & {name, *file.members(name)} or names.is_label(name):
            continue
        try:
            variable_marks(file, name, views, 1)
        except InputError:
            continue
        found[name] = len(folds(value, views))
    return found


def stored_marks(file: Variables, used: set[str], views: int, fold: int | None) -> tuple[Marks | None, list[Marks]]:
    """The mask that an input declares by its name, and other variables that could be one.

    Sets of several masks are experiments on complete data, and apply only when ``--fold`` asks for one.
    """
    found = mask_like(file, used, views)
    if fold is not None:
        sets = [name for name, count in found.items() if count > 1]
        if len(sets) != 1:
            has = f"several sets of masks ({listed(sets)})" if sets else "no set of masks"
            raise InputError(f"--fold needs --mask here: {file.path} has {has}")
        return variable_marks(file, sets[0], views, fold), []
    for name, value in file.with_families().items():
        doubtful = name not in found and names.is_mask(name) and not used & {name, *file.members(name)}
        if doubtful and (isinstance(value, list) or (is_numeric(value) and not is_vector(value))):
            try:
                variable_marks(file, name, views, 1)
            except InputError as error:
                raise Ambiguous(f"{error}; correct it, unless it is to be ignored", {"--mask": "none"}) from error
    single = [variable_marks(file, name, views, None) for name, count in found.items() if count == 1]
    declared = [marks for marks in single if names.is_mask(marks.name)] or [
        marks
        for marks in single
        if re.fullmatch(r"idxs?|inds?|indx|sn", names.leaf(marks.name)) and (views > 1 or marks.flags)
    ]
    if len(declared) > 1:
        doubt = f"{file.path} has several masks ({listed(marks.name for marks in declared)})"
        raise Ambiguous(doubt, {"--mask": declared[0].name})
    return (declared[0], []) if declared else (None, single)
