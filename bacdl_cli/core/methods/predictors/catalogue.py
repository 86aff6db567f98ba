"""Every predictor that a new model can name."""

from typing import Any

from bacdl_cli.core.methods.predictors.base import Predictor
from bacdl_cli.core.methods.predictors.cbg import BipartitePredictor
from bacdl_cli.core.methods.predictors.classifier import ClassifierPredictor
from bacdl_cli.core.methods.predictors.kmeans import CentrePredictor
from bacdl_cli.core.methods.predictors.paper import ReplayPredictor

PREDICTORS: tuple[type[Predictor[Any]], ...] = (
    BipartitePredictor,
    CentrePredictor,
    ClassifierPredictor,
    ReplayPredictor,
)
