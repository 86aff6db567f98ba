"""The flags of ``report``: those for a run, and those for a sweep."""

from dataclasses import dataclass, fields
from pathlib import Path

from bacdl_cli.core.io.common.options import split_source
from bacdl_cli.core.utils.errors import InputError


@dataclass(frozen=True)
class _Options:
    def first_given(self) -> str | None:
        """The first flag that was given, other than those that both kinds of report accept."""
        given = [field.name for field in fields(self) if getattr(self, field.name)]
        return next((f"--{name.replace('_', '-')}" for name in given if name not in ("reference", "verbose")), None)


@dataclass(frozen=True)
class RunOptions(_Options):
    """What the user knows of a run's samples, and how to show it."""

    truth: str | None = None
    annotations: tuple[str, ...] = ()
    survival: str | None = None
    covariates: tuple[str, ...] = ()
    time_unit: str | None = None
    names: tuple[str, ...] = ()
    id_pattern: str | None = None
    predicted: Path | None = None
    reference: str | None = None
    verbose: bool = False

    def files(self) -> list[Path]:
        """The files that these name."""
        paths = [split_source(source)[0] for source in (self.truth, *self.annotations) if source]
        return [path for path in (*paths, self.predicted) if path]

    def check(self) -> None:
        """Refuse a flag that would have no effect."""
        of_survival = {"--covariates": self.covariates, "--reference": self.reference, "--time-unit": self.time_unit}
        for flag, value in of_survival.items():
            if value and not self.survival:
                raise InputError(f"{flag} is for the comparison of survival, so it needs --survival")
        if self.predicted and self.truth:
            raise InputError("--truth scores the run; for a second cohort, use bacdl evaluate on its file")
        if self.id_pattern and not (self.truth or self.annotations):
            raise InputError("--id-pattern applies to the file of --annotations or --truth; give one")


@dataclass(frozen=True)
class SweepOptions(_Options):
    """What to compare a sweep's methods by, and how to lay out the table."""

    metric: tuple[str, ...] = ()
    add: tuple[Path, ...] = ()
    percent: bool = False
    methods_in: str | None = None
    reference: str | None = None

    def __post_init__(self) -> None:
        if self.methods_in not in (None, "rows", "columns"):
            raise InputError(f"--methods-in takes rows or columns, not {self.methods_in!r}")
