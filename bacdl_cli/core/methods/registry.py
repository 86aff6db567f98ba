"""The one list of methods. No numerical imports, so that flags are checked at once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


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


_HERE = "bacdl_cli.core.methods"
_WEIGHTS = (0.01, 0.1, 1.0, 10.0, 100.0)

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
