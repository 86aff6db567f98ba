"""The scikit-learn estimator."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted

from bacdl_cli.core.io.memory import from_arrays
from bacdl_cli.core.methods.predictors.base import Prediction
from bacdl_cli.core.methods.settings import Settings, whole
from bacdl_cli.core.model.fit import fit
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.threads import threads

Views = Iterable[Any] | Mapping[str, Any]


class BACDL(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Cluster samples described by several views, some of them missing.

    ``Xs`` is a list of arrays, sparse matrices or data frames, or a dict of them by name, with samples in rows and
    a row of NaN where a sample lacks a view. Data frames are joined by their index.

    Parameters
    ----------
    n_clusters : int or "auto"
        The number of clusters, or estimate it.
    method : {"bacdl", "paper", "cbg", "kmeans"}
    lam, beta, max_iter, tol, without, anchors
        As the flags of ``bacdl cluster``; None is the method's default.
    random_state : int
        The seed; None means 0.
    n_threads : int, optional
        Use at most this many cores.

    Attributes
    ----------
    labels_, confidence_, embedding_
        Per sample; the label is -1 for a sample in no view.
    sample_ids_
        The joined index as text, in the order of ``labels_``; None without data frames.
    n_clusters_, n_iter_, view_weights_, loss_curve_
    k_evidence_
        The candidates' scores, where k was estimated.
    """

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        method: str = "bacdl",
        lam: float | None = None,
        beta: float | None = None,
        max_iter: int | None = None,
        tol: float | None = None,
        without: Sequence[str] = (),
        anchors: int | None = None,
        random_state: int | None = 0,
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.lam = lam
        self.beta = beta
        self.max_iter = max_iter
        self.tol = tol
        self.without = without
        self.anchors = anchors
        self.random_state = random_state
        self.n_threads = n_threads

    def fit(self, Xs: Views, y: Any = None) -> Self:
        """Cluster the samples. ``y`` is ignored."""
        asked = self.get_params()
        del asked["n_threads"]
        settings = Settings(clusters=asked.pop("n_clusters"), seed=asked.pop("random_state") or 0, **asked)
        with threads(self._thread_count()):
            dataset = from_arrays(Xs)
            result = fit(dataset, settings)
        for message in result.warnings:
            warnings.warn(message, stacklevel=2)
        self.model_ = result.model
        self.labels_ = result.prediction.labels
        self.confidence_ = result.prediction.confidence
        self.embedding_ = result.prediction.embedding
        self.sample_ids_ = dataset.ids
        self.n_clusters_ = len(result.sizes)
        self.n_iter_ = result.history.iterations
        self.view_weights_ = result.model.weights
        self.loss_curve_ = [step.loss for step in result.history.steps]
        self.k_evidence_ = result.choice
        return self

    def fit_transform(self, Xs: Views, y: Any = None) -> Array:
        """Fit, and return the samples' embedding."""
        return self.fit(Xs).embedding_

    def predict(self, Xs: Views) -> Array:
        """Labels for new samples, with no refit. Views that all of them lack can be left out of a dict."""
        return self._place(Xs).labels

    def predict_confidence(self, Xs: Views) -> Array:
        """Per new sample, the confidence in its label, from 0 to 1."""
        return self._place(Xs).confidence

    def transform(self, Xs: Views) -> Array:
        """New samples in the fitted embedding."""
        return self._place(Xs).embedding

    def _place(self, Xs: Views) -> Prediction:
        check_is_fitted(self)
        with threads(self._thread_count()):
            return self.model_.predict(from_arrays(Xs))[0]

    def _thread_count(self) -> int | None:
        return None if self.n_threads is None else whole("n_threads", self.n_threads, 1)
