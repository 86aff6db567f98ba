"""Keep what names a person out of the annotations that are stored or shown. People share run folders and reports."""

import re
from collections.abc import Mapping

import numpy as np

from bacdl_cli.core.data.dataset import is_known
from bacdl_cli.core.numeric.arrays import Array

PERSONAL = frozenset(
    [
        "id",
        "mrn",
        "ssn",
        "nhs",
        "record",
        "surname",
        "forename",
        "firstname",
        "lastname",
        "fullname",
        "initials",
        "mail",
        "email",
        "phone",
        "telephone",
        "mobile",
        "address",
        "street",
        "zip",
        "zipcode",
        "postcode",
        "birth",
        "birthday",
        "birthdate",
        "dob",
        "patient",
        "subject",
        "participant",
        "person",
        "physician",
        "doctor",
        "surgeon",
    ]
)
"""The words in a column's name under which its values are those of a person, unless it has a word of ``HARMLESS``."""
HARMLESS = frozenset(
    [
        "age",
        "sex",
        "gender",
        "status",
        "group",
        "type",
        "class",
        "weight",
        "height",
        "count",
        "counts",
        "reads",
        "size",
        "depth",
        "total",
    ]
)
THINGS = frozenset(["cell", "cluster", "tissue", "drug", "batch", "site", "study", "disease", "gene", "species"])
"""What a ``name`` or an ``id`` may be of, and be nobody's."""
FEW, MANY, LONG = 3, 10, 12
"""A text that fewer than ``FEW`` samples have is hidden, if it is ``LONG`` or its column has ``MANY`` values."""


def storable(annotations: Mapping[str, Array]) -> dict[str, Array]:
    """The columns that can be tested, ``masked``. The others are constant, or tell the samples apart."""
    return {name: masked(name, column) for name, column in annotations.items() if _is_testable(name, column)}


def masked(name: str, column: Array, rare: bool = True) -> Array:
    """The column with a number in place of each value that may name somebody. The groups stay, and so does a test.

    ``rare`` also hides the texts that only a few samples have.
    """
    known = is_known(column)
    levels, first, codes, sizes = np.unique(column[known], True, True, True)
    if column.dtype.kind == "f":
        hidden = np.full(len(levels), _is_personal(name) and len(levels) > MANY and not (levels % 1).any())
    else:
        few = rare & (sizes < FEW) & np.array([len(levels) > MANY or len(level) > LONG for level in levels], bool)
        hidden = few | np.array(["@" in level for level in levels], bool) | _is_personal(name)
    if not hidden.any():
        return column
    # In order of appearance: the alphabet would tell something.
    numbers = np.argsort(np.argsort(np.where(hidden, first, len(column)))) + 1
    shown = [f"#{number}" if hide else level for level, number, hide in zip(levels, numbers, hidden, strict=True)]
    replaced = np.full(len(column), "", object)
    replaced[known] = np.array(shown, object)[codes]
    return replaced


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower()))


def _is_personal(name: str) -> bool:
    words = _words(name)
    return bool(words & (PERSONAL | {"name"})) and not words & (HARMLESS | THINGS)


def _is_testable(name: str, column: Array) -> bool:
    values = column[is_known(column)]
    distinct = len(np.unique(values))
    if distinct < 2 or 2 * distinct <= len(values):
        return distinct > 1
    if column.dtype.kind != "f":
        return False
    # Record numbers, telephone numbers and dates are long whole numbers; so are counts of reads.
    is_number = (distinct == np.ptp(values) + 1 == len(values)) or (values.min() >= 1e5 and not _words(name) & HARMLESS)
    return bool((values % 1).any() or not (is_number or _is_personal(name)))
