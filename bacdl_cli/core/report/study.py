"""Test a run against what else is known of its samples: annotations, how they were measured, and the follow-up."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bacdl_cli.core.analysis.associations import LEVELS, Association, Column, associate, technical_columns
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.runs.read import SavedRun
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import listed
from bacdl_cli.core.utils.spreadsheet import csv_bytes

if TYPE_CHECKING:
    from bacdl_cli.core.analysis.cox import HazardRatios
    from bacdl_cli.core.analysis.survival import Curve, FollowUp, Survival


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The clusters' survival, and their hazard ratios."""

    follow_up: "FollowUp"
    survival: "Survival"
    ratios: "HazardRatios"

    def record(self) -> dict[str, Any]:
        """As JSON."""
        of_clusters, *of_covariates = self.ratios.unadjusted
        return {
            **{key: getattr(self.survival, key) for key in ("p", "samples", "events", "test")},
            "clusters": list(map(_curve_record, self.survival.curves)),
            "pairwise": list(map(asdict, self.survival.pairs)),
            "cox": list(map(asdict, self.ratios.adjusted.terms)),
            "cox_unadjusted": list(map(asdict, of_clusters.terms)),
            "covariates_unadjusted": [asdict(term) for model in of_covariates for term in model.terms],
            "proportional_hazards_p": self.ratios.adjusted.proportional_hazards_p,
        }


def _curve_record(curve: "Curve") -> dict[str, Any]:
    low, high = curve.median_interval
    counts = {"cluster": curve.cluster, "samples": len(curve.times), "events": int(curve.events.sum())}
    return counts | {"median": curve.median, "median_low": low, "median_high": high}


@dataclass(frozen=True, eq=False)
class Study:
    """The tests of the columns, with the lowest p first, and of the survival."""

    tests: list[Association]
    untested: dict[Column, str]
    """With the reason."""
    batches: Array | None
    outcomes: Outcomes | None

    def part(self, technical: bool) -> tuple[list[Association], dict[str, str]]:
        """The tests and the untested names of the technical columns, or of the others."""
        untested = {column.name: why for column, why in self.untested.items() if column.technical == technical}
        return [test for test in self.tests if test.column.technical == technical], untested

    def record(self) -> dict[str, Any]:
        """As JSON."""
        associations = []
        for test in self.tests:
            figures = {key: getattr(test, key) for key in ("test", "measure", "effect", "p", "fdr", "samples")}
            associations.append({"column": test.column.name, **figures, "technical": test.column.technical})
        untested = [{"column": column.name, "reason": why} for column, why in self.untested.items()]
        survival = self.outcomes.record() if self.outcomes else None
        return {"associations": associations, "untested": untested, "survival": survival}


def study(
    run: SavedRun,
    given: Mapping[str, Array],
    survival: str | None = None,
    covariates: Sequence[str] = (),
    reference: int | None = None,
) -> Study:
    """Run all tests. ``given`` has the annotations, and ``survival`` names two of them as ``TIME,EVENT``."""
    annotations = dict(given)
    technical = []
    batches = None
    if stored := run.profile.covariates:

        def of_all_samples(values: Array) -> Array:
            is_text = values.dtype.kind != "f"
            column = np.full(len(run.labels), "", object) if is_text else np.full(len(run.labels), np.nan)
            column[stored.rows] = values
            return column

        for column in technical_columns(stored, run.record.views):
            technical.append(Column(column.name, of_all_samples(column.values), technical=True))
        taken = {*given, *(column.name for column in technical)}
        annotations |= {name: of_all_samples(x) for name, x in stored.annotations.items() if name not in taken}
        batches = None if stored.batches is None else of_all_samples(stored.batches)

    if survival is not None and not annotations:
        raise InputError("--survival names two columns of the annotations; give their file with --annotations")
    follow_up = None
    if survival is not None:
        # The survival modules import scipy.stats, which would take a third of any other report's time.
        from bacdl_cli.core.analysis.survival import compare_survival, read_follow_up

        follow_up = read_follow_up(survival, annotations)
    # Taken alone, a censored time would be tested as if it were that of an event.
    used = follow_up.columns if follow_up else ()
    columns = {name: Column(name, values) for name, values in annotations.items() if name not in used}
    tests, untested = associate([*columns.values(), *technical], run.found)
    if not follow_up:
        return Study(tests, untested, batches, None)

    from bacdl_cli.core.analysis.cox import hazard_ratios

    if absent := [name for name in covariates if name not in columns]:
        raise InputError(f"--covariates: {absent[0]!r} is none of {listed(columns, 30)}")
    times, events = follow_up.times, follow_up.events
    compared = compare_survival(times, events, run.found)
    adjusting = [columns[name] for name in dict.fromkeys(covariates)]
    ratios = hazard_ratios(times, events, run.found, run.names, adjusting, reference)
    return Study(tests, untested, batches, Outcomes(follow_up, compared, ratios))


def study_tables(found: Study, labels: Array, names: Sequence[str]) -> dict[str, bytes]:
    """A paper's tables as CSV files, by name. There is none for what was not tested."""
    tables = {}
    if tests := [test for test in found.tests if not test.column.technical]:
        sizes = ["samples", "", *np.bincount(labels + 1, minlength=len(names) + 1)[1:].tolist(), "", ""]
        rows = [row for test in tests for row in _characteristics(test, labels, len(names))]
        tables["characteristics.csv"] = csv_bytes([["characteristic", "level", *names, "p", "test"], sizes, *rows])

    record = found.record()
    by_name = {"associations": record["associations"]}
    if survival := record["survival"]:
        by_name["cox"] = survival["cox"]
        by_name["cox_unadjusted"] = survival["cox_unadjusted"] + survival["covariates_unadjusted"]
        by_name["medians"] = [row | {"cluster": names[row["cluster"]]} for row in survival["clusters"]]
        by_name["pairwise"] = [
            row | {"clusters": " against ".join(names[cluster] for cluster in row["clusters"])}
            for row in survival["pairwise"]
        ]
    for name, records in by_name.items():
        if records:
            tables[f"{name}.csv"] = csv_bytes([records[0].keys(), *(row.values() for row in records)])
    return tables


def _characteristics(test: Association, labels: Array, k: int) -> Iterator[list[object]]:
    """A column's rows in Table 1: counts with their share of the cluster's known values, or medians and quartiles."""
    column = test.column
    is_known = test.column.known()
    members = [is_known & (labels == cluster) for cluster in range(k)]
    rows: dict[str, list[object]] = {}
    if test.categorical:
        levels, codes = column.categories(LEVELS)
        for code, level in enumerate(levels):
            rows[level] = [_count_and_share(codes[inside] == code) for inside in members]
    else:
        rows["median (quartiles)"] = [_quartiles(column.values[inside]) for inside in members]
    is_unknown = ~is_known & (labels >= 0)
    if is_unknown.any():
        rows["(unknown)"] = np.bincount(labels[is_unknown], minlength=k).tolist()

    result: list[object] = [float(f"{test.p:.3g}"), test.test]
    for level, cells in rows.items():
        yield [column.name, level, *cells, *result]
        result = ["", ""]


def _count_and_share(has_level: Array) -> str:
    return f"{has_level.sum()} ({has_level.mean():.0%})" if len(has_level) else ""


def _quartiles(values: Array) -> str:
    if len(values) == 0:
        return ""
    lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75])
    return f"{median:.4g} ({lower:.4g} to {upper:.4g})"
