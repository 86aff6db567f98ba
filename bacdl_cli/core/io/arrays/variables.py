"""A MATLAB, NumPy or Zarr file as named variables, and the IDs, names and annotations among them."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from bacdl_cli.core.io.common import classes, names
from bacdl_cli.core.io.common.assemble import DatasetBuilder
from bacdl_cli.core.io.common.ids import cut, cut_leniently, require_distinct, rows_of
from bacdl_cli.core.io.common.masks import Marks, apply_marks, is_binary, is_numeric, is_vector
from bacdl_cli.core.io.common.options import FORMAT_VERSION, NONE, Reading, ReadOptions, format_of, split_source
from bacdl_cli.core.numeric.arrays import Array, is_sparse
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import listed

_IDS = r"ids?|sample(ids?|names?)|obsnames"


@dataclass
class Variables:
    """Arrays, sparse matrices and lists of them (cells). A struct's fields are named ``struct.field``."""

    path: Path
    values: dict[str, Any]
    notices: list[str] = field(default_factory=list)
    tables: dict[str, Any] = field(default_factory=dict)
    """MATLAB's tables as data frames. In ``values``, their columns of numbers stand for them."""

    @property
    def is_matlab(self) -> bool:
        """Whether MATLAB's customs apply rather than NumPy's."""
        return self.path.suffix.lower() == ".mat"

    @property
    def is_ours(self) -> bool:
        """Whether ``preprocess`` or ``impute`` wrote the file."""
        return "bacdl_format" in self.values

    def where(self, name: str) -> str:
        """A variable as messages name it."""
        return f"{self.path}:{name}"

    def families(self) -> dict[str, list[str]]:
        """Variables that differ only in a number, in its order, under names such as ``X*``."""
        found = defaultdict(list)
        for name in self.values:
            if match := re.fullmatch(r"(.*?)(\d+)([^\d.]*)", name):
                found[f"{match[1]}*{match[3]}"].append((int(match[2]), name))
        return {stem: [name for _, name in sorted(members)] for stem, members in found.items()}

    def with_families(self) -> dict[str, Any]:
        """The variables, and each family as one more that is a list."""
        lists = {stem: [self.values[name] for name in members] for stem, members in self.families().items()}
        return self.values | lists

    def members(self, name: str) -> dict[str, Any]:
        """What a name stands for: a variable, a cell's element ``X{2}``, a family, or a struct's fields."""
        if name in self.values:
            return {name: self.values[name]}
        if match := re.fullmatch(r"(.+)\{(\d+)\}", name):
            cell = self.get(match[1])
            if isinstance(cell, list) and 1 <= int(match[2]) <= len(cell):
                return {name: cell[int(match[2]) - 1]}
        families = self.families()
        inside = families.get(name) or families.get(f"{name}*") or families.get(f"{name}_*")
        inside = inside or [key for key in self.values if key.startswith(f"{name}.")]
        if not inside:
            raise InputError(f"{name} is neither a file nor a variable of {self.path}, which has {self.listing()}")
        return {key: self.values[key] for key in inside}

    def get(self, name: str) -> Any:
        """The value that a name stands for; several become a list."""
        found = list(self.members(name).values())
        return found[0] if len(found) == 1 else found

    def column(self, name: str | None) -> tuple[str, str] | None:
        """The table and the column that ``COLUMN`` or ``TABLE.COLUMN`` stands for, unless a variable has that name."""
        if name in self.values:
            return None
        for table, frame in self.tables.items():
            for column in frame.columns:
                if name in (column, f"{table}.{column}"):
                    return table, column
        return None

    def order_masks(
        self, ids: Sequence[str] | None, pattern: str | None, required: Collection[str], views: Collection[str] = ()
    ) -> None:
        """Put each table of zeros and ones that has IDs into the order of the samples, whose IDs are ``ids``.

        A table that lacks a sample is left as it is, or refused if it belongs to one of the ``required`` variables.
        The ``views`` have been joined already.
        """
        for name, table in self.tables.items():
            variable = name.partition("{")[0]
            marks = self.get(name)
            if not ids or variable in views or marks.size == 0 or not is_binary(marks):
                continue
            is_required = name in required or variable in required
            ordered = _in_order_of(table, ids, pattern, self.where(name), is_mask=is_required)
            numbers = _without_tables(ordered, name, self.tables)
            if element := re.fullmatch(r"(.+)\{(\d+)\}", name):
                self.get(element[1])[int(element[2]) - 1] = numbers
            else:
                self.values[name] = numbers

    def listing(self) -> str:
        """The variables' names."""
        return listed(self.values, 12) or "no variables"

    def text(self, pattern: str, count: int | None = None) -> tuple[str, ...] | None:
        """The strings in the first variable whose plain name matches, if there are ``count`` of them."""
        for name, value in self.values.items():
            if re.fullmatch(pattern, names.leaf(name)) and is_text(value) and count in (None, value.size):
                return self.strings(value)
        return None

    def strings(self, value: Any) -> tuple[str, ...]:
        """An array's entries as text, without the spaces that pad the rows of a char matrix."""
        texts = map(str, classes.as_text(value.reshape(-1), str(self.path)).tolist())
        return tuple(texts if self.is_ours else map(str.strip, texts))

    def view_names(self, count: int) -> tuple[str, ...] | None:
        """The names that the file gives so many views."""
        saved = self.text(r"views?(meanings?|names?)|modalitynames?", count)
        return saved if saved and all(saved) and len(set(saved)) == count else None


def _in_order_of(table: Any, ids: Sequence[str], pattern: str | None, where: str, *, is_mask: bool) -> Any:
    """The table in the order of ``ids``, if its column names, its row names or a column of text are those.

    A table that is known to be a mask may have further samples. It is refused if it has IDs but lacks a sample.
    """
    if set(ids) == set(table.columns):
        return table[list(ids)]
    keys = [table[column] for column, dtype in table.dtypes.items() if dtype.kind == "O"]
    if table.index.dtype.kind != "i":
        keys.insert(0, table.index)
    partial_match = None
    for key in keys:
        row_ids = cut_leniently(list(map(str, key)), pattern)
        rows, _ = rows_of(row_ids, ids)
        are_distinct = len(set(row_ids)) == len(row_ids)
        if rows.min() >= 0 and are_distinct and (is_mask or len(row_ids) == len(ids)):
            return table.iloc[rows]
        # With more columns than rows, the rows are named after the views.
        if (are_distinct or rows.max() >= 0) and len(table) > table.shape[1]:
            partial_match = row_ids, ids[int(rows.argmin())]
    if is_mask and partial_match:
        row_ids, absent_id = partial_match
        require_distinct(row_ids, where)
        raise InputError(f"{where} has no row for sample {absent_id!r}")
    return table


def is_text(value: Any) -> bool:
    """Whether this is an array of strings."""
    return isinstance(value, np.ndarray) and value.dtype.kind in "UST"


def is_measurement(value: Any) -> bool:
    """Whether this is a vector with fractions, and so a feature rather than labels or an index."""
    if not (isinstance(value, np.ndarray) and is_vector(value) and value.size > 1 and value.dtype.kind == "f"):
        return False
    return bool((value[np.isfinite(value)] % 1).any())


def read_variables(path: Path) -> Variables:
    """Open a file of the kind ``VARIABLES``."""
    notices: list[str] = []
    return variables_of(path, format_of(path).read(path, notices), notices)


def variables_of(path: Path, stored: dict[str, Any], notices: list[str]) -> Variables:
    """What a reader gave, with structs opened and tables set aside."""
    found = Variables(path, {}, notices)
    _flatten(stored, "", found)
    if found.is_ours:
        version = found.values["bacdl_format"]
        if not (is_numeric(version) and version.size == 1 and version.sum() in range(1, FORMAT_VERSION + 1)):
            raise InputError(f"{path} is in a newer format than this bacdl reads ({FORMAT_VERSION}); upgrade it")
    return found


def _flatten(struct: dict[str, Any], prefix: str, into: Variables) -> None:
    for name, value in struct.items():
        if isinstance(value, dict):
            _flatten(value, f"{prefix}{name}.", into)
        else:
            into.values[prefix + name] = _without_tables(value, prefix + name, into.tables)


def _without_tables(value: Any, name: str, tables: dict[str, Any]) -> Any:
    if isinstance(value, list):
        return [_without_tables(item, f"{name}{{{at}}}", tables) for at, item in enumerate(value, 1)]
    if not hasattr(value, "columns"):
        return value
    tables[name] = value
    return value.select_dtypes(["number", "bool"], exclude="timedelta").to_numpy(np.float64)


class Files:
    """The files of one command, each read once."""

    def __init__(self, inputs: Sequence[Path] = ()) -> None:
        self.main = inputs[0] if len(inputs) == 1 and format_of(inputs[0]).kind is Reading.VARIABLES else None
        self.opened: dict[Path, Variables] = {}
        self.grids: dict[tuple[object, ...], Any] = {}
        """The tables, as ``input_grids`` in ``tables/files.py`` keeps them."""

    def open(self, path: Path) -> Variables:
        """The file's variables."""
        if path.resolve() not in self.opened:
            self.opened[path.resolve()] = read_variables(path)
        return self.opened[path.resolve()]

    def locate(self, source: str) -> tuple[Path | None, str | None]:
        """Like ``split_source``, with a bare variable looked up in the input file."""
        if self.main and source in self.open(self.main).values:
            return self.main, source
        path, variable = split_source(source)
        return path or self.main, variable


def stored_ids(file: Variables, pattern: str | None = None, one_too: bool = False) -> tuple[str, ...] | None:
    """The samples' IDs, where the file has them. A single one is taken for the file's own, unless ``one_too``."""
    ids = file.text(_IDS) or _numeric_ids(file)
    if ids and len(ids) == 1 and not file.is_ours and not one_too:
        return None
    require_distinct(ids or (), str(file.path))
    return cut(ids, pattern, str(file.path)) if ids else None


def _numeric_ids(file: Variables) -> tuple[str, ...] | None:
    """Distinct whole numbers under the name of IDs. Those that start at 0 or 1 may only count the rows."""
    for name, value in file.values.items():
        if not (re.fullmatch(_IDS, names.leaf(name)) and isinstance(value, np.ndarray) and is_vector(value)):
            continue
        numbers = np.sort(value, axis=None)
        are_whole = value.dtype.kind in "iuf" and np.isfinite(numbers).all() and not is_measurement(value)
        if are_whole and len(numbers) and numbers[0] > 1 and np.diff(numbers).all():
            return tuple(str(int(number)) for number in value.flat)
    return None


def require_same_ids(file: Variables, views: int) -> None:
    """Refuse IDs that are given per view and differ, since matching the rows by position would mix up samples."""
    for name, value in file.with_families().items():
        has_name_of_ids = re.fullmatch(rf"(x|v|view)?({_IDS})", names.leaf(name))
        has_entry_per_view = isinstance(value, list) and len(value) == views
        if has_name_of_ids and has_entry_per_view and not all(np.array_equal(item, value[0]) for item in value):
            raise InputError(
                f"{file.where(name)} gives each view other IDs, but only tables are joined on IDs; "
                "save a table per view, or give the views the same rows, with NaN for a missing sample"
            )


def feature_names(file: Variables, slot: int, slots: int, width: int) -> tuple[str, ...] | None:
    """A view's feature names, from ``feature_names_0`` and so on, or from a cell with an entry per view."""
    value = file.values.get(f"feature_names_{slot}")
    cell = file.values.get("feature_names")
    if isinstance(cell, list) and len(cell) == slots:
        value = cell[slot]
    elif cell is not None and is_text(cell):
        # A cell of one name a view reads as plain text, as do the names of a lone view.
        if slots == 1:
            value = cell
        elif cell.size == slots:
            value = cell[slot : slot + 1]
    return file.strings(value) if value is not None and is_text(value) and value.size == width else None


def vector_annotations(file: Variables, used: set[str], samples: int, batches: list[str]) -> dict[str, Array]:
    """The unused variables with a value per sample, but for IDs and what splits or indexes the samples."""
    found = {}
    for name, value in file.values.items():
        usable = is_text(value) or (isinstance(value, np.ndarray) and is_vector(value) and value.dtype.kind != "c")
        if not usable or value.size != samples or name in file.tables:
            continue
        word = names.leaf(name)
        bookkeeping = re.fullmatch(_IDS, word) or re.search(r"names?|meanings?", word) or names.is_no_label(name)
        if name in batches or (name not in used and ("batch" in word or not bookkeeping) and samples > 1):
            found[name] = as_annotation(file, value)
    return found


def saved_annotations(file: Variables) -> dict[str, Array]:
    """The annotations that ``preprocess`` wrote."""
    saved = file.text("annotationnames") if file.is_ours else None
    return {name: as_annotation(file, file.get(f"annotation_{at}")) for at, name in enumerate(saved or ())}


def as_annotation(file: Variables, vector: Array) -> Array:
    """A vector as floats or as text."""
    if is_text(vector):
        return classes.annotation(np.array(file.strings(vector), str))
    return vector.reshape(-1).astype(np.float64)


def restore(builder: DatasetBuilder, file: Variables, marks: Marks, options: ReadOptions) -> None:
    """Apply what bacdl recorded in a file of its own. ``--mask none`` uncovers the estimates of ``impute``."""
    if options.mask != NONE or any(is_sparse(part.values) for part in builder.parts):
        apply_marks(builder, marks, ReadOptions(index_lists="present", index_base=1))
        # As part of each view, this outlasts a further mask from --mask.
        builder.parts = [part.only(builder.observed(r)) for r, part in enumerate(builder.parts)]
    if file.text("zerorows", 1) == ("observed",) and not options.zero_rows:
        builder.parts = [replace(part, zero_rows="observed") if part.has_zero_rows else part for part in builder.parts]
    builder.annotations = saved_annotations(file)
    builder.normalized = (file.text("normalized", 1) or ("none",))[0]
    if builder.normalized not in ("none", "paper"):
        raise InputError(f"{file.where('normalized')} is {builder.normalized!r}, not none or paper")
