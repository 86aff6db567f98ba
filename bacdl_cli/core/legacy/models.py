"""Models of earlier formats as today's state. The numbers here are those of the release that wrote them."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bacdl_cli.core.legacy.predictors import (
    AnchorWalkPredictor,
    OldBipartitePredictor,
    OldReplayPredictor,
    PrototypePredictor,
    UnscaledCentrePredictor,
    ZScoreCentrePredictor,
)
from bacdl_cli.core.methods.predictors import Predictor
from bacdl_cli.core.numeric.arrays import Array

State = dict[str, Any]
PREDICTORS: tuple[type[Predictor[Any]], ...] = (
    AnchorWalkPredictor,
    OldBipartitePredictor,
    OldReplayPredictor,
    PrototypePredictor,
    UnscaledCentrePredictor,
    ZScoreCentrePredictor,
)


def upgraded(version: int, outline: State, state: State, stored: Mapping[str, Array]) -> State:
    """The state of a model of this format version, as today's format has it."""
    if version < 2:
        state = _from_format_1(outline, stored)
    if version < 3:
        state = _from_format_2(state)
    return _from_format_3(state)


def _from_format_3(state: State) -> State:
    """Its scalings had no detection limit, no long tails and plain totals, and it filled no cell by regression."""
    predictor = state["predictor"]["state"] if state["predictor"] else {}
    sources = predictor.get("encoder", predictor).get("sources", [])
    for scaling in itertools.chain(*sources, predictor.get("scalings", [])):
        if scaling and "profile" in scaling:
            scaling.update(detection_limit=None, size_weights=None, loadings=None)
            scaling.update(long_tailed=np.zeros(0, np.int64), cofactors=np.zeros(0))
    return state


def _from_format_2(state: State) -> State:
    """Only the default method's predictor had settled the views' kinds and rows of zeros."""
    predictor = state["predictor"]
    is_default = predictor and predictor["id"] == PrototypePredictor.ID
    sources = predictor["state"]["encoder"]["sources"] if is_default else []
    views = [view | {"zero_rows": "observed", "kind": "signed"} for view in state["views"]]
    for reducer in itertools.chain(*sources):
        zero_rows = "missing" if reducer["zero_is_missing"] else "observed"
        views[reducer["view"]] |= {"zero_rows": zero_rows, "kind": reducer["kind"]}
    correction = state["correction"] and state["correction"] | {
        "views": list(map(_effects, state["correction"]["views"]))
    }
    return state | {"views": views, "correction": correction}


def _effects(old: State) -> State:
    """Batches were corrected as one cluster, and at each sample's own depth."""
    depth = np.zeros(len(old["seen"]))
    return old | {"clusters": old["centre"][None], "within": old["variance"], "by_depth": False, "depth": depth}


def _from_format_1(outline: State, stored: Mapping[str, Array]) -> State:
    """As format 2 has it. Format 1 names an array by its bare key, and leaves out the constants of its code."""

    def resolved(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: resolved(entry) for name, entry in value.items()}
        if isinstance(value, list):
            return list(map(resolved, value))
        return stored[value] if isinstance(value, str) and value.startswith("model.") else value

    name, convert = _CONVERSIONS[outline["method"]]
    return {
        **{key: outline[key] for key in ("method", "normalized", "suffix")},
        "views": [_view(view, stored) for view in outline["views"]],
        "predictor": {"id": name, "state": convert(resolved(outline["placer"])) | {"narrow": 8}},
        "correction": None,
        "reference": None,
    }


def _view(old: State, stored: Mapping[str, Array]) -> State:
    """Names from a MATLAB char matrix were kept with their padding."""
    features = old["features"] and [name.rstrip(" ") for name in old["features"]]
    return {"name": old["name"].rstrip(" "), "features": features, "fill": stored[old["fill"]]}


def _rounds(old: State) -> State:
    rounds = [step | {"solvers": [solver | {"floor": 1e-15} for solver in step["solvers"]]} for step in old["rounds"]]
    return old | {"rounds": rounds}


def _bacdl(old: State) -> State:
    encoder = old["encoder"]
    return {
        **{key: encoder[key] for key in ("dimensions", "anchor_memberships", "centres", "whitenings", "totals")},
        **encoder["anchors"],
        "reducers": [reducer.pop("fences") | reducer for reducer in encoder["reducers"]],
        "membership_power": 0.7,
        "walk_share": 2.0,
        "softness": 0.6,
        "rounds": _rounds(old["frozen"]),
        "weights": old["factors"]["a"],
    }


def _paper(old: State) -> State:
    kept = {key: old[key] for key in ("scalings", "centres")}
    return {**kept, **old["dice"], "rounds": _rounds(old["frozen"]), "weights": old["factors"]["a"]}


def _cbg(old: State) -> State:
    factors = old.pop("factors")
    return {"weights": factors.pop("alpha"), **factors, **old}


def _kmeans(old: State) -> State:
    return old | {"weights": np.full(len(old["means"]), 1 / len(old["means"]))}


_CONVERSIONS: dict[str, tuple[str, Callable[[State], State]]] = {
    "bacdl": ("anchor-walk", _bacdl),
    "paper": ("replay", _paper),
    "cbg": ("bipartite-graph", _cbg),
    "kmeans": ("nearest-centre", _kmeans),
}
