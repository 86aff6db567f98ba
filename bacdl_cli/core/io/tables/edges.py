"""The names along a table's top and down its side, and what they say about its orientation."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.cells import counts_rows, mostly_words
from bacdl_cli.core.io.common.ids import cut_leniently, loose
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.io.tables.header import PROBE, has_header, is_unnamed
from bacdl_cli.core.io.tables.selection import ignored, selected
from bacdl_cli.core.utils.errors import InputError

PROBED_NAMES = 300


@dataclass(frozen=True, eq=False)
class Edge:
    """Names that may be the samples'."""

    names: Sequence[str]
    pattern: str | None = None
    """The value of ``--id-pattern``."""

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def keys(self) -> frozenset[str]:
        """The names as a join would compare them. A pattern that merges many of them is not meant for them."""
        short = set(cut_leniently(self.names, self.pattern))
        return frozenset(map(loose, short if 2 * len(short) >= len(self) else self.names))

    @cached_property
    def is_made_up(self) -> bool:
        """Whether the names only count. Bare numbers with gaps, or from 1001, are someone's IDs."""
        if not any(map(str.isalpha, "".join(self.names))):
            return counts_rows(sorted(set(self.names), key=lambda name: (len(name), name)))
        return all(map(names.is_counted_feature, self.names))

    @property
    def is_numbers(self) -> bool:
        """Whether the names are all digits."""
        return all(map(str.isdigit, self.names))

    @property
    def is_one_series(self) -> bool:
        """Whether the names differ only in their digits, as ``P01`` and ``P02`` do."""
        return len(stems(self.names)) == 1

    @property
    def fits_pattern(self) -> bool:
        """Whether ``--id-pattern`` matches most of the names."""
        probe = self.names[:PROBE]
        matches = [name for name in probe if self.pattern and re.search(self.pattern, name)]
        return 2 * len(matches) > len(probe)

    def meets(self, others: Iterable["Edge"]) -> bool:
        """Whether it shares a fair part of its names with one of the others."""
        return any(4 * len(self.keys & other.keys) > min(len(self), len(other)) for other in others if len(other))

    def touches(self, others: Iterable["Edge"]) -> bool:
        """Whether it shares any name with the others."""
        return any(self.keys & other.keys for other in others)


@dataclass(frozen=True, eq=False)
class Edges:
    """Both edges of a table as it lies in its file. An edge without names is empty."""

    grid: Grid
    corner: str
    top: Edge
    side: Edge
    columns: Sequence[int]
    """The places of the columns that may hold values. Where there is a header, ``top`` has their names."""
    height: int
    """The number of rows below the header."""

    @classmethod
    def of(cls, grid: Grid) -> "Edges":
        """The top is without the columns that describe features, and without those that flags leave out."""
        options, first_row = grid.options, grid.top
        try:
            is_headed = has_header(grid, options.header)
        except InputError:
            is_headed = True
        # R and pandas write row numbers before a table's own IDs.
        is_second = is_headed and len(first_row) > 2 and is_unnamed(first_row[0]) and names.is_id(first_row[1])
        naming = 1 if is_second else 0
        first_column = grid.filled().cells.column(naming)[1 if is_headed else 0 :]
        corner = first_row[naming]
        has_corner = is_headed and (is_unnamed(corner) or names.is_id(corner) or names.is_feature_axis(corner))
        has_side = mostly_words(first_column[:PROBE])
        if has_corner and not has_side:
            are_numbered = all(map(str.isdigit, first_column)) and len(set(first_column)) == len(first_column)
            has_side = are_numbered or any(map(names.is_label, first_column[:1]))

        chosen = selected(first_row, options.columns) or set(range(len(first_row)))
        columns = sorted(chosen - ignored(first_row, options.ignore_columns) - ({0, naming} if has_side else set()))
        descriptors = {at for at in columns[:PROBE] if is_headed and names.describes_features(first_row[at])}
        columns = [at for at in columns if at not in descriptors]
        top = Edge([first_row[at] for at in columns] if is_headed else (), options.id_pattern)
        side = Edge(first_column if has_side else (), options.id_pattern)
        return cls(grid, corner if is_headed and has_side else "", top, side, columns, len(first_column))

    @property
    def is_tall(self) -> bool:
        return self.height > len(self.columns)

    def samples(self, in_columns: bool) -> Edge:
        """The edge that has the samples."""
        return self.top if in_columns else self.side


def follow_pattern(line_names: Sequence[str], places: Iterable[int]) -> list[bool]:
    """For each place, whether its name has digits, and a pattern of letters and digits that three or more have."""
    frequencies = Counter(map(_pattern, line_names[:: len(line_names) // PROBED_NAMES + 1]))
    patterns = [_pattern(line_names[at]) for at in places]
    return ["0" in pattern and frequencies[pattern] > 2 for pattern in patterns]


def are_a_series(line_names: Sequence[str]) -> bool:
    """Whether nearly all names follow a pattern, or most do and have few stems. Most gene symbols have digits too."""
    line_names = line_names[:: len(line_names) // PROBED_NAMES + 1]
    follows = follow_pattern(line_names, range(len(line_names)))
    patterned = [name for name, does in zip(line_names, follows, strict=True) if does]
    are_numbered = 3 * len(stems(patterned)) <= len(patterned)
    return len(patterned) >= max((0.7 if are_numbered else 0.9) * len(line_names), 1)


def stems(line_names: Sequence[str]) -> set[str]:
    """The names without their digits."""
    return {re.sub(r"\d+", "", name) for name in line_names[:PROBED_NAMES]}


def _pattern(name: str) -> str:
    """``A-0`` for ``GSM-12``."""
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d_]+", "A", name))
