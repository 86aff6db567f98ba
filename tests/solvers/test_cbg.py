"""IMVC-CBG's steps against their closed forms, written with features by samples and an explicit H_p."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize

from bacdl_cli.core.solvers import cbg
from bacdl_cli.core.solvers.base import Block

N, K = 20, 3


def polar(x):
    return linalg.polar(x)[0]


def on_simplex(point):
    shift = optimize.brentq(lambda t: np.maximum(point - t, 0).sum() - 1, point.min() - 2, point.max(), xtol=1e-14)
    return np.maximum(point - shift, 0)


def problem(seed, m, widths):
    rng = np.random.default_rng(seed)
    mask = np.column_stack([np.ones(N, bool), rng.random(N) < 0.6])
    X = [rng.standard_normal((d, N)) * seen for d, seen in zip(widths, mask.T, strict=True)]
    W = [polar(rng.standard_normal((d, K))) for d in widths]
    factors = cbg.Factors(W, polar(rng.standard_normal((K, m))), np.array([0.7, 0.3]), 0.2)
    views = [[Block.of(np.flatnonzero(seen), x.T[seen])] for x, seen in zip(X, mask.T, strict=True)]
    return X, [np.diag(seen * 1.0) for seen in mask.T], cbg.Solver(views, mask, factors)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("m", "widths"), [(3, (6, 5)), (7, (6, 5)), (3, (6, 2))])
def test_an_iteration_equals_the_four_closed_forms(seed, m, widths):
    X, H, solver = problem(seed, m, widths)
    solver.start()
    A, alpha, Z = solver.factors.A, solver.factors.alpha, solver.Z.T
    step, both = solver.iterate(1), (0, 1)

    W = [polar(X[p] @ Z.T @ A.T) for p in both]
    A = polar(sum(alpha[p] ** 2 * W[p].T @ X[p] @ Z.T for p in both))
    targets = sum(alpha[p] ** 2 * A.T @ W[p].T @ X[p] for p in both)
    targets /= 0.2 + sum(alpha[p] ** 2 * np.diag(H[p]) for p in both)
    Z = np.column_stack([on_simplex(target) for target in targets.T])
    norms = np.array([np.linalg.norm(X[p] - W[p] @ A @ Z @ H[p]) for p in both])
    alpha = 1 / norms / np.sum(1 / norms)

    f = solver.factors
    for found, expected in zip((*f.W, f.A, solver.Z.T, f.alpha), (*W, A, Z, alpha), strict=True):
        assert_allclose(found, expected, atol=1e-8)
    assert step.loss == pytest.approx(alpha**2 @ norms**2 + 0.2 * np.sum(Z**2))


def test_with_k_anchors_step_3_is_the_exact_minimum():
    X, H, solver = problem(0, K, (6, 5))
    solver.start()
    f = solver.factors
    for i in range(N):

        def loss(z, i=i):
            errors = [H[p][i, i] * np.sum((X[p][:, i] - f.W[p] @ f.A @ z) ** 2) for p in (0, 1)]
            return f.alpha**2 @ errors + f.lam * z @ z

        simplex = {"bounds": [(0, 1)] * K, "constraints": {"type": "eq", "fun": lambda z: z.sum() - 1}}
        assert_allclose(solver.Z[i], optimize.minimize(loss, np.full(K, 1 / K), tol=1e-12, **simplex).x, atol=1e-5)
