"""A run set against what else is known of its samples: annotations, how they were measured, and the follow-up."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from bacdl_cli.core.analysis.artefacts import technical_columns
from bacdl_cli.core.analysis.associations import Association, Column, associate
from bacdl_cli.core.analysis.cox import Cox, cox_model
from bacdl_cli.core.analysis.followup import FollowUp, read_follow_up
from bacdl_cli.core.analysis.survival import Survival, compare_survival
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.runs.read import SavedRun
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.wording import listed


@dataclass(frozen=True, eq=False)
class Tested:
    """The tests, the lowest p first."""

    tests: list[Association]
    untested: dict[Column, str]
    """With the reason."""
    batches: Array | None
    follow_up: FollowUp | None
    survival: Survival | None
    cox: Cox | None

    def part(self, technical: bool) -> tuple[list[Association], dict[str, str]]:
        """The tests and the untested names of the technical columns, or of the others."""
        untested = {column.name: why for column, why in self.untested.items() if column.technical == technical}
        return [test for test in self.tests if test.column.technical == technical], untested

    def record(self) -> dict[str, Any]:
        """As JSON."""
        measures = ("test", "measure", "effect", "p", "fdr", "samples")
        associations = [
            {"column": test.column.name, **{key: getattr(test, key) for key in measures}}
            | {"technical": test.column.technical}
            for test in self.tests
        ]
        untested = [{"column": column.name, "reason": why} for column, why in self.untested.items()]
        return {"associations": associations, "untested": untested, "survival": self._survival()}

    def _survival(self) -> dict[str, Any] | None:
        if self.survival is None:
            return None
        clusters = [
            {"cluster": c.cluster, "samples": len(c.times), "events": int(c.events.sum()), "median": c.median}
            for c in self.survival.curves
        ]
        figures = {key: getattr(self.survival, key) for key in ("p", "samples", "events", "test")}
        return figures | {"clusters": clusters, "cox": list(map(asdict, self.cox.terms if self.cox else ()))}


def study(run: SavedRun, given: Mapping[str, Array], survival: str | None, covariates: Sequence[str] = ()) -> Tested:
    """``given`` has a file's columns, which replace stored ones of their names. ``survival`` is ``TIME,EVENT``."""
    annotations, technical, batches = dict(given), [], None
    if stored := run.profile.covariates:

        def spread(values: Array) -> Array:
            column = np.full(len(run.labels), *(np.nan, float) if values.dtype.kind == "f" else ("", object))
            column[stored.rows] = values
            return column

        technical = [Column(c.name, spread(c.values), True) for c in technical_columns(stored, run.record.views)]
        taken = {*given, *(column.name for column in technical)}
        annotations |= {name: spread(values) for name, values in stored.annotations.items() if name not in taken}
        batches = None if stored.batches is None else spread(stored.batches)

    if survival is not None and not annotations:
        raise InputError("--survival names two columns of the annotations; give their file with --annotations")
    follow_up = None if survival is None else read_follow_up(survival, annotations)
    # Taken alone, a censored time would be tested as if it were that of an event.
    used = follow_up.columns if follow_up else ()
    columns = [Column(name, values) for name, values in annotations.items() if name not in used]
    tests, untested = associate([*columns, *technical], run.found)
    if not follow_up:
        return Tested(tests, untested, batches, None, None, None)
    if absent := [name for name in covariates if name not in annotations or name in used]:
        raise InputError(f"--covariates: {absent[0]!r} is none of {listed((column.name for column in columns), 30)}")
    times, events = follow_up.times, follow_up.events
    adjusted = [column for name in covariates for column in columns if column.name == name]
    compared = compare_survival(times, events, run.found)
    return Tested(
        tests, untested, batches, follow_up, compared, cox_model(times, events, run.found, run.names, adjusted)
    )
