"""Cox's proportional hazards model of the clusters and some covariates."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bacdl_cli.core.analysis.associations import LEVELS, Column
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError

UNBOUNDED = 10
"""A standard error of a log hazard ratio from which the estimate has run off towards infinity."""


@dataclass(frozen=True)
class Term:
    """A hazard ratio with its 95% interval and Wald's p; or else the ``reason`` why there is none."""

    term: str
    hazard_ratio: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Cox:
    """The fit, on the samples that have a time and every covariate."""

    terms: list[Term]
    reference: str
    """The cluster that the others are set against: the first with an event."""
    samples: int
    events: int


def cox_model(times: Array, events: Array, labels: Array, names: Sequence[str], covariates: Sequence[Column]) -> Cox:
    """Numbers enter per unit, and categories against their commonest level. Ties are by Efron's method."""
    rows = np.all([~np.isnan(times), labels >= 0, *(column.known() for column in covariates)], axis=0)
    events = events.astype(bool)
    with_events = np.unique(labels[rows & events]).tolist()
    # The likelihood is greatest where such a cluster has no hazard at all, and so no part in the others' ratios.
    rows &= np.isin(labels, with_events)
    columns = {f"cluster {names[cluster]}": labels[rows] == cluster for cluster in with_events[1:]}
    for column in covariates:
        columns |= _coded(column, rows)
    fitted = _fit(times[rows], events[rows], columns)
    clusters = [f"cluster {name}" for at, name in enumerate(names) if at not in with_events[:1]]
    terms = [fitted.get(name) or Term(name, reason="no events") for name in dict.fromkeys((*clusters, *columns))]
    return Cox(terms, names[with_events[0] if with_events else 0], int(rows.sum()), int(events[rows].sum()))


def _coded(column: Column, rows: Array) -> dict[str, Array]:
    """The terms of a covariate, for these samples."""
    if not column.is_categorical:
        return {column.name: column.values[rows]}
    levels, codes = Column(column.name, column.values[rows]).categories(len(rows))
    if len(levels) > LEVELS:
        raise InputError(f"--covariates: {column.name} has {len(levels)} levels; a Cox model takes {LEVELS} at most")
    if len(levels) < 2:
        return {column.name: codes}
    # An indicator is set against its 0, as it would be if it were an amount.
    reference = 0 if levels == ["0", "1"] else int(np.bincount(codes).argmax())
    others = [at for at in range(len(levels)) if at != reference]
    return {f"{column.name}: {levels[at]} against {levels[reference]}": codes == at for at in others}


def _fit(times: Array, events: Array, columns: dict[str, Array]) -> dict[str, Term]:
    from statsmodels.duration.hazard_regression import PHReg

    terms = {name: Term(name, reason="one value throughout") for name in columns}
    if not (varied := [name for name, values in columns.items() if len(values) and np.ptp(values.astype(float))]):
        return terms
    x = np.column_stack([columns[name] for name in varied]).astype(float)
    scale = x.std(0)
    x = (x - x.mean(0)) / scale
    if np.linalg.matrix_rank(x) < len(varied):
        return terms | {name: Term(name, reason="some terms determine one another") for name in varied}
    terms |= {name: Term(name, reason="the fit does not converge") for name in varied}
    with warnings.catch_warnings(action="ignore"):
        try:
            model = PHReg(times, x, events, ties="efron")
            result = model.fit(start_params=_maximum(model, len(varied)), maxiter=0, disp=False)
        except (np.linalg.LinAlgError, ValueError):
            return terms
        estimates = np.exp(np.column_stack([result.params, result.conf_int()]) / scale[:, None])
        for name, estimate, error, p in zip(varied, estimates, result.bse, result.pvalues, strict=True):
            if error < UNBOUNDED and np.isfinite(estimate).all():
                ratio, low, high = estimate.tolist()
                terms[name] = Term(name, ratio, low, high, float(p))
    return terms


def _maximum(model: Any, terms: int) -> Array:
    """The estimates, by a trust region. statsmodels' own Newton method never shortens a step, and often overshoots."""
    from scipy.optimize import minimize

    def loss(coefficients: Array) -> float:
        value = -float(model.loglike(coefficients))
        return value if np.isfinite(value) else np.inf

    found = minimize(
        loss,
        np.zeros(terms),
        method="trust-exact",
        jac=lambda coefficients: -model.score(coefficients),
        hess=lambda coefficients: -model.hessian(coefficients),
        options={"gtol": 1e-6, "maxiter": 60},
    )
    return np.asarray(found.x)
