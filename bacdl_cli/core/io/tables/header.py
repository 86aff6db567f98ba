"""The names along a table's top and down its side: whether there are any, and what they look like."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bacdl_cli.core.io.common import names
from bacdl_cli.core.io.common.ids import cut_leniently, loose
from bacdl_cli.core.io.common.names import counts_rows, is_number, is_whole, is_word, mostly_words
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.io.tables.selection import ignored, selected
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.messages import listed

PROBE = 50
"""Rows that show what kind of column this is."""
TELLING_COLUMNS = 500

_MOST_HEADER_ROWS = 10
_PROBE = 5000
_FEATURES = re.compile(
    r"ENS[A-Z]*[GTP]\d{6,}.*|[NX][MRP]_\d{4,}.*|(hsa|mmu|rno)[-.](mir|let)[-.].+|cg\d{8}|ILMN_\d+|\w+_at"
    r"|Y[A-P][LR]\d{3}[CW].*|AT\dG\d{5}|FBgn\d+|WBGene\d+|(OTU|ASV)_?\d+"
    r"|HMDB\d{5,}|(sp|tr)\|\w+\|.*|(?-i:rs)\d{4,}|chr\w+[:_-]\d+[_-]\d+|([kd]__|.*[;|] ?[pg]__).+|[ACGT]{60,}",
    re.I,
)
_GENE_FAMILIES = re.compile(
    r"(ZNF|SLC|RPL|RPS|TMEM|FAM|CCDC|LINC|KRT|COL|MAPK|MAP2K|CDK|CDKN|BRCA|ERBB|PIK3|AKT|STAT|FGFR|CASP|CXCL|MMP|SOX)"
    r"\d+[A-Z]?\d*(\|.*)?|(TP53|EGFR|PTEN|KRAS|NRAS|BRAF|MYC|GAPDH|ACTB|ESR1|CTNNB1|CCND1|RB1|BCL2|VEGFA)(\|.*)?",
    re.I,
)
_FEWEST_FAMILIES = 4
_SAMPLES = re.compile(
    r"(TCGA|TARGET|GTEX)[-._]\w+[-._]\w+.*|GSM\d+.*|[SED]R[RSX]\d{5,}.*|SAM[NED]A?\d+|ACH[-.]\d{6}|[ACGT]{14,}-\d+"
    r"|(sample|patient|subject|donor)[-._ ]?\d+|.+\.bam",
    re.I,
)

PROBED_NAMES = 300


def is_unnamed(name: str) -> bool:
    """The header of an index column that pandas or R wrote, perhaps after reading it back once."""
    return name in ("", "...1") or (name.startswith("Unnamed") and bool(re.fullmatch(r"Unnamed: [\d.]+", name)))


def _is_telling_name(name: str, column: list[str]) -> bool:
    """Whether a first cell is a usual name of IDs, features or labels, and is unlike the cells below it."""
    if not is_word(name) or name in column or any(map(str.isdigit, name)):
        return False
    if names.is_id(name):
        return not all(map(names.is_id, column))
    return names.is_feature_axis(name) or names.is_label(name)


def has_header(grid: Grid, given: bool | None) -> bool:
    """Whether the first row holds names."""
    if grid.headed and not grid.cells.transposed:
        return True
    if given is not None:
        return given
    grid = grid.columns(slice(TELLING_COLUMNS))
    depth = min(PROBE, max(10, 5000 // grid.cells.shape[1]))
    first = grid.cells.row(0)
    body = grid.rows(slice(1, depth)).head(depth).text()
    if not len(body):
        return not any(map(is_number, first))
    columns = [column.tolist() for column in body.T]
    numeric = [at for at, column in enumerate(columns) if not mostly_words(column)]
    above_numbers = [first[at] for at in numeric]
    words = [cell for cell in above_numbers if is_word(cell)]
    numbers = [cell for cell in above_numbers if is_number(cell)]
    are_whole = all(map(is_whole, numbers))

    # Words above columns of numbers are names, and so are words such as "id" above anything.
    if not numbers and (words or not numeric):
        return True
    if any(map(_is_telling_name, first, columns)) or (are_whole and len(words) > len(numbers)):
        return True

    # An empty corner above an index, with distinct numbers beside it, is how pandas and R write numbered columns.
    starts_with_text = 0 not in numeric
    starts_with_row_numbers = all(map(str.isdigit, columns[0])) and len(set(columns[0])) == len(body)
    has_index = starts_with_text or (starts_with_row_numbers and are_whole)
    if is_unnamed(first[0]) and has_index and len(set(numbers)) == len(first) - 1:
        return True

    # Numbers that count the columns, or that rise in even steps as wavelengths do, are an axis.
    fractions = [at for at in numeric if 3 * sum(map(is_whole, columns[at])) < sum(map(is_number, columns[at]))]
    all_are_numbers = len(numbers) == len(numeric) > 0
    count_columns = all_are_numbers and counts_rows(numbers) and (len(numbers) > 1 or numbers == ["0"])
    if all_are_numbers and len(numbers) > 4:
        are_evenly_spaced = _is_even(numbers) and not _is_even(body[0, numeric])
        if count_columns or are_evenly_spaced:
            return True
    if count_columns and len(fractions) == len(numeric) > 1:
        return True

    # Distinct whole numbers above fractions may be years, wavelengths or numeric IDs.
    are_distinct_integers = all(map(str.isdigit, numbers)) and len(set(numbers)) == len(numeric)
    are_unlike_body = are_distinct_integers and len(fractions) > 2 and len(body) > 2
    may_count_columns = count_columns and (len(numbers) > 1 or fractions)
    if words or may_count_columns or are_unlike_body:
        raise Ambiguous(
            f"{grid.place(0)} ({listed(first, 4)}) could be names or data",
            {"--header": ""},
            {"it is data": {"--no-header": ""}},
        )
    return False


def words_above_numbers(text: Array) -> list[bool]:
    """For each of a table's first rows, whether it has mostly words, and no number, where the last one has numbers."""
    above_numbers = text[:, [is_number(cell) for cell in text[-1]]]
    return [2 * sum(map(is_word, row)) > max(len(row), 2) and not any(map(is_number, row)) for row in above_numbers]


def extra_header_rows(grid: Grid) -> list[int]:
    """Where several rows of words stand above the numbers, those that are neither the header nor have a name.

    They hold group titles or units. The header is the row that has the most distinct words.
    """
    rows = np.flatnonzero(grid.occupied)[:_MOST_HEADER_ROWS]
    text = grid.cells.pick(rows, slice(TELLING_COLUMNS)).text()
    is_wordy = words_above_numbers(text)
    depth = 1
    for at in range(1, len(rows)):
        if is_wordy[at]:
            depth = at + 1
        elif text[at, 0]:
            break
    # Years or wavelengths name every column, while titles leave gaps.
    has_names = [is_wordy[at] or (at == 0 and all(text[0, 1:])) for at in range(depth)]
    header = max(range(depth), key=lambda at: (has_names[at], len(set(text[at]))))
    is_title = [at < header and not is_wordy[at] for at in range(depth)]
    return [int(rows[at]) for at in range(depth) if at != header and (is_title[at] or not text[at, 0])]


def _is_even(cells: Iterable[str]) -> bool:
    """Whether these are whole numbers in equal steps, as years and wavelengths are."""
    steps = set(np.diff([int(cell) if cell.isdecimal() else np.nan for cell in cells]).tolist())
    return len(steps) == 1 and abs(steps.pop()) > 0


def has_header_above_classes(grid: Grid, column: str | None) -> bool:
    """The same for a table that may be text throughout, of which ``column`` is asked for."""
    first = grid.cells.row(0)
    if grid.headed or (column in first and not str(column).isdecimal()):
        return True
    body = grid.cells.pick(slice(1, None))
    for at, name in enumerate(first if body.shape[0] else ()):
        cells = body.column(at)
        if is_unnamed(name) and len(first) > 1 and name == first[0] and all(cells):
            return True
        if not is_word(name) or name in cells:
            continue
        if names.is_id(name) or names.is_label_column(name) or not mostly_words(cells[:PROBE]):
            return True
        # A name occurs once, among classes that recur.
        counts = Counter(cells).values()
        if 2 * sum(count > 1 for count in counts) > len(counts):
            return True
    return False


def are_features(cells: Sequence[str]) -> bool:
    """Accessions of genes, proteins, metabolites, probes or taxa, or symbols from several large gene families."""
    probe = cells[:: len(cells) // _PROBE + 1]
    families = {(found[1] or found[3]).upper() for found in map(_GENE_FAMILIES.fullmatch, probe) if found}
    return len(families) >= _FEWEST_FAMILIES or _mostly(_FEATURES, probe)


def are_samples(cells: Sequence[str]) -> bool:
    """Barcodes and accessions of the large archives, or ``patient_7``."""
    return _mostly(_SAMPLES, cells[:: len(cells) // _PROBE + 1])


def _mostly(pattern: re.Pattern[str], cells: Sequence[str]) -> bool:
    return 2 * sum(pattern.fullmatch(name) is not None for name in cells) > max(len(cells), 2)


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
