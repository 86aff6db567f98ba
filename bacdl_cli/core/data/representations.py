"""Ways to measure distances between samples in their views' principal components."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from bacdl_cli.core.data.components import COMPONENTS, Reducer, fit_reducer, reduce_view
from bacdl_cli.core.data.dataset import View
from bacdl_cli.core.data.kinds import NARROW
from bacdl_cli.core.numeric.arrays import Array, row_squares
from bacdl_cli.core.numeric.points import Points


class Representation(TypedDict):
    """One way to measure distances in one view. Stored models hold this."""

    stretch: Array
    """A factor for each of the leading components that it keeps."""
    unit: bool
    centre: Array


def width_of(reducer: Reducer) -> int:
    """The number of features that vary."""
    return int(np.count_nonzero(reducer["scale"]))


def fit_representation(x: Array, width: int, components: int | None, flatten: bool, unit: bool) -> Representation:
    """For these coordinates of a view of ``width`` features.

    ``flatten`` leaves each component the root of its spread, so that the first few do not drown the rest. A view that
    is kept whole is not flattened: its last components are mostly noise, and must stay small. ``unit`` compares
    samples by their angle, unless the view is narrow.
    """
    x, n = x[:, :components], max(len(x), 1)
    variances = row_squares(x.T) / n + np.float32(1e-12)
    stretch = variances**-0.25 if flatten and width > COMPONENTS else np.ones_like(variances)
    stretch /= np.sqrt(variances @ stretch**2)
    found = Representation(stretch=stretch, unit=unit and width > NARROW and x.shape[1] > 1, centre=0 * stretch)
    found["centre"] = _represented(x, found).sum(0) / n
    return found


def represented(points: Points, representations: Sequence[Representation]) -> Points:
    """The points under a representation per view."""
    return points.with_coordinates(list(map(_represented, points.xs, representations)))


def angular_components(view: View, rows: Array, reducer: Reducer | None = None) -> Array:
    """These observed samples in the view's flattened components at unit length, with no column if nothing varies."""
    reducer = reducer or fit_reducer(0, view)[0]
    (at, x), placed = reduce_view(view, reducer, rows), np.zeros((len(rows), reducer["basis"].shape[1]), np.float32)
    if x.size:
        placed[at] = _represented(x, fit_representation(x, width_of(reducer), None, True, True))
    return placed


def _represented(x: Array, representation: Representation) -> Array:
    x = x[:, : len(representation["stretch"])] * representation["stretch"]
    if representation["unit"]:
        x *= (np.maximum(row_squares(x), 1e-12) ** -0.5)[:, None]
    x -= representation["centre"]
    return x
