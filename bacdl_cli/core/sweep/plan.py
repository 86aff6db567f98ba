"""From lists of values to the runs of a sweep. No numerical imports, so that flags are checked at once."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, TypeVar

from bacdl_cli.core.io.options import items
from bacdl_cli.core.methods.registry import METHODS
from bacdl_cli.core.methods.settings import AUTO, Settings, flag_of, key_of, number, whole
from bacdl_cli.core.utils.errors import InputError

T = TypeVar("T")

AXES = ("method", "clusters", "lam", "beta", "anchors", "without")
"""The fields of ``Settings`` that take lists. The seeds and the missing ratios repeat the grid of these."""
PLAN_KEYS = (*AXES, "max_iter", "tol", "missing_ratio", "missing_scheme", "seeds")
MAX_RUNS = 100_000


@dataclass(frozen=True)
class Run:
    """One fit on one mask."""

    settings: Settings
    """Effective, with ``clusters`` a number or ``auto``. Its seed also draws the mask."""
    ratio: float

    @property
    def mask(self) -> tuple[float, int]:
        """Equal for runs that see the same gaps."""
        return self.ratio, self.settings.seed if self.ratio else 0

    @property
    def stage(self) -> tuple[object, ...]:
        """Equal for runs that share a ``PreparedFit``."""
        return self.ratio, self.settings.seed, self.settings.method, self.settings.clusters

    @cached_property
    def setting(self) -> dict[str, Any]:
        """All that was asked but the seed, under the tables' column names; None where it does not apply."""
        asked = self.settings
        own = {name: getattr(asked, name) for name in ("lam", "beta", "anchors", "without", "max_iter", "tol")}
        own["without"] = ("+".join(asked.without) or "none") if "without" in METHODS[asked.method].defaults else None
        named = {key_of(name): value for name, value in own.items()}
        return {"method": asked.method, "k": asked.clusters, **named, "missing_ratio": self.ratio}

    @cached_property
    def name(self) -> str:
        """The same in every grid that holds this run."""
        key = hashlib.sha256(json.dumps([self.setting, self.settings.seed], sort_keys=True).encode()).hexdigest()
        return f"{self.settings.method}-{key[:12]}"


@dataclass(frozen=True)
class Plan:
    """A request, validated."""

    settings: tuple[Settings, ...]
    ratios: tuple[float, ...]
    seeds: tuple[int, ...]
    scheme: str
    notices: tuple[str, ...]
    warnings: tuple[str, ...]

    @classmethod
    def of(cls, asked: Mapping[str, Any]) -> "Plan":
        """Read the values under ``PLAN_KEYS``. Each may be one value, a list, or comma-separated text."""
        axes = {name: _axis(name, asked[name]) for name in AXES if asked.get(name, []) != []}
        ratios = _values("--missing-ratio", asked.get("missing_ratio", 0), lambda x: number("--missing-ratio", x, 1))
        spans = _values("--seeds", asked.get("seeds", 0), _span)
        _require_few(sum(span.stop - span.start for span in spans))
        seeds = tuple(dict.fromkeys(seed for span in spans for seed in span))
        base = Settings(max_iter=asked.get("max_iter"), tol=asked.get("tol"))

        notices = []
        weights = not {"lam", "beta", "without"} & axes.keys() and all(len(axis) == 1 for axis in axes.values())
        methods = axes.pop("method", (base.method,))
        if weights and (published := METHODS[methods[0]].published):
            axes |= published
            lists = (f"{flag_of(name)} {','.join(f'{x:g}' for x in xs)}" for name, xs in published.items())
            notices.append(f"no grid was given, so the published one runs: {' '.join(lists)}")
        unused = [name for name in axes if name != "clusters" and not any(name in METHODS[m].defaults for m in methods)]
        if () not in axes.get("without", [()]) and "without" not in unused:
            axes["without"] = ((), *axes["without"])
            notices.append("the full model runs too, as --without none, to compare with")

        grids = {
            m: {name: axis for name, axis in axes.items() if name in ("clusters", *METHODS[m].defaults)}
            for m in methods
        }
        _require_few(sum(prod(map(len, grid.values())) for grid in grids.values()) * len(ratios) * len(seeds))
        settings = tuple(
            replace(base, method=method, **dict(zip(grid, cell, strict=True))).effective()
            for method, grid in grids.items()
            for cell in product(*grid.values())
        )
        warnings = tuple(f"--method {','.join(methods)} has no {flag_of(name)}; it was ignored" for name in unused)
        return cls(settings, ratios, seeds, str(asked.get("missing_scheme", "samples")), tuple(notices), warnings)

    @property
    def needs_k(self) -> bool:
        """Whether k is left to the dataset."""
        return self.settings[0].clusters is None

    def runs(self, k: int | str = AUTO) -> list[Run]:
        """Every run, with those that share a mask, and then a stage, side by side. ``k`` serves if none was asked."""
        return [
            Run(replace(settings, seed=seed, clusters=settings.clusters or k), ratio)
            for ratio, seed, settings in product(self.ratios, self.seeds, self.settings)
        ]


def _axis(name: str, given: Any) -> tuple[Any, ...]:
    def checked(entry: Any) -> Any:
        return getattr(Settings(**{name: entry}), name)

    return _values(flag_of(name), given, checked)


def _values(flag: str, given: Any, parse: Callable[[str], T]) -> tuple[T, ...]:
    """The distinct values, in the order given."""
    entries = [item for entry in (given if isinstance(given, list) else [given]) for item in items(str(entry))]
    if not entries:
        raise InputError(f"{flag} takes a value or a comma-separated list, and is empty")
    _require_few(len(entries))
    return tuple(dict.fromkeys(map(parse, entries)))


def _span(entry: str) -> range:
    ranged = re.fullmatch(r"(\d+) *- *(\d+)", entry)
    ends = ranged.groups() if ranged else (entry, entry)
    first, last = (whole("--seeds", end, 0, besides=", or a range such as 0-4") for end in ends)
    if last < first:
        raise InputError(f"--seeds {entry} counts down; write {last}-{first}")
    return range(first, last + 1)


def _require_few(runs: int) -> None:
    if runs > MAX_RUNS:
        raise InputError(f"the grid has {runs:,} runs or more, and a sweep takes {MAX_RUNS:,}; shorten a list")
