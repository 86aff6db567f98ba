"""Every predictor that a stored model can name."""

from typing import Any

from bacdl_cli.core.methods.predictors.anchor_walk import AnchorWalkPredictor
from bacdl_cli.core.methods.predictors.base import Predictor
from bacdl_cli.core.methods.predictors.cbg import BipartitePredictor
from bacdl_cli.core.methods.predictors.kmeans import CentrePredictor, ScaledCentrePredictor
from bacdl_cli.core.methods.predictors.paper import ReplayPredictor
from bacdl_cli.core.methods.predictors.prototypes import PrototypePredictor

_ALL: list[type[Predictor[Any]]] = [
    AnchorWalkPredictor,
    BipartitePredictor,
    CentrePredictor,
    PrototypePredictor,
    ReplayPredictor,
    ScaledCentrePredictor,
]
PREDICTORS = {kind.ID: kind for kind in _ALL}
