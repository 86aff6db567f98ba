"""Assemble a dataset from the views that a reader has found, and check it."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from bacdl_cli.core.data.checks import Rows, scan
from bacdl_cli.core.data.dataset import Dataset, View, is_known
from bacdl_cli.core.data.kinds import zero_share
from bacdl_cli.core.io.common.classes import Labels, align
from bacdl_cli.core.io.common.ids import numbered, require_no_shared_prefix, unify
from bacdl_cli.core.io.common.names import TRUTH, is_number, is_technical
from bacdl_cli.core.io.common.options import NONE
from bacdl_cli.core.numeric.arrays import Array, Matrix, is_sparse
from bacdl_cli.core.utils.errors import Ambiguous, Finding, InputError
from bacdl_cli.core.utils.limits import MAX_VIEWS, require_memory
from bacdl_cli.core.utils.messages import Notice, counted, listed, sample_name
from bacdl_cli.core.utils.parallel import cached_property

NOT_IN_LONG = "not in --long"
"""Why the further columns of a long table give no feature."""

ROWS, FEATURES = 1000, 100
"""Codes are looked for among so many of each."""
_ENDS = sorted(itertools.product(range(4), repeat=2), key=sum, reverse=True)[:-1]
"""The numbers of codes that a feature may have below its values and above them, the most first."""


@dataclass(frozen=True, eq=False)
class RawView:
    """A view as it was found, with samples in rows."""

    name: str
    where: str
    values: Matrix
    features: tuple[str, ...] | None = None
    ids: tuple[str, ...] | None = None
    stored: Array | None = None
    """Which samples the file has a row for, where that is not all."""
    samples_in: str = "rows"
    annotations: dict[str, Array] = field(default_factory=dict)
    """Columns that are no features, with a value per row: floats with NaN, or text with "", where unknown."""
    zero_rows: str | None = None
    """``--zero-rows``, where it was given for this view's file."""
    left_out: dict[str, list[str]] | None = None
    """For a view from a table, the columns that give no feature, by the reason."""

    @cached_property
    def rows(self) -> Rows:
        """The scan of the values."""
        return scan(self.values)

    @property
    def absent(self) -> Array:
        """The samples that have no values here, whatever a mask may say."""
        return self.rows.blank if self.stored is None else self.rows.blank | ~self.stored

    @property
    def has_zero_rows(self) -> bool:
        """Whether a sample that is not absent is zero in every feature."""
        return bool((self.rows.zero & ~self.absent).any())

    def only(self, stored: Array) -> "RawView":
        """The view with just these samples stored. It keeps its scan."""
        part = replace(self, stored=stored)
        vars(part)["rows"] = self.rows
        return part

    def _annotations_differ_within(self, ids: Sequence[str]) -> bool:
        """Whether a column of text, such as the tissue, differs between the rows of one ID."""
        id_count = len(set(ids))
        for name, column in self.annotations.items():
            is_description = column.dtype.kind != "f" and not is_technical(name)
            if is_description and len(set(zip(ids, column.tolist(), strict=True))) > id_count:
                return True
        return False

    def merged(self, how: str | None, is_alone: bool) -> "RawView":
        """With one row for each ID: the ``mean``, ``sum`` or ``first`` of its rows. Annotations are the first's."""
        ids = self.ids or ()
        if len(set(ids)) == len(ids):
            return self
        if how is None:
            name, count = Counter(ids).most_common(1)[0]
            doubt = f"{self.where}: the ID {name!r} occurs {count} times"
            merge = {"--repeats": "mean"}
            keep_apart = {"--id-column": "none"}
            # The rows are likely no replicates if few IDs recur, or if they are described differently.
            # Only a lone view can do without its IDs, though.
            if is_alone and (len(set(ids)) > 0.8 * len(ids) or self._annotations_differ_within(ids)):
                raise Ambiguous(doubt, keep_apart, {"its rows are replicates": merge})
            raise Ambiguous(doubt, merge, {"its rows are different samples": keep_apart})
        distinct, groups = numbered(ids)
        first = np.unique(groups, return_index=True)[1]
        x = self.values
        members = sparse.csr_array((np.ones(len(ids)), (groups, np.arange(len(ids)))))
        if how == "first":
            x = x[first]
        elif is_sparse(x):
            weights = 1 / members.sum(axis=1) if how == "mean" else np.ones(len(distinct))
            x = sparse.diags_array(weights) @ members @ x
        else:
            counts = members @ (~np.isnan(x)).astype(np.float64)
            sums = members @ np.where(np.isnan(x), 0, x)
            divisors = counts if how == "mean" else 1
            x = sums / np.where(counts > 0, divisors, np.nan)
        annotations = {name: column[first] for name, column in self.annotations.items()}
        return replace(self, values=sparse.csr_array(x) if is_sparse(x) else x, ids=distinct, annotations=annotations)

    def spread(self, rows: Array, samples: int) -> "RawView":
        """The view with a row for every sample, given which sample each of its rows is."""
        stored = np.zeros(samples, bool)
        stored[rows] = True if self.stored is None else self.stored
        if len(rows) == samples and (rows == np.arange(samples)).all():
            return self
        shape = samples, self.values.shape[1]
        if is_sparse(self.values):
            cells = self.values.tocoo()
            values = sparse.csr_array((cells.data, (rows[cells.row], cells.col)), shape=shape)
        else:
            require_memory(float(samples) * shape[1] * self.values.itemsize, self.where)
            values = np.zeros(shape, self.values.dtype)
            values[rows] = self.values
        annotations = {name: _spread_column(column, rows, samples) for name, column in self.annotations.items()}
        return replace(self, values=values, stored=stored, ids=None, annotations=annotations)


@dataclass
class DatasetBuilder:
    """A dataset in the making."""

    name: str
    where: str
    parts: list[RawView] = field(default_factory=list)
    ids: tuple[str, ...] | None = None
    ordered: bool = True
    """Whether the samples have one evident order, by which a file without IDs can be matched."""
    labels: Labels | None = None
    mask: Array | None = None
    normalized: str = "none"
    annotations: dict[str, Array] = field(default_factory=dict)
    """Columns in the samples' order that belong to no view."""
    notices: list[str] = field(default_factory=list)
    roles: dict[str, str] = field(default_factory=dict)
    offset: int = 0
    """Where these are only some of a file's rows: how many come before."""

    def sample(self, row: int) -> str:
        """A sample as messages name it."""
        return sample_name(row, self.ids) if self.ids else sample_name(self.offset + row, None)

    def join(self, order: Sequence[str] = (), patterned: bool = False, repeats: str | None = None) -> None:
        """Give every part a row for each ID in ``order`` or in any part, by first appearance.

        ``order`` spells the IDs as the parts do. ``patterned`` says that ``--id-pattern`` has cut the IDs, so that no
        other pattern is asked for.
        """
        self.parts = [part.merged(repeats, len(self.parts) == 1) for part in self.parts]
        lists, notices = unify([part.ids or () for part in self.parts])
        self.notices += notices
        if not patterned:
            require_no_shared_prefix(lists, [part.where for part in self.parts])
        self.ids = tuple(dict.fromkeys(itertools.chain(order, *lists)))
        place = {name: row for row, name in enumerate(self.ids)}
        rows = [np.array([place[name] for name in part_ids], np.int64) for part_ids in lists]
        in_step = len(rows[0]) == len(place) and all((np.diff(part_rows) > 0).all() for part_rows in rows)
        self.ordered = in_step or bool(order)
        self.parts = [part.spread(part_rows, len(place)) for part, part_rows in zip(self.parts, rows, strict=True)]
        if any(len(part_rows) < len(place) for part_rows in rows):
            self._note_lookalikes(place)

    def _note_lookalikes(self, row_of: dict[str, int]) -> None:
        """Tell of two IDs that differ only in punctuation, case or zeros in front, unless one view has both."""
        first_spellings: dict[str, str] = {}
        for name in row_of:
            bare = "".join(filter(str.isalnum, name.removesuffix(".0").casefold())).lstrip("0")
            twin = first_spellings.setdefault(bare, name)
            pair = [row_of[twin], row_of[name]]
            if twin != name and not any(part.stored is None or part.stored[pair].all() for part in self.parts):
                self.notices.append(f"IDs are matched exactly: {twin!r} and {name!r} count as two samples")
                return

    def require_order(self, where: str) -> None:
        """Refuse to match ``where`` by position to samples that have no single order."""
        if not self.ordered:
            raise InputError(
                f"{where} has no IDs, and the views list their samples in different orders; add an ID column"
            )

    def count(self) -> int:
        """The number of samples, on which the views must agree."""
        counts = [part.values.shape[0] for part in self.parts]
        if len(set(counts)) > 1:
            sizes = listed(f"{part.where} has {n}" for part, n in zip(self.parts, counts, strict=True))
            cure = "give a missing sample a row of NaN"
            if len({part.values.shape[1] for part in self.parts}) == 1:
                cure += ", or see --samples-in"
            raise InputError(f"the views disagree on the number of samples: {sizes}; {cure}")
        if not counts or not counts[0]:
            raise InputError(f"{self.where} holds no {'samples' if counts else 'views'}")
        return int(counts[0])

    def observed(self, r: int) -> Array:
        """The samples that view ``r`` has and the mask does not hide."""
        present = ~self.parts[r].absent
        return present if self.mask is None else present & self.mask[:, r]

    def finish(self, zero_rows: str | None = None) -> Dataset:
        """Validate the values and build the dataset."""
        n = self.count()
        if len(self.parts) > MAX_VIEWS:
            raise InputError(f"{self.where} has {len(self.parts)} views; the limit is {MAX_VIEWS}")
        if twice := [name for name, count in Counter(part.name for part in self.parts).items() if count > 1]:
            raise InputError(f"two views are called {twice[0]}; give each once, under a name of its own")
        views = tuple(self._view(r, part.zero_rows or zero_rows) for r, part in enumerate(self.parts))
        labels = self.labels
        if labels:
            if labels.ids is None or (labels.numbered and not set(self.ids or ()) <= set(labels.ids)):
                self.require_order(labels.where)
            labels = align(labels, n, self.ids, self.where)
            self.notices += filter(None, (*labels.notices, labels.by_position))
            self.roles["labels"] = labels.where
            if len(labels.names) == n > 20:
                self.notices.append(f"{labels.where} gives every sample a class of its own; are these IDs?")
        known = labels if labels and labels.names else None
        return Dataset(
            views,
            self.name,
            labels=known.codes if known else None,
            class_names=known.names if known else None,
            ids=self.ids,
            normalized=self.normalized,
            notices=tuple(self.notices),
            roles=self.roles,
            annotations=self._annotations(),
        )

    def _annotations(self) -> dict[str, Array]:
        """Columns of one name fill each other's gaps; one that differs goes by ``view:name``."""
        columns = dict(self.annotations)
        for part in self.parts:
            for name, column in part.annotations.items():
                merged = merged_columns(columns[name], column) if name in columns else column
                columns |= {f"{part.name}:{name}": column} if merged is None else {name: merged}
        return columns

    def _view(self, r: int, zero_rows: str | None) -> View:
        part = self.parts[r]
        observed = self.observed(r)
        if zero_rows == "missing":
            observed &= ~part.rows.zero
        if len(bad := np.flatnonzero(observed & part.rows.infinite)):
            fault = f"{part.where} holds an infinite value in {self.sample(bad[0])}; replace it with a number"
            is_table = part.left_out is not None
            if is_table:
                raise Ambiguous(f"{fault}, unless it means missing", {"--na": "inf,-inf"})
            raise InputError(f"{fault}, or with NaN to have it filled")
        zero = observed & part.rows.zero
        view = View(
            part.name, part.values, observed, zero, part.features, samples_in=part.samples_in, zero_rows=zero_rows
        )
        if gaps := int(part.rows.nans[observed].sum()):
            row = int(np.argmax(observed & (part.rows.nans > 0)))
            self.notices.append(gaps_notice(part.where, gaps, f"{self.sample(row)}, {first_gap(view, row)}"))
            view = replace(view, fill=view.feature_means())
        return view


def with_coverage_notices(dataset: Dataset) -> Dataset:
    """The dataset with notices on its rows of zeros, and on its samples that are in no view."""
    notices = zeros_notices(dataset.views, [int(view.all_zero.sum()) for view in dataset.views])
    if len(lost := np.flatnonzero(~dataset.mask.any(1))):
        notices.append(unseen_notice(len(lost), sample_name(lost[0], dataset.ids)))
    return replace(dataset, notices=(*dataset.notices, *notices))


def zeros_notices(views: Sequence[View], counts: Sequence[int]) -> list[str]:
    """On how these numbers of all-zero samples were taken."""
    notices = []
    for zero_rows, taken in (("missing", "as missing"), ("observed", "as values"), (None, "as the run took them")):
        pairs = zip(views, counts, strict=True)
        if where := [f"{count} in {view.name}" for view, count in pairs if count and view.zero_rows == zero_rows]:
            notices.append(f"took all-zero samples {taken} ({listed(where)}); --zero-rows sets it")
    return notices


def unseen_notice(count: int, first: str) -> str:
    """On the samples that no view has."""
    return Notice("unseen", f"in no view, and so labelled -1: {counted(count, 'sample')}, first {first}")


def gaps_notice(where: str, count: int, first: str) -> str:
    """On a view's empty cells. ``first`` names the sample and the feature of the first."""
    return Notice("gaps", f"{where} has {counted(count, 'empty cell')}, first in {first}; a fit estimates them")


def first_gap(view: View, row: int) -> str:
    """The first feature in which a sample has an empty cell, as messages name it."""
    cells = view.raw(np.array([row]))
    column = int(cells.indices[np.isnan(cells.data)].min() if is_sparse(cells) else np.isnan(cells).argmax())
    return f"feature {view.features[column]!r}" if view.features else f"feature {column + 1}"


def _spread_column(column: Array, rows: Array, samples: int) -> Array:
    spread = np.full(samples, np.nan) if column.dtype.kind == "f" else np.full(samples, "", column.dtype)
    spread[rows] = column
    return spread


def merged_columns(one: Array, other: Array) -> Array | None:
    """Two annotation columns as one, unless they contradict each other."""
    if (one.dtype.kind == "f") != (other.dtype.kind == "f"):
        return None
    both = is_known(one) & is_known(other)
    return np.where(is_known(one), one, other) if (one[both] == other[both]).all() else None


def without_codes(part: RawView, na: Sequence[str]) -> RawView:
    """The view with NaN for the numbers that ``--na`` lists, in its annotations too."""
    codes = [float(word) for word in na if is_number(word) and word.lower() not in TRUTH]
    if not codes:
        return part

    def cleared(x: Array, codes: list[float]) -> Array:
        return np.where(np.isin(x, np.array(codes, x.dtype if x.dtype.kind == "f" else float)), np.nan, x)

    if is_sparse(values := part.values):
        values = values.astype(np.float64)
        values.data = cleared(values.data, codes)
    else:
        values = cleared(values, codes)
    # Among annotations, 0 is an event that did not happen.
    numeric = {name: column for name, column in part.annotations.items() if column.dtype.kind == "f"}
    annotations = {name: cleared(column, list(filter(None, codes))) for name, column in numeric.items()}
    return replace(part, values=values, annotations=part.annotations | annotations)


def find_codes(part: RawView) -> Finding | None:
    """Exact values that recur far outside their features' other values."""
    if is_sparse(part.values):
        return None
    x = part.values[:: len(part.values) // ROWS + 1, :: part.values.shape[1] // FEATURES + 1]
    far = Counter(code for column in x.T for code in _far_values(column))
    codes = [code for code, features in far.most_common(10) if code and _is_code(x, code, features, far.total())]
    if not codes and not _lacks_low_values(x):
        return None
    spelled = ",".join(f"{code:.15g}" for code in sorted(codes or [0.0]))
    doubt = f"{part.where} has {spelled} again and again, far from the other values, so it seems to mean missing"
    return Finding(doubt, {"--na": spelled}, {"it is a measurement": {"--na": NONE}})


def _far_values(column: Array) -> list[float]:
    """The few distinct values at either end that lie further from the rest than it ranges, or below scores from 1."""
    values = np.unique(column[np.isfinite(column)]).astype(np.float64)
    may_be_scores = not (values % 1).any() and np.mean(column < 0) < 0.2
    values_at = values.tolist() if len(values) < 8 else [*values[:4].tolist(), *values[-4:].tolist()]
    for below, above in _ENDS:
        others = len(values) - below - above
        if others < 2:
            continue
        ends = values_at[:below] + values_at[len(values_at) - above :]
        lowest = values_at[below]
        highest = values_at[-1 - above]
        are_below_scores = may_be_scores and others > 2 and max(ends) < 0 < lowest
        distance = min(abs(end - edge) for end in ends for edge in (lowest, highest))
        if are_below_scores or distance >= max(highest - lowest, 3):
            return list(ends)
    return []


def _is_code(x: Array, code: float, far_in: int, all_far: int) -> bool:
    """A code is far out in most of the features that have it: in several, unless it is all nines.

    ``far_in`` counts the features in which this value is far out, and ``all_far`` all far values of all features.
    """
    is_nines = re.fullmatch(r"-?9(\.?9)+", f"{code:.7g}") is not None
    # People choose codes that stand out: negative ones, or high digits such as 9, 88 and 997. Programs choose the
    # largest number that one or two bytes hold.
    has_high_digits = re.fullmatch(r"[7-9]|[6-9]{2,}|9+\d", f"{code:.15g}") is not None
    if not (code < 0 or is_nines or has_high_digits or code in (255, 65535)):
        return False
    # In long tails, and in counts that are nearly all zero, two features share an outlier by chance.
    recurs = far_in > max(1, all_far / 6) and code % 1 == 0 and (code < 0 or zero_share(x) < 0.8)
    has_code = x == code
    is_mostly_far = far_in > 0.6 * has_code.any(axis=0).sum()
    return bool((is_nines or recurs) and is_mostly_far and 2 < has_code.sum() <= has_code.size / 2)


def _lacks_low_values(x: Array) -> bool:
    """Whether zeros lie far below decimals. Counts on another scale do too, but each sample's least one recurs."""
    x = x[(np.abs(x) > 0).any(axis=1)]
    is_zero = x == 0
    has_zeros = is_zero.any(axis=0)
    if is_zero.sum() < 3 or has_zeros.sum() < 2 or is_zero.mean() > 0.5:
        return False
    without_zeros = np.where(is_zero, np.nan, x)
    values = without_zeros[:, has_zeros]
    values = values[np.isfinite(values)]
    if not (values % 1).any() or len(np.unique(values)) <= 20:
        return False
    low, high = np.quantile(values, [0.002, 0.998])
    is_least = without_zeros == np.nanmin(without_zeros, axis=1, keepdims=True)
    return bool(low > (high - low) / 2 and np.median(is_least.sum(axis=1)) < 2)
