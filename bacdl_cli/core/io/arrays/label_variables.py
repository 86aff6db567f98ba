"""The true classes among a file's variables."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from bacdl_cli.core.io.arrays import matlab_tables
from bacdl_cli.core.io.arrays.variables import Variables, is_text
from bacdl_cli.core.io.common import classes, names
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.io.common.options import ReadOptions
from bacdl_cli.core.io.common.shapes import is_vector
from bacdl_cli.core.numeric.arrays import Array, is_sparse
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.wording import listed


def label_variable(file: Variables, used: set[str]) -> str | None:
    """The variable that has a label's name. Several must describe the same classes."""
    found = [
        name
        for name, value in file.with_families().items()
        if names.is_label(name) and value is not None and not used & file.members(name).keys()
        if isinstance(value, list) or max(value.shape, default=0)
        if not is_measured(file, name)
    ]
    if len(found) < 2:
        return found[0] if found else None
    readable = {}
    for name in found:
        try:
            readable[name] = variable_labels(file, name).codes
        except InputError:
            continue
    # A shorter one, such as "classes", only lists the classes.
    longest = max(map(len, readable.values()), default=0)
    full = {name: codes for name, codes in readable.items() if len(codes) == longest}
    if len({_partition(codes) for codes in full.values()}) > 1:
        raise Ambiguous(
            f"{file.path} has several labellings ({listed(full)})", {"--labels": file.where(next(iter(full)))}
        )
    return next(iter(full or found))


def is_measured(file: Variables, name: str) -> bool:
    """Whether a variable is a vector of numbers that do not look like classes, whatever its name."""
    value = file.values.get(name)
    if file.is_ours or not (isinstance(value, np.ndarray) and is_vector(value) and value.size):
        return False
    return not classes.plausible(value.reshape(-1))


def _partition(codes: Array) -> bytes:
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return first[inverse].tobytes()


def variable_labels(file: Variables, name: str, options: ReadOptions | None = None) -> Labels:
    """The labels in a variable, under the class names that the file gives, or in a table's column."""
    if name in file.tables:
        return matlab_tables.labels(file, name, None, options)
    if place := file.column(name):
        return matlab_tables.labels(file, *place, options)
    value = file.get(name)
    if (
        isinstance(value, list)
        and len(value) > 1
        and all(isinstance(item, np.ndarray) and item.size == 1 for item in value)
    ):
        # A cell holds a number per sample, or else one sample's class once per view.
        numbers = np.concatenate([item.reshape(1) for item in value])
        value = numbers if len(np.unique(numbers)) > 1 else numbers[:1]
    if value is None or (isinstance(value, list) and not all(hasattr(item, "shape") for item in value)):
        raise Ambiguous(f"{file.where(name)} holds no labels, and --labels can name others", {"--labels": "none"})
    labels = classes.from_variable(value, file.where(name))
    saved = file.text(r"(class|label|target)(meanings?|names?)", len(labels.names))
    if saved and len(set(saved)) == len(saved) and all(class_name.isdigit() for class_name in labels.names):
        labels = replace(labels, names=tuple(saved[at] for at in np.argsort(np.argsort([*map(int, labels.names)]))))
    return labels


def labels_per_view(file: Variables, name: str | None, slots: list[int], count: int) -> list[Labels]:
    """The label vectors of a cell in which they differ, as they do when each is for the present rows only."""
    value = file.get(name) if name else None
    if not isinstance(value, list) or len(value) != count or not all(map(is_vector, value)):
        return []
    if any(map(is_sparse, value)) or all(np.array_equal(item, value[0]) for item in value):
        return []
    return [classes.from_variable(value[slot], file.where(str(name))) for slot in slots]


def unnamed_labels(file: Variables, used: set[str], samples: int) -> Labels | None:
    """Labels under an unusual name: the one vector that sorts the samples into a few classes."""
    found = []
    for name, value in file.values.items():
        usable = (is_vector(value) and value.dtype != bool) or is_text(value)
        if (
            usable
            and max(value.shape, default=0) == samples
            and name not in {*used, *file.tables}
            and not names.is_no_label(name)
        ):
            with suppress(InputError):
                found.append(variable_labels(file, name))
    found = [labels for labels in found if 1 < len(labels.names) <= samples / 3]
    if len(found) != 1:
        return None
    return replace(found[0], notices=(f"took {found[0].where} as the true classes; if not, pass --labels none",))
