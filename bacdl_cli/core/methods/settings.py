"""The list of methods, and what a fit is asked to do. No numerical imports, so that flags are checked at once."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any

from bacdl_cli.core.utils.errors import InputError

_HERE = "bacdl_cli.core.methods"
_WEIGHTS = (0.01, 0.1, 1.0, 10.0, 100.0)

AUTO = "auto"
ABLATIONS = ("shared", "specific", "alienation", "consensus", "rotation", "view-weights", "cluster-weights")
MAX_CLUSTERS = 1000
MOST_ESTIMATED = 128
MAX_WEIGHT = 1e9

_COMMON = ("method", "clusters", "seed")


@dataclass(frozen=True)
class Method:
    """A way to cluster."""

    module: str
    """Where its ``prepare`` function is: see ``base``."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """The settings that it has beside the method, k and the seed."""
    grid: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """A sweep's default: the values that its authors tried, of the weights that can move its labels."""
    fits_on_a_sample: bool = False
    """Whether it learns from a bounded sample, and labels all others as ``predict`` would."""
    full_length_until: int | None = None
    """The k above which its default ``max_iter`` falls in proportion, as the cost of an iteration rises."""
    warning: str | None = None
    """What every user of it should hear."""


METHODS = {
    "bacdl": Method(
        f"{_HERE}.default.method",
        {"lam": 1.0, "beta": 0.1, "max_iter": 30, "tol": 1e-3, "without": (), "view_weights": None},
        {"beta": _WEIGHTS},
        fits_on_a_sample=True,
        full_length_until=30,
    ),
    "paper": Method(
        f"{_HERE}.paper",
        {"lam": 1.0, "beta": 0.1, "max_iter": 100, "tol": 1e-3, "without": ()},
        {"lam": _WEIGHTS, "beta": _WEIGHTS},
        warning="--method paper is the algorithm as printed, which scores near chance; "
        "leave the flag out to find clusters",
    ),
    "cbg": Method(
        f"{_HERE}.cbg", {"lam": 0.1, "max_iter": 50, "tol": 1e-3, "anchors": None}, {"lam": (0.001, 0.1, 1.0, 10.0)}
    ),
    "kmeans": Method(f"{_HERE}.kmeans", {"max_iter": 100, "tol": 1e-4}, fits_on_a_sample=True),
}


def key_of(field: str) -> str:
    """A setting's name in files. Python reserves ``lambda``."""
    return "lambda" if field == "lam" else field


def flag_of(field: str) -> str:
    """A setting's name on the command line."""
    return "--" + key_of(field).replace("_", "-")


@dataclass(frozen=True)
class Settings:
    """A request, validated. None stands for the method's default; numbers may arrive as text."""

    method: str = "bacdl"
    clusters: int | str | None = None
    """A number, a range such as ``2-8``, or ``auto``; None is the labels' classes, failing that ``auto``."""
    lam: float | None = None
    beta: float | None = None
    seed: int = 0
    max_iter: int | None = None
    tol: float | None = None
    without: tuple[str, ...] = ()
    anchors: int | None = None
    view_weights: str | None = None
    """``NAME=W,...``, by name. It may arrive as a mapping."""

    def __post_init__(self) -> None:
        if not isinstance(self.method, str) or self.method not in METHODS:
            raise InputError(f"--method takes {', '.join(METHODS)}, not {self.method!r}")
        clean: dict[str, Any] = {"seed": whole("--seed", self.seed, 0), "without": _parts(self.without)}
        if ranged := re.fullmatch(r"(\d+) *- *(\d+)", str(self.clusters)):
            least = whole("-k", ranged[1], 2, MOST_ESTIMATED - 1)
            clean["clusters"] = f"{least}-{whole(f'-k {least}-N', ranged[2], least + 1, MOST_ESTIMATED)}"
        elif self.clusters not in (None, AUTO):
            clean["clusters"] = whole("-k", self.clusters, 2, MAX_CLUSTERS, ", a range such as 2-8, or auto")
        for name in ("lam", "beta", "tol"):
            if getattr(self, name) is not None:
                clean[name] = number(flag_of(name), getattr(self, name), MAX_WEIGHT)
        if self.max_iter is not None:
            clean["max_iter"] = whole("--max-iter", self.max_iter, 0)
        if self.anchors is not None:
            clean["anchors"] = whole("--anchors", self.anchors, 2, 10 * MAX_CLUSTERS)
        if self.view_weights is not None:
            clean["view_weights"] = ",".join(
                f"{name}={factor!r}" for name, factor in view_factors(self.view_weights).items()
            )
        for name, value in clean.items():
            object.__setattr__(self, name, value)

    @property
    def span(self) -> range:
        """The values that k may take."""
        ends = [2, MOST_ESTIMATED] if self.clusters in (None, AUTO) else list(map(int, str(self.clusters).split("-")))
        return range(ends[0], ends[-1] + 1)

    @property
    def weights(self) -> tuple[float, float]:
        """Lambda and beta, of effective settings."""
        assert self.lam is not None and self.beta is not None
        return self.lam, self.beta

    @property
    def stop(self) -> tuple[int, float]:
        """The most iterations and the tolerance, of effective settings."""
        assert self.max_iter is not None and self.tol is not None
        return self.max_iter, self.tol

    def ignored(self) -> list[str]:
        """The fields that are set although the method has no use for them."""
        known = (*_COMMON, *METHODS[self.method].defaults)
        return [f.name for f in fields(self) if f.name not in known and getattr(self, f.name) != f.default]

    def effective(self) -> "Settings":
        """The method's defaults filled in, and what it ignores cleared."""
        filled = {name: value for name, value in METHODS[self.method].defaults.items() if getattr(self, name) is None}
        most = METHODS[self.method].full_length_until
        if most and "max_iter" in filled and isinstance(self.clusters, int) and self.clusters > most:
            filled["max_iter"] = max(filled["max_iter"] * most // self.clusters, 1)
        return replace(self, **filled, **{name: getattr(Settings, name) for name in self.ignored()})

    def record(self) -> dict[str, Any]:
        """The settings that the method has, under their names in files."""
        values = {key_of(name): getattr(self, name) for name in (*_COMMON, *METHODS[self.method].defaults)}
        if self.view_weights is None:
            values.pop("view_weights", None)
        return {key: list(value) if isinstance(value, tuple) else value for key, value in values.items()}


def whole(flag: str, value: Any, least: int, most: int | None = None, besides: str = "") -> int:
    """``value`` as a whole number within bounds, or an error that names the flag."""
    digits = isinstance(value, str) and value.strip().isdecimal()
    if digits or (isinstance(value, Integral) and not isinstance(value, bool)):
        parsed = int(value)
        if parsed >= least and (most is None or parsed <= most):
            return parsed
    bounds = f"from {least}" + ("" if most is None else f" to {most}")
    raise InputError(f"{flag} takes a whole number {bounds}{besides}, not {value}")


def number(flag: str, value: Any, most: float) -> float:
    """``value`` as a number from 0 to ``most``, or an error that names the flag."""
    try:
        parsed = float(value) if isinstance(value, str | Real) and not isinstance(value, bool) else None
    except ValueError:
        parsed = None
    if parsed is not None and parsed < 0:
        raise InputError(f"{flag} cannot be negative, but is {value}")
    if parsed is None or not parsed <= most:
        raise InputError(f"{flag} takes a number from 0 to {most:g}, not {value}")
    return parsed


def view_factors(value: str | Mapping[Any, Any]) -> dict[str, float]:
    """``--view-weights`` as a factor per name, in the order of the names."""
    entries = (
        [f"{name}={factor}" for name, factor in value.items()] if isinstance(value, Mapping) else str(value).split(",")
    )
    factors: dict[str, float] = {}
    for entry in entries:
        name, _, factor = (part.strip() for part in entry.rpartition("="))
        if not name:
            raise InputError(f"--view-weights takes NAME=WEIGHT, such as rna=2,age=0.5, not {entry!r}")
        if name in factors:
            raise InputError(f"--view-weights names {name} twice")
        factors[name] = number(f"--view-weights {name}", factor, MAX_WEIGHT)
    return dict(sorted(factors.items()))


def _parts(value: Any) -> tuple[str, ...]:
    value = [] if value is None else value
    entries = value if isinstance(value, list | tuple) else [value]
    named = {part.strip() for entry in entries for part in str(entry).replace("+", ",").split(",")}
    for part in sorted(named - {*ABLATIONS, "none"}):
        raise InputError(f"--without takes {', '.join(ABLATIONS)}, not {part!r}")
    if {"shared", "specific"} <= named:
        raise InputError("--without shared and specific together leaves no feature clusters; keep one")
    return tuple(part for part in ABLATIONS if part in named)
