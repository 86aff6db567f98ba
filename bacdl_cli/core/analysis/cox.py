"""Cox's proportional hazards model of the clusters and some covariates, with Efron's method for ties."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, stats

from bacdl_cli.core.analysis.associations import LEVELS, Column
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError

UNBOUNDED = 10
"""A standard error of a log hazard ratio from which the estimate has run off towards infinity."""
EVENTS_PER_TERM = 10
"""With fewer, the estimates and intervals are unreliable (Peduzzi and others, 1995)."""


@dataclass(frozen=True)
class Term:
    """A hazard ratio with its 95% interval and Wald's p; or else the ``reason`` why there is none."""

    term: str
    hazard_ratio: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    reason: str | None = None
    samples: int = 0
    events: int = 0
    """Those of the level, or of the whole model for a number."""


@dataclass(frozen=True, eq=False)
class Variable:
    """The clusters or a covariate, coded for the model."""

    name: str
    values: Array
    """For each sample, the number or the index of its level; NaN where it is unknown."""
    levels: Sequence[str] = ()
    """Empty for a number."""
    reference: int = 0
    are_clusters: bool = False

    def term(self, level: int) -> str:
        """The name of a level's term."""
        if self.are_clusters:
            return f"cluster {self.levels[level]}"
        return f"{self.name}: {self.levels[level]} against {self.levels[self.reference]}"

    def columns(self) -> dict[str, Array]:
        """Its columns in the design matrix, by the names of their terms."""
        if not self.levels:
            return {self.name: self.values}
        others = [level for level in range(len(self.levels)) if level != self.reference]
        return {self.term(level): self.values == level for level in others}


@dataclass(frozen=True)
class Cox:
    """One model, on the samples that have a time and all of its variables."""

    terms: list[Term]
    samples: int
    events: int
    proportional_hazards_p: float | None = None

    @property
    def has_few_events(self) -> bool:
        """Whether the events are too few for the terms that were estimated."""
        return self.events < EVENTS_PER_TERM * sum(term.hazard_ratio is not None for term in self.terms)


@dataclass(frozen=True, eq=False)
class HazardRatios:
    """The model of all variables together, and that of each variable alone. The clusters come first."""

    variables: list[Variable]
    adjusted: Cox
    unadjusted: list[Cox]


def hazard_ratios(
    times: Array,
    events: Array,
    labels: Array,
    names: Sequence[str],
    covariates: Sequence[Column] = (),
    reference: int | None = None,
) -> HazardRatios:
    """Fit the models. ``times``, ``events`` and ``labels`` have a value for each sample, with NaN or -1 for none.

    The clusters are set against ``reference``, or else against the first that has an event. A number enters per unit,
    and a category against its commonest level.
    """
    times = np.where(labels >= 0, times, np.nan)
    events = (events == 1) & ~np.isnan(times)
    is_complete = np.all([~np.isnan(times), *(column.known() for column in covariates)], axis=0)
    with_events = np.unique(labels[is_complete & events]).tolist()
    if reference is None:
        reference = min(with_events, default=0)
    elif reference not in with_events:
        raise InputError(
            f"--reference: cluster {names[reference]} has no event, so no hazard ratio can be computed against it"
        )

    variables = [Variable("cluster", labels.astype(float), names, reference, are_clusters=True)]
    variables += [_coded(column, is_complete) for column in covariates]
    unadjusted = [_model(times, events, [variable]) for variable in variables]
    adjusted = _model(times, events, variables) if covariates else unadjusted[0]
    return HazardRatios(variables, adjusted, unadjusted)


def _coded(column: Column, is_complete: Array) -> Variable:
    if not column.is_categorical:
        return Variable(column.name, column.values)
    levels, codes = column.categories(len(column.values))
    if len(levels) > LEVELS:
        raise InputError(f"--covariates: {column.name} has {len(levels)} levels; a Cox model takes {LEVELS} at most")
    values = np.where(codes >= 0, codes, np.nan)
    if len(levels) < 2:
        return Variable(column.name, values)
    # An indicator is set against its 0, as it would be if it were an amount.
    reference = 0 if levels == ["0", "1"] else int(np.bincount(codes[is_complete], minlength=1).argmax())
    return Variable(column.name, values, levels, reference)


def _model(times: Array, events: Array, variables: Sequence[Variable]) -> Cox:
    rows = ~np.isnan(times) & np.all([np.isfinite(variable.values) for variable in variables], axis=0)
    columns = {name: values for variable in variables for name, values in variable.columns().items()}
    terms = {}
    for name, values in columns.items():
        members = rows & values if values.dtype == bool else rows
        terms[name] = Term(name, samples=int(members.sum()), events=int(events[members].sum()))

    for name, term in terms.items():
        if term.events == 0:
            # The likelihood is greatest where this level has no hazard at all, and so no part in the others' ratios.
            terms[name] = replace(term, reason="no events")
            rows = rows & (columns[name] == 0)
    for name, term in terms.items():
        if term.reason is None and len(np.unique(columns[name][rows])) < 2:
            terms[name] = replace(term, reason="one value throughout")

    estimable = [term for term in terms.values() if term.reason is None]
    p = None
    if estimable:
        x = np.column_stack([columns[term.term][rows] for term in estimable]).astype(float)
        estimated, p = _estimates(times[rows], events[rows], x, estimable)
        terms |= {term.term: term for term in estimated}
    return Cox(list(terms.values()), int(rows.sum()), int(events[rows].sum()), p)


def _estimates(times: Array, events: Array, x: Array, terms: list[Term]) -> tuple[list[Term], float | None]:
    """The terms of the columns of ``x`` with their ratios, and the p-value of the test of proportional hazards."""
    scales = x.std(axis=0)
    x = (x - x.mean(axis=0)) / scales
    if np.linalg.matrix_rank(x) < len(terms):
        return [replace(term, reason="some terms determine one another") for term in terms], None

    likelihood = PartialLikelihood(times, events, x)
    estimated = [replace(term, reason="the fit does not converge") for term in terms]
    with np.errstate(all="ignore"):
        try:
            coefficients = likelihood.maximum()
            errors = np.sqrt(np.diag(np.linalg.inv(likelihood.information(coefficients))))
        except (np.linalg.LinAlgError, ValueError):
            return estimated, None
        margins = stats.norm.ppf(0.975) * errors
        ratios = np.exp(
            np.column_stack([coefficients, coefficients - margins, coefficients + margins]) / scales[:, None]
        )
    for at, term in enumerate(terms):
        if errors[at] < UNBOUNDED and np.isfinite(ratios[at]).all():
            ratio, low, high = ratios[at].tolist()
            p = float(2 * stats.norm.sf(abs(coefficients[at]) / errors[at]))
            estimated[at] = replace(term, hazard_ratio=ratio, low=low, high=high, p=p)
    if any(term.reason for term in estimated):
        return estimated, None
    return estimated, likelihood.proportional_hazards_p(coefficients)


class PartialLikelihood:
    """Efron's partial likelihood and its derivatives, from cumulative sums over the risk sets.

    statsmodels has the same likelihood, and the tests compare with it. But it loops over the event times in Python,
    which takes 16 s for 5,000 samples, and it has no test of proportional hazards.
    """

    def __init__(self, times: Array, events: Array, x: Array) -> None:
        """``x`` is samples by terms."""
        order = np.lexsort((~events, times))
        times = times[order]
        self.events = events[order]
        self.x = x[order]
        _, self.time_of_event, self.deaths = np.unique(times[self.events], return_inverse=True, return_counts=True)
        # For each event: the first sample that is still at risk, and the number of events that are tied with it.
        self.starts = np.searchsorted(times, times[self.events])
        self.ties = self.deaths[self.time_of_event]
        # By Efron's method, the j-th of d tied events finds j / d of the tied samples gone from the risk set.
        self.gone = (np.flatnonzero(self.events) - self.starts) / self.ties

    def _risk_sets(self, coefficients: Array) -> tuple[Array, Array, Array]:
        """Each sample's relative risk; and for each event, the total risk and the mean of ``x`` in its risk set."""
        risks = np.exp(self.x @ coefficients)
        weighted = risks[:, None] * np.column_stack([np.ones(len(risks)), self.x])
        from_here_on = np.vstack([np.cumsum(weighted[::-1], axis=0)[::-1], np.zeros(weighted.shape[1])])
        of_tied = from_here_on[self.starts] - from_here_on[self.starts + self.ties]
        sums = from_here_on[self.starts] - self.gone[:, None] * of_tied
        return risks, sums[:, 0], sums[:, 1:] / sums[:, :1]

    def loss(self, coefficients: Array) -> float:
        """The negative log likelihood."""
        risks, total_risks, _ = self._risk_sets(coefficients)
        value = float(np.log(total_risks / risks[self.events]).sum())
        return value if np.isfinite(value) else np.inf

    def residuals(self, coefficients: Array) -> Array:
        """Schoenfeld's residuals, events by terms. Their sum is the gradient of the log likelihood."""
        return np.asarray(self.x[self.events] - self._risk_sets(coefficients)[2])

    def information(self, coefficients: Array, weights: Array | float = 1.0) -> Array:
        """The sum over the events of their weight times the covariance of ``x`` in their risk set."""
        risks, total_risks, means = self._risk_sets(coefficients)
        exposure = np.cumsum(np.bincount(self.starts, weights / total_risks, minlength=len(risks)))
        exposure[self.events] -= np.bincount(self.time_of_event, weights * self.gone / total_risks)[self.time_of_event]
        return np.asarray((self.x.T * risks * exposure) @ self.x - (means.T * weights) @ means)

    def maximum(self) -> Array:
        """The estimates, by a trust region. Newton's method alone often overshoots in a small study."""
        found = optimize.minimize(
            self.loss,
            np.zeros(self.x.shape[1]),
            method="trust-exact",
            jac=lambda coefficients: -self.residuals(coefficients).sum(axis=0),
            hess=self.information,
            options={"gtol": 1e-6, "maxiter": 60},
        )
        return np.asarray(found.x)

    def proportional_hazards_p(self, estimates: Array) -> float | None:
        """The global test of Grambsch and Therneau (1994), as ``cox.zph`` in R gives it.

        It is the score test of adding each term times g(t), where g is one minus the pooled Kaplan-Meier curve just
        before t.
        """
        if len(self.deaths) < 2:
            return None
        at_risk = len(self.x) - np.unique(self.starts)
        surviving = np.cumprod(1 - self.deaths / at_risk)
        g = 1 - np.concatenate([[1], surviving[:-1]])[self.time_of_event]
        g -= g.mean()
        score = g @ self.residuals(estimates)
        cross = self.information(estimates, g)
        variance = self.information(estimates, g**2) - cross @ np.linalg.pinv(self.information(estimates)) @ cross
        return float(stats.chi2.sf(score @ np.linalg.pinv(variance) @ score, len(estimates)))
