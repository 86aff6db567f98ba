"""Whether the clusters go with what else is known of the samples, or with how they were measured."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from bacdl_cli.core.analysis.profile import Covariates
from bacdl_cli.core.analysis.ranksum import benjamini_hochberg
from bacdl_cli.core.data.dataset import is_known
from bacdl_cli.core.numeric.arrays import Array

CODES = 10
"""Whole numbers that repeat and take up to this many values are categories: their order may mean nothing."""
LEVELS = 30
"""Categories past this many, the rarest, are tested as one."""
DRAWS, MORE_DRAWS = 999, 19_999
"""Random tables for a p-value; the larger number once the smaller gives a low one."""
_GROUPING = re.compile(
    r"(^|[\W_])(batch|plate|site|cent(er|re)|lane|run|cluster|donor|code|id)([\W_]?(no|number))?$", re.I
)
"""The end of a name under which any whole numbers are codes."""

PATTERN = "missing pattern"


@dataclass(frozen=True, eq=False)
class Column:
    """Something known of the samples."""

    name: str
    values: Array
    """Floats with NaN, or text with "", where unknown."""
    technical: bool = False
    """Whether it describes the measurement, so that clusters which follow it are suspect."""

    def known(self) -> Array:
        """True for the samples that have a value."""
        return is_known(self.values)

    @cached_property
    def is_categorical(self) -> bool:
        """Whether the values are levels and no amounts. Every test and model of the column goes by this."""
        if self.values.dtype.kind != "f":
            return True
        values = self.values[self.known()]
        distinct = len(np.unique(values))
        are_whole = bool((values == np.rint(values)).all())
        is_named_so = not self.technical and bool(_GROUPING.search(self.name))
        return distinct == 2 or (are_whole and (is_named_so or distinct <= min(CODES, len(values) / 4)))

    def categories(self, most: int) -> tuple[list[str], Array]:
        """The names of its values, the rarest as one past ``most``; and each sample's place among them, or -1."""
        known = self.known()
        codes = np.full(len(self.values), -1)
        levels, found, sizes = np.unique(self.values[known], return_inverse=True, return_counts=True)
        names = [level if isinstance(level, str) else f"{level:.12g}" for level in levels.tolist()]
        if len(levels) > most:
            kept = np.sort(np.argsort(-sizes, kind="stable")[: most - 1])
            place = np.full(len(levels), len(kept))
            place[kept] = range(len(kept))
            names = [*(names[at] for at in kept), f"{len(levels) - len(kept)} others"]
            found = place[found]
        codes[known] = found
        return names, codes


@dataclass(frozen=True, eq=False)
class Association:
    """One column against the clusters."""

    column: Column
    samples: int
    test: str
    measure: str
    effect: float
    """From 0 to 1, less what chance gives."""
    p: float
    categorical: bool
    fdr: float = np.nan


def associate(columns: Sequence[Column], labels: Array) -> tuple[list[Association], dict[Column, str]]:
    """The tests, the lowest p first, with their Benjamini-Hochberg rates; and why any column has none."""
    tests, untested = [], {}
    for column in columns:
        rows = column.known() & (labels >= 0)
        if reason := _why_not(column, rows, labels[rows]):
            untested[column] = reason
        else:
            tests.append(_test(column, labels, rows))
    tests.sort(key=lambda test: (test.p, -test.effect))
    rates = benjamini_hochberg(np.array([test.p for test in tests]))
    return [replace(test, fdr=float(rate)) for test, rate in zip(tests, rates, strict=True)], untested


def _why_not(column: Column, rows: Array, labels: Array) -> str | None:
    values = column.values[rows]
    distinct = len(np.unique(values))
    if distinct < 2:
        return "one value throughout" if distinct else "no values"
    if len(np.unique(labels)) < 2:
        return "known in one cluster only"
    if len(values) <= len(np.unique(labels)):
        return "too few values"
    if column.is_categorical:
        return "IDs or free text" if distinct > len(values) / 2 else None
    numbered = distinct == len(values) == np.ptp(values) + 1 and (values == np.rint(values)).all()
    return "the samples' numbers" if numbered else None


def _test(column: Column, labels: Array, rows: Array) -> Association:
    samples = int(rows.sum())
    if column.is_categorical:
        _, codes = column.categories(LEVELS)
        table = scipy.stats.contingency.crosstab(labels[rows], codes[rows]).count
        test, p = _independence(table) if min(table.shape) > 1 else ("chi-square", 1.0)
        return Association(column, samples, test, "Cramér's V", _cramers_v(table), p, True)
    groups = [column.values[rows & (labels == cluster)] for cluster in np.unique(labels[rows])]
    h, p = scipy.stats.kruskal(*groups)
    eta = np.sqrt(np.clip((h - len(groups) + 1) / (samples - len(groups)), 0, 1))
    return Association(column, samples, "Kruskal-Wallis", "eta", float(eta), float(p), False)


def _independence(table: Array) -> tuple[str, float]:
    """The chi-square test where Cochran's rule trusts it; else one that holds with any counts."""
    expected = scipy.stats.contingency.expected_freq(table)
    if expected.min() >= 1 and (expected >= 5).mean() >= 0.8:
        return "chi-square", float(scipy.stats.chi2_contingency(table, correction=False).pvalue)
    if table.shape == (2, 2):
        return "Fisher's exact", float(scipy.stats.fisher_exact(table).pvalue)
    for draws in (DRAWS, min(MORE_DRAWS, max(5_000_000 // table.size, DRAWS))):
        method = scipy.stats.MonteCarloMethod(n_resamples=draws, batch=DRAWS, rng=np.random.default_rng(0))
        p = float(scipy.stats.chi2_contingency(table, correction=False, method=method).pvalue)
        if p > 0.1:
            break
    if p < 1.5 / draws:
        # No random table came up to the data, so drawing cannot say how low p is. Take the more cautious formula.
        formulas = {
            name: float(scipy.stats.chi2_contingency(table, correction=False, lambda_=kind).pvalue)
            for name, kind in (("chi-square", "pearson"), ("likelihood-ratio chi-square", "log-likelihood"))
        }
        name = max(formulas, key=formulas.__getitem__)
        if formulas[name] < p:
            return name, formulas[name]
    return "chi-square, Monte Carlo", p


def _cramers_v(table: Array) -> float:
    """With Bergsma's correction, without which a large table has a large V by chance."""
    n = table.sum()
    shape = np.array(table.shape)
    excess = scipy.stats.chi2_contingency(table, correction=False).statistic / n - np.prod(shape - 1) / (n - 1)
    most = (shape - 1 - (shape - 1) ** 2 / (n - 1)).min()
    return float(np.sqrt(np.clip(excess / most, 0, 1))) if most > 0 else 0.0


def technical_columns(covariates: Covariates, views: Sequence[str]) -> list[Column]:
    """The missing pattern, each count view's depth and the batch, for the covariates' samples."""
    patterns, which = np.unique(covariates.observed, axis=0, return_inverse=True)
    columns = {}
    if len(patterns) > min(LEVELS, len(which) / 2):
        # So many patterns are each too rare to show anything.
        for view, seen in zip(views, covariates.observed.T, strict=True):
            if 0 < seen.sum() < len(seen):
                columns[f"{PATTERN} of {view}"] = np.where(seen, "present", "missing")
    elif len(patterns) > 1:
        lacking = [", ".join(np.array(views)[~pattern]) for pattern in patterns]
        columns[PATTERN] = np.array([f"no {names}" if names else "every view" for names in lacking])[which.ravel()]
    columns |= {f"depth of {view}": depth for view, depth in covariates.depths.items()}
    if covariates.batches is not None:
        columns["batch"] = covariates.batches
    return [Column(name, values, technical=True) for name, values in columns.items()]
