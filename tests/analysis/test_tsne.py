import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold import TSNE

from bacdl_cli.core.analysis.projection import affinities_of, tsne


def divergence(affinities, points):
    kernel = squareform(1 / (1 + pdist(points, "sqeuclidean")))
    linked = affinities > 0
    return affinities[linked] @ np.log(affinities[linked] * kernel.sum() / kernel[linked])


def test_the_layout_is_as_good_as_scikit_learn_s(blobs):
    (x,), _ = blobs(widths=(10,), ratio=0)
    theirs, affinities = TSNE(perplexity=15, random_state=0).fit(x), affinities_of(x, 15)
    assert divergence(affinities, theirs.embedding_) == pytest.approx(theirs.kl_divergence_, rel=0.02)
    assert divergence(affinities, tsne(x, 15)) < 1.1 * theirs.kl_divergence_
