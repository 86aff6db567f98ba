"""Ways to measure the distance between two samples in a view's principal components."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from bacdl_cli.core.data.dataset import View
from bacdl_cli.core.data.kinds import NARROW
from bacdl_cli.core.data.pca import COMPONENTS, Reducer, fit_reduction, reduce_view
from bacdl_cli.core.numeric.arrays import Array, row_squares
from bacdl_cli.core.numeric.points import Points


class Representation(TypedDict):
    """One way to measure distances in one view. Stored models hold this."""

    stretch: Array
    """A factor for each of the leading components that are kept."""
    unit: bool
    """Whether each sample is then scaled to length 1, so that only angles count."""
    centre: Array


def fit_representation(
    x: Array, width: int, *, components: int | None = None, flatten: bool = False, unit: bool = False
) -> Representation:
    """A representation for the coordinates ``x`` (samples by components) of a view with ``width`` features.

    ``flatten`` replaces each component's standard deviation by its root, so that the first few do not drown the rest.
    It does not apply to a view that is kept whole, whose last components are mostly noise and must stay small.
    ``unit`` compares samples by their angles. It does not apply to a narrow view, where length is information.
    """
    x = x[:, :components]
    samples = max(len(x), 1)
    variances = row_squares(x.T) / samples + np.float32(1e-12)
    stretch = variances**-0.25 if flatten and width > COMPONENTS else np.ones_like(variances)
    stretch /= np.sqrt(variances @ stretch**2)
    by_angles = unit and width > NARROW and x.shape[1] > 1
    representation = Representation(stretch=stretch, unit=by_angles, centre=np.zeros_like(stretch))
    representation["centre"] = _represented(x, representation).sum(axis=0) / samples
    return representation


def represented(points: Points, representations: Sequence[Representation]) -> Points:
    """The points under one representation per view."""
    return points.with_coordinates(list(map(_represented, points.xs, representations)))


def components_of(view: View, rows: Array, reducer: Reducer | None = None) -> tuple[Array, int]:
    """These observed samples in the view's components, and the number of its features that vary."""
    reducer = reducer or fit_reduction(0, view).reducer
    positions, x = reduce_view(view, reducer, rows)
    components = np.zeros((len(rows), x.shape[1]), np.float32)
    components[positions] = x
    return components, int(np.count_nonzero(reducer["scale"]))


def angles_of(components: Array, width: int) -> Array:
    """The components of a view with ``width`` features, flattened and at unit length."""
    if components.size == 0:
        return components
    return _represented(components, fit_representation(components, width, flatten=True, unit=True))


def _represented(x: Array, representation: Representation) -> Array:
    stretch = representation["stretch"]
    x = x[:, : len(stretch)] * stretch
    if representation["unit"]:
        x *= (np.maximum(row_squares(x), 1e-12) ** -0.5)[:, None]
    x -= representation["centre"]
    return x
