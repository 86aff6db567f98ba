"""The predictors of ``--method kmeans`` in formats 1 and 2."""

import numpy as np
from scipy import sparse

from bacdl_cli.core.data.dataset import View
from bacdl_cli.core.legacy.zeros import DiscountsZeros
from bacdl_cli.core.methods.predictors.kmeans import CentrePredictor
from bacdl_cli.core.numeric.arrays import Array, Matrix, is_sparse
from bacdl_cli.core.numeric.linalg import unit_length


class UnscaledCentrePredictor(DiscountsZeros, CentrePredictor):
    """In the features' own units."""

    ID = "nearest-centre"

    def scaled(self, r: int, view: View, rows: Array) -> Matrix:
        return view.take(rows).astype(np.float64)


class ZScoreCentrePredictor(DiscountsZeros, CentrePredictor):
    """After a logarithm from ``log_unit``, a factor per feature, and rows of ``row_length``; 0 skips a step."""

    ID = "scaled-nearest-centre"

    def scaled(self, r: int, view: View, rows: Array) -> Matrix:
        x, scaling = view.take(rows).astype(np.float64), dict(self.state["scalings"][r])
        unit, factors, length = (np.asarray(scaling[key]) for key in ("log_unit", "factors", "row_length"))
        if unit:
            x = (x.maximum(0) / float(unit)).log1p() if is_sparse(x) else np.log1p(np.maximum(x, 0) / unit)
        x = x @ sparse.diags_array(factors) if is_sparse(x) else x * factors
        return unit_length(x) * float(length) if length else x
