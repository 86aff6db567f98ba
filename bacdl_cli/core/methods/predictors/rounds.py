"""BACDL's equations 8 and 18 with the factors fixed, as part of a predictor's state."""

from typing import Any

from bacdl_cli.core.solvers.fixed import FixedFactorSolver, Mixer, Round, RowSolver


def rounds_state(solver: FixedFactorSolver) -> dict[str, Any]:
    """All that the solver needs."""

    def mixer(part: Mixer) -> dict[str, Any]:
        return {"turns": part.turns, "whitening": part.whitening}

    def rows(part: RowSolver) -> dict[str, Any]:
        return {"wA": part.wA, "wAA": part.wAA, "toward": part.toward, "repeats": part.repeats, "floor": part.floor}

    rounds = [{"solvers": list(map(rows, step.solvers)), "mixer": mixer(step.mixer)} for step in solver.rounds]
    return {"first": mixer(solver.first), "rounds": rounds, "sweeps": solver.sweeps}


def rounds_solver(state: dict[str, Any]) -> FixedFactorSolver:
    """Undo ``rounds_state``."""

    def mixer(stored: dict[str, Any]) -> Mixer:
        return Mixer(stored["turns"], stored["whitening"])

    def rows(stored: dict[str, Any]) -> RowSolver:
        return RowSolver(stored["wA"], stored["wAA"], stored["toward"], stored["repeats"], stored["floor"])

    rounds = [Round(list(map(rows, step["solvers"])), mixer(step["mixer"])) for step in state["rounds"]]
    return FixedFactorSolver(mixer(state["first"]), rounds, state["sweeps"])
