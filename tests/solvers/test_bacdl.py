"""The solver against the paper's equations, transcribed with an explicit G_r and features by samples."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bacdl_cli.core.io.in_memory import from_arrays
from bacdl_cli.core.methods.base import prepare
from bacdl_cli.core.methods.default.ensemble import consensus_solver
from bacdl_cli.core.methods.settings import ABLATIONS, Settings
from bacdl_cli.core.solvers import base as loop
from bacdl_cli.core.solvers import updates
from bacdl_cli.core.solvers.bacdl import Objective, Solver
from bacdl_cli.core.solvers.base import Block
from bacdl_cli.core.utils.messages import SILENT, Step

N, K, WIDTHS = 23, 3, (5, 8, 2)
VIEWS = range(len(WIDTHS))
seeds = pytest.mark.parametrize("seed", range(4))


def columns(x):
    return x / x.sum(0)


def polar(x):
    u, _, vt = np.linalg.svd(x, full_matrices=False)
    return u @ vt


def state(seed):
    """A random point within the constraints. X_r holds values for missing samples too, which G_r must hide."""
    rng = np.random.default_rng(seed)
    s = SimpleNamespace(lam=0.7, beta=0.3)
    s.seen = [np.sort(rng.permutation(N)[:count]) for count in (N, 15, 9)]
    s.G = [np.eye(N)[:, seen] for seen in s.seen]
    s.X = [columns(rng.random((d, N))) for d in WIDTHS]
    s.P, s.Cr = ([columns(rng.random((d, K))) for d in WIDTHS] for _ in range(2))
    s.C, s.D = columns(rng.random((K, K))), columns(rng.random((2 * K, K)))
    s.Er = [columns(rng.random((K, N))).T.copy() for _ in VIEWS]
    s.F = [polar(np.eye(K) + 0.3 * rng.standard_normal((K, K))) for _ in VIEWS]
    s.a, s.b = columns(rng.random(3)), np.sqrt(columns(rng.random(3)))
    s.E = eq18(s)
    return s


def L(s, r):
    return np.hstack([s.P[r] @ s.C, s.Cr[r]])


def A(s, r):
    return L(s, r) @ s.D


def B(s, r):
    return s.a[r] ** 2 * s.G[r] @ s.G[r].T


def K_hat(s, r):
    return s.G[r] @ s.G[r].T @ s.Er[r] @ s.D[:K].T


def residual(s, r):
    return np.linalg.norm(s.X[r] @ s.G[r] - A(s, r) @ s.Er[r].T @ s.G[r]) ** 2


def terms(s):
    return {
        "reconstruction": sum(s.a[r] ** 2 * residual(s, r) for r in VIEWS),
        "alienation": s.lam * sum(np.sum(s.P[r] @ s.C * s.Cr[r]) for r in VIEWS),
        "consensus": -s.beta * np.trace(s.E.T @ sum(s.b[r] * s.Er[r] @ s.F[r] for r in VIEWS)),
    }


def eq8(s, r):
    C = s.E @ s.F[r].T
    above = B(s, r) @ s.X[r].T @ A(s, r) + s.beta / 2 * s.b[r] * (abs(C) + C) / 2
    below = B(s, r) @ s.Er[r] @ A(s, r).T @ A(s, r) + s.beta / 2 * s.b[r] * (abs(C) - C) / 2
    return s.Er[r] * np.sqrt(above / (below + updates.GUARD))


def eq11(s):
    above = sum(s.a[r] ** 2 * s.P[r].T @ s.X[r] @ K_hat(s, r) for r in VIEWS)
    below = sum(s.a[r] ** 2 * s.P[r].T @ A(s, r) @ s.Er[r].T @ K_hat(s, r) for r in VIEWS)
    return s.C * np.sqrt(above / (below + s.lam / 2 * sum(s.P[r].T @ s.Cr[r] for r in VIEWS)))


def eq13(s, r):
    right = B(s, r) @ s.Er[r] @ s.D[K:].T
    return s.Cr[r] * np.sqrt(s.X[r] @ right / (A(s, r) @ s.Er[r].T @ right + s.lam / 2 * s.P[r] @ s.C))


def eq15(s):
    above = sum(L(s, r).T @ s.X[r] @ B(s, r) @ s.Er[r] for r in VIEWS)
    below = sum(L(s, r).T @ L(s, r) @ s.D @ s.Er[r].T @ B(s, r) @ s.Er[r] for r in VIEWS)
    return s.D * np.sqrt(above / below)


def eq17(s, r):
    right = s.a[r] ** 2 * K_hat(s, r) @ s.C.T
    return s.P[r] * np.sqrt(s.X[r] @ right / (A(s, r) @ s.Er[r].T @ right + s.lam / 2 * s.Cr[r] @ s.C.T))


def eq18(s):
    return polar(sum(s.b[r] * s.Er[r] @ s.F[r] for r in VIEWS))


def eq19(s, r):
    return polar(s.Er[r].T @ s.E)


def eq21(s):
    return columns(np.array([1 / residual(s, r) for r in VIEWS]))


def eq23(s):
    traces = np.array([np.trace(s.E.T @ s.Er[r] @ s.F[r]) for r in VIEWS])
    return traces / np.sqrt(np.sum(traces**2))


def per_view(equation):
    return lambda s: [equation(s, r) for r in VIEWS]


# In the order of Algorithm 1: the block, its equation, and its normalisation.
ALGORITHM = {
    "Er": (per_view(eq8), lambda Er: [columns(x.T).T for x in Er]),
    "C": (eq11, columns),
    "Cr": (per_view(eq13), lambda Cr: list(map(columns, Cr))),
    "D": (eq15, columns),
    "P": (per_view(eq17), lambda P: list(map(columns, P))),
    "E": (eq18, copy.copy),
    "F": (per_view(eq19), copy.copy),
    "a": (eq21, copy.copy),
    "b": (eq23, copy.copy),
}


def factors(s):
    return copy.deepcopy(updates.Factors(s.P, s.C, s.Cr, s.D, s.F, s.a, s.b))


def ours(s, block):
    f, w = factors(s), s.a**2
    observed = [np.isin(np.arange(N), seen)[:, None] for seen in s.seen]
    kept = [Er * seen for Er, seen in zip(s.Er, observed, strict=True)]
    m = [updates.Moments(w[r], s.X[r] @ kept[r], kept[r].T @ kept[r]) for r in VIEWS]

    def rows(r):
        pull, wA = s.beta / 2 * s.b[r] * s.E @ s.F[r].T, w[r] * f.A(r)
        present = updates.sample_clusters(s.Er[r], s.X[r].T @ wA, f.A(r).T @ wA, pull)
        return np.where(observed[r], present, updates.sample_clusters(s.Er[r], 0, np.zeros((K, K)), pull))

    return {
        "Er": lambda: [rows(r) for r in VIEWS],
        "C": lambda: updates.shared(f, m, s.lam),
        "Cr": lambda: [updates.specific(f, r, m[r], s.lam) for r in VIEWS],
        "D": lambda: updates.association(f, m),
        "P": lambda: [updates.guidance(f, r, m[r], s.lam) for r in VIEWS],
        "E": lambda: updates.consensus(f, s.Er)[0],
        "F": lambda: [updates.rotation(Er.T @ s.E) for Er in s.Er],
        "a": lambda: updates.view_weights(np.array([residual(s, r) for r in VIEWS])),
        "b": lambda: updates.cluster_weights(np.array([np.vdot(s.Er[r].T @ s.E, s.F[r]) for r in VIEWS])),
    }[block]()


def solver_at(s, without=()):
    views = [[Block.of(rows, s.X[r].T[rows]) for rows in np.array_split(s.seen[r], 2)] for r in VIEWS]
    return Solver(views, factors(s), copy.deepcopy(s.Er), Objective(np.ones(3), s.lam, s.beta, without))


def flat(block):
    return np.concatenate([np.ravel(part) for part in block])


@seeds
@pytest.mark.parametrize("block", ALGORITHM)
def test_an_update_equals_its_equation(block, seed):
    s = state(seed)
    if block == "b":  # As in Algorithm 1, where this keeps the traces positive.
        s.F = per_view(eq19)(s)
    assert_allclose(flat(ours(s, block)), flat(ALGORITHM[block][0](s)), rtol=1e-8, atol=1e-10)


@seeds
@pytest.mark.parametrize("block", ALGORITHM)
def test_an_update_lowers_the_loss_before_its_normalisation(block, seed):
    s = state(seed)
    s.E = polar(s.E + 0.1 * np.random.default_rng(seed).standard_normal(s.E.shape))
    before = sum(terms(s).values())
    new = ours(s, block)
    if block == "Er":  # A missing row has no least loss, and would fall by 1e15.
        new = [np.where(G.any(1)[:, None], x, old) for G, x, old in zip(s.G, new, s.Er, strict=True)]
    setattr(s, block, new)
    assert sum(terms(s).values()) < before


@seeds
def test_iterations_and_their_losses_equal_algorithm_1(seed):
    s = state(seed)
    solver = solver_at(s)
    assert solver.start().terms == pytest.approx(terms(s))
    for iteration in (1, 2, 3):
        step = solver.iterate(iteration)
        for block, (equation, normalise) in ALGORITHM.items():
            setattr(s, block, normalise(equation(s)))
            found = getattr(solver if block in ("Er", "E") else solver.factors, block)
            assert_allclose(flat(found), flat(getattr(s, block)), atol=1e-7, err_msg=block)
        assert step.terms == pytest.approx(terms(s))


@pytest.mark.parametrize("part", ["none", *ABLATIONS])
@pytest.mark.parametrize(("name", "lam", "beta"), [("bacdl", 1, 0.1), ("bacdl", 100, 100), ("paper", 0.01, 100)])
def test_the_constraints_and_theorem_4_hold_after_every_iteration(blobs, name, lam, beta, part):
    dataset, settings = from_arrays(blobs()[0]), Settings(name, lam=lam, beta=beta, without=part).effective()
    prepared = prepare(name, dataset, K, 0, SILENT)
    if name == "paper":
        solver = prepared.solver(settings, np.random.default_rng(0))
    else:
        solver = consensus_solver(prepared.subsample, prepared.ensemble, settings)
    for iteration in range(1, 9):
        step, f = solver.iterate(iteration), solver.factors
        for block in (f.C, f.D, *f.P, *f.Cr, *(f.L(r) for r in VIEWS), f.a, f.b**2):
            assert block.min() >= 0
            assert_allclose(block.sum(0), 1, atol=1e-5)
        for Er, view in zip(solver.Er, solver.views, strict=True):
            assert Er.min() >= 0
            assert_allclose(Er[np.concatenate([block.rows for block in view])].sum(1), 1, atol=1e-5)
        for orthonormal in (solver.E, *f.F):
            assert_allclose(orthonormal.T @ orthonormal, np.eye(K), atol=1e-5)
        assert f.b.min() >= 0
        # The bound is -beta sqrt(v n k), and the flag is in units of 1 / sqrt(v n k).
        assert step.loss >= -beta


@pytest.mark.parametrize(
    ("part", "holds"),
    [
        ("shared", lambda f, step, s: not f.D_shared.any()),
        ("specific", lambda f, step, s: not f.D_specific.any()),
        ("alienation", lambda f, step, s: step.terms["alienation"] == 0),
        ("consensus", lambda f, step, s: step.terms["consensus"] == 0 and np.array_equal(f.b, s.b)),
        ("rotation", lambda f, step, s: np.array_equal(f.F, s.F)),
        ("view-weights", lambda f, step, s: np.array_equal(f.a, s.a)),
        ("cluster-weights", lambda f, step, s: np.array_equal(f.b, s.b)),
    ],
)
def test_an_ablation_switches_off_its_part(part, holds):
    s = state(0)
    for without in ((part,), ()):
        solver = solver_at(s, without)
        step = [solver.iterate(i) for i in (1, 2)][-1]
        assert holds(solver.factors, step, s) == bool(without)


@pytest.mark.parametrize(
    ("losses", "iterations", "converged"),
    [([-1, -2, -2.001, -9], 2, True), ([1, 2, 3, 4, 4], 3, False), ([5, 5, 1, 0], 1, True)],
)
def test_the_stop_compares_absolute_values(losses, iterations, converged):
    def iterate(i):
        return Step(i, {"loss": losses[i]}, ())

    history = loop.run(SimpleNamespace(start=lambda: iterate(0), iterate=iterate), 3, 1e-3, SILENT)
    assert (history.iterations, history.converged) == (iterations, converged)


def test_e_stays_orthonormal_when_the_votes_lose_rank():
    s = state(0)
    s.Er = [np.tile([0.5, 0.5, 0], (N, 1)) for _ in VIEWS]
    E = ours(s, "E")
    assert_allclose(E.T @ E, np.eye(K), atol=1e-9)
