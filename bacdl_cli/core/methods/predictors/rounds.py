"""BACDL's equations 8 and 18 with the factors fixed, as part of a predictor's state."""

from typing import Any

from bacdl_cli.core.solvers.fixed import FixedFactorSolver, Mixer, Round, RowSolver


def rounds_state(solver: FixedFactorSolver) -> dict[str, Any]:
    """All that the solver needs."""

    def mixer(own: Mixer) -> dict[str, Any]:
        return {"turns": own.turns, "whitening": own.whitening}

    def rows(own: RowSolver) -> dict[str, Any]:
        return {"wA": own.wA, "wAA": own.wAA, "toward": own.toward, "repeats": own.repeats, "floor": own.floor}

    rounds = [{"solvers": list(map(rows, step.solvers)), "mixer": mixer(step.mixer)} for step in solver.rounds]
    return {"first": mixer(solver.first), "rounds": rounds, "sweeps": solver.sweeps}


def rounds_solver(state: dict[str, Any]) -> FixedFactorSolver:
    """Undo ``rounds_state``."""

    def mixer(own: dict[str, Any]) -> Mixer:
        return Mixer(own["turns"], own["whitening"])

    def rows(own: dict[str, Any]) -> RowSolver:
        return RowSolver(own["wA"], own["wAA"], own["toward"], own["repeats"], own["floor"])

    rounds = [Round(list(map(rows, step["solvers"])), mixer(step["mixer"])) for step in state["rounds"]]
    return FixedFactorSolver(mixer(state["first"]), rounds, state["sweeps"])
