"""The names along a table's top and down its side."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.cells import counts_rows, mostly_words
from bacdl_cli.core.io.common.ids import cut_leniently, loose
from bacdl_cli.core.io.tables.grid import TableFile
from bacdl_cli.core.io.tables.header import PROBE, has_header, is_unnamed
from bacdl_cli.core.io.tables.selection import selected
from bacdl_cli.core.utils.errors import InputError


@dataclass(frozen=True, eq=False)
class Edge:
    """Names that may be the samples'."""

    names: Sequence[str]
    pattern: str | None = None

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

    def meets(self, others: Iterable["Edge"]) -> bool:
        """Whether it shares a fair part of its names with one of the others."""
        return any(4 * len(self.keys & other.keys) > min(len(self), len(other)) for other in others if len(other))

    def touches(self, others: Iterable["Edge"]) -> bool:
        """Whether it shares any name with the others."""
        return any(self.keys & other.keys for other in others)


@dataclass(frozen=True, eq=False)
class Edges:
    """Of one table."""

    where: str
    corner: str
    top: Edge
    side: Edge
    shape: tuple[int, int]
    """Of the values."""

    def samples(self, in_columns: bool) -> Edge:
        """The edge that has the samples."""
        return self.top if in_columns else self.side


def edges_of(source: TableFile) -> Edges:
    """The top is without the columns that describe features, and those that ``--columns`` leaves out."""
    grid, options, top = source.grid, source.options, source.top
    try:
        headed = has_header(grid, options.header)
    except InputError:
        headed = True
    first, corner = grid.filled().cells.column(0)[int(headed) :], top[0]
    named = headed and (is_unnamed(corner) or names.is_id(corner) or names.is_feature_axis(corner))
    keyed = mostly_words(first[:PROBE]) or (named and all(map(str.isdigit, first)) and len(set(first)) == len(first))
    keyed = keyed or (named and any(map(names.is_label, first[:1])))
    chosen = sorted(selected(top, options.columns)) or range(len(top))
    along = [top[at] for at in chosen if at >= keyed]
    described = {name for name in along[:PROBE] if names.describes_features(name)}
    return Edges(
        grid.where,
        corner if headed and keyed else "",
        Edge([name for name in along if name not in described] if headed else (), options.id_pattern),
        Edge(first if keyed else (), options.id_pattern),
        (len(first), len(along)),
    )
