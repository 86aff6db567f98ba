"""The scikit-learn estimator."""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from bacdl_cli.core.data.dataset import Dataset, crossed
from bacdl_cli.core.io.in_memory import from_arrays
from bacdl_cli.core.io.writers.export import Export
from bacdl_cli.core.methods.predictors import Prediction
from bacdl_cli.core.methods.settings import METHODS, Settings, whole
from bacdl_cli.core.model.cohort import Choices, Cohort
from bacdl_cli.core.model.fit import fit
from bacdl_cli.core.model.impute import Imputer
from bacdl_cli.core.model.novelty import unlike_warnings
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import Progress, counted
from bacdl_cli.core.utils.parallel import threads

Views = Iterable[Any] | Mapping[str, Any]

_FLAG = re.compile(r"(?<![\w'-])(-k|--[a-z][a-z-]*[a-z])(?![\w'-])")
_PARAMETERS = {
    "-k": "n_clusters",
    "--seed": "random_state",
    "--lambda": "lam",
    "--kind": "kinds",
    "--threads": "n_threads",
    "--rescale": "rescale=True",
    "--as-is": "as_is=True",
    **{
        f"--{name}": name.replace("-", "_")
        for name in ("method", "beta", "max-iter", "tol", "without", "anchors", "view-weights", "batch", "guide")
    },
}


class _Notes(Progress):
    def __init__(self) -> None:
        self.notes: list[str] = []

    def note(self, message: str) -> None:
        self.notes.append(message)


class BACDL(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Cluster samples described by several views, some of them missing.

    ``Xs`` is a list of arrays, sparse matrices or data frames, or a dict of them by name, with samples in rows and
    a row of NaN where a sample lacks a view. Data frames are joined by their index. It may also be a MuData or an
    AnnData.

    The methods for new samples take ``batch``, ``rescale`` and ``as_is``, as the flags of ``bacdl predict``.

    Parameters
    ----------
    n_clusters : int or "auto"
        The number of clusters, or estimate it; ``"2-8"`` estimates it within that range.
    method : {"bacdl", "paper", "cbg", "kmeans"}
        The default, the algorithm as printed, IMVC-CBG, or k-means on the joined views.
    lam : float, optional
        How hard the shared and the view-specific parts are kept apart. Here and below, None is the method's default.
    beta : float, optional
        How hard the samples are held to the first consensus.
    max_iter : int, optional
        The most iterations.
    tol : float, optional
        The relative change of the loss at which the iterations stop.
    without : sequence of str
        The parts of the model to leave out, for an ablation.
    anchors : int, optional
        The number of anchors of "cbg".
    view_weights : dict, optional
        A factor on the weight of some views, by name; the views of a list are X0, X1, ...
    kinds : dict, optional
        What some views hold, by name, in place of the guess: "counts", "sparse", "amounts", "log", "signed" or
        "scaled".
    random_state : int, RandomState or None
        The seed, or what to draw it from; None is NumPy's global state.
    n_threads : int, optional
        Use at most this many cores.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each sample's cluster, or -1 for a sample that is in no view.
    confidence_ : ndarray of shape (n_samples,)
        From 0 to 1. Under the default method, it is the estimated chance that the label is right.
    embedding_ : ndarray of shape (n_samples, n_dimensions)
        The samples in one space for all views.
    sample_ids_
        The joined index as text, in the order of ``labels_``; None without data frames.
    n_clusters_, n_iter_ : int
        The number of clusters that was used, and the number of iterations.
    view_weights_ : ndarray of shape (n_views,)
        Each view's weight in the loss, which the paper calls a.
    loss_curve_
        The loss at the start and after each iteration.
    cluster_names_
        The guide's classes by label, and then the further clusters; None without a guide.
    groups_
        Per sample, its group among those that gaps separate; -1 if it was not searched. None under another method.
    k_evidence_
        The candidates' scores, where k was estimated.
    """

    # scikit-learn takes any argument that is not called X or y for metadata.
    __metadata_request__fit: ClassVar = {"Xs": UNUSED}
    __metadata_request__predict: ClassVar = {"Xs": UNUSED}
    __metadata_request__transform: ClassVar = {"Xs": UNUSED}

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
        view_weights: Mapping[str, float] | None = None,
        kinds: Mapping[str, str] | None = None,
        random_state: int | np.random.RandomState | None = 0,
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
        self.view_weights = view_weights
        self.kinds = kinds
        self.random_state = random_state
        self.n_threads = n_threads

    def fit(self, Xs: Views, y: Any = None, *, batch: Any = None, guide: Any = None) -> Self:
        """Cluster the samples. ``batch`` gives each a group that the clusters must not follow; ``y`` is ignored.

        ``guide`` has the classes of some samples, and None, NaN, "" or -1 for the others.
        """
        with self._working():
            settings = self._settings()
            dataset = dataset_of(_reusable(Xs), batch, guide=guide, kinds=self.kinds)
            progress = _Notes()
            result = fit(dataset, settings, progress)
            messages = [*dataset.notices, *progress.notes]
            messages += [f"method={self.method} has no {name}; it was ignored" for name in settings.ignored()]
            messages += result.warnings
            self.model_ = result.model.remembering(dataset)
        if about_method := METHODS[self.method].warning:
            messages.append(about_method)
        _warn(messages, stacklevel=3)
        self.labels_ = result.prediction.labels
        self.confidence_ = result.prediction.confidence
        self.embedding_ = result.prediction.embedding
        self.sample_ids_ = dataset.ids
        self.n_clusters_ = len(result.sizes)
        self.cluster_names_ = result.model.names
        self.n_iter_ = result.history.iterations
        self.view_weights_ = result.model.weights
        self.loss_curve_ = [step.loss for step in result.history.steps]
        self.k_evidence_ = result.choice
        self.groups_ = result.groups
        self._n_features_out = self.embedding_.shape[1]
        return self

    def fit_transform(self, Xs: Views, y: Any = None, *, batch: Any = None, guide: Any = None) -> Any:
        """Fit, and return the samples' embedding."""
        Xs = _reusable(Xs)
        self.fit(Xs, batch=batch, guide=guide)
        return self._indexed(self.embedding_.copy(), Xs, self.sample_ids_)

    def predict(self, Xs: Views, *, batch: Any = None, rescale: bool = False, as_is: bool = False) -> Array:
        """Labels for new samples, with no refit. Views that all of them lack can be left out of a dict."""
        return self._predict(_reusable(Xs), batch, rescale, as_is)[0].labels

    def predict_confidence(self, Xs: Views, *, batch: Any = None, rescale: bool = False, as_is: bool = False) -> Array:
        """Per new sample, the confidence in its label, from 0 to 1."""
        return self._predict(_reusable(Xs), batch, rescale, as_is)[0].confidence

    def transform(self, Xs: Views, *, batch: Any = None, rescale: bool = False, as_is: bool = False) -> Any:
        """New samples in the fitted embedding."""
        Xs = _reusable(Xs)
        prediction, dataset = self._predict(Xs, batch, rescale, as_is)
        return self._indexed(prediction.embedding, Xs, dataset.ids)

    def impute(
        self, Xs: Views, *, batch: Any = None, rescale: bool = False, as_is: bool = False, return_mask: bool = False
    ) -> Any:
        """The fitted views of these samples, dense, with every missing view and cell estimated in their own units.

        A dict gives a dict, and data frames give data frames. ``return_mask`` adds the like, true where observed.
        """
        Xs = _reusable(Xs)
        with self._working():
            cohort, dataset = self._cohort(Xs, batch, rescale, as_is)
            export = Export(*Imputer(cohort).complete(dataset))

            def gathered(blocks: Any) -> Any:
                views = {}
                for r, view in enumerate(export.dataset.views):
                    values = np.concatenate(list(blocks(r)))
                    views[view.name] = as_frame(values, Xs, dataset.ids, view.features) if dataset.ids else values
                return views if isinstance(Xs, Mapping) or hasattr(Xs, "mod") else list(views.values())

            complete = gathered(export.blocks)
            result = (complete, gathered(export.cell_blocks)) if return_mask else complete
        _warn([*cohort.notices, *cohort.warnings], 3)
        return result

    def imputation_score(
        self, Xs: Views, *, batch: Any = None, rescale: bool = False, as_is: bool = False
    ) -> dict[str, float]:
        """Per view, the variance that ``impute`` explains in held-out fitted samples that lack what these lack."""
        with self._working():
            cohort, dataset = self._cohort(_reusable(Xs), batch, rescale, as_is)
            explained = Imputer(cohort).explained_of_views(dataset)
        return {
            view.name: score.total if score else np.nan
            for view, (score, _) in zip(self.model_.views, explained, strict=True)
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.dict = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _settings(self) -> Settings:
        asked = self.get_params(deep=False)
        del asked["n_threads"], asked["kinds"]
        seed = asked.pop("random_state")
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = check_random_state(seed).randint(2**31 - 1)
        return Settings(clusters=asked.pop("n_clusters"), seed=seed, **asked)

    def _cohort(self, Xs: Views, batch: Any, rescale: bool, as_is: bool) -> tuple[Cohort, Dataset]:
        check_is_fitted(self)
        dataset = dataset_of(Xs, batch, is_new=True)
        named = isinstance(Xs, Mapping)
        if not named and len(dataset.views) != len(self.model_.views):
            raise InputError(
                f"the list has {counted(len(dataset.views), 'view')}, but the fit had {len(self.model_.views)}; give "
                f"rows of NaN for a missing view, or a dict by name, such as {{{self.model_.views[-1].name!r}: X}}"
            )
        return Cohort.of(self.model_, dataset, Choices(rescale, as_is, named)), dataset

    def _predict(self, Xs: Views, batch: Any, rescale: bool, as_is: bool) -> tuple[Prediction, Dataset]:
        with self._working():
            cohort, dataset = self._cohort(Xs, batch, rescale, as_is)
            prediction = cohort.predict(dataset)
        unlike = unlike_warnings(prediction.unlike, dataset.samples)
        _warn([*dataset.notices, *cohort.notices, *cohort.warnings, *unlike], 4)
        return prediction, dataset

    def _indexed(self, embedding: Array, Xs: Views, ids: Sequence[str] | None) -> Any:
        """``set_output`` finds no index in a list of views, but keeps that of a data frame that it is given."""
        chosen = getattr(self, "_sklearn_output_config", {}).get("transform", sklearn.get_config()["transform_output"])
        return as_frame(embedding, Xs, ids, None) if chosen == "pandas" else embedding

    @contextmanager
    def _working(self) -> Iterator[None]:
        try:
            with threads(None if self.n_threads is None else whole("n_threads", self.n_threads, 1)):
                yield
        except InputError as error:
            raise InputError(in_parameters(str(error))) from None


def _warn(messages: Iterable[str], stacklevel: int) -> None:
    for message in messages:
        warnings.warn(in_parameters(message), stacklevel=stacklevel)


def in_parameters(message: str) -> str:
    """A message with parameters for flags, and without advice that only the command could follow."""
    message = message.replace("a saved run's groups.csv", "groups_")
    first, *advice = message.split("; ")
    kept = [clause for clause in advice if set(_FLAG.findall(clause)) <= _PARAMETERS.keys()]
    message = re.sub(r"(?<=-k) (?=\d)|(?<=--method) (?!takes)", "=", "; ".join([first, *kept]))
    return _FLAG.sub(lambda flag: _PARAMETERS.get(flag[0], flag[0]), message).replace("the flag out", "it out")


def _reusable(Xs: Views) -> Views:
    """The views in something that can be gone through twice."""
    is_container = isinstance(Xs, Mapping | Sequence) or hasattr(Xs, "ndim") or hasattr(Xs, "obs_names")
    if is_container or not isinstance(Xs, Iterable):
        return Xs
    return list(Xs)


def dataset_of(Xs: Views, batch: Any, is_new: bool = False, guide: Any = None, kinds: Any = None) -> Dataset:
    """The views, and per sample its batch: a series by its index where the views are data frames, else by position."""
    dataset = from_arrays(Xs, is_new, kinds)
    if guide is not None:
        levels = _levels("guide", guide, hasattr(guide, "iloc"), Xs, dataset)
        dataset = replace(dataset, guide=np.where(levels == "-1", "", levels))
    if batch is None:
        return dataset
    import pandas as pd

    if np.ndim(batch) not in (1, 2):
        raise InputError("batch takes one value per sample, or a table with a column for each grouping")
    columns = [batch] if np.ndim(batch) == 1 else [column for _, column in pd.DataFrame(batch).items()]
    by_index = isinstance(batch, pd.Series | pd.DataFrame)
    return replace(dataset, batches=crossed([_levels("batch", column, by_index, Xs, dataset) for column in columns]))


def _levels(name: str, values: Any, by_index: bool, Xs: Views, dataset: Dataset) -> Array:
    import pandas as pd

    names = pd.Series(values).astype(object).infer_objects().convert_dtypes().astype("string").fillna("")
    if dataset.ids and by_index:
        names.index = names.index.map(str)
        if not names.index.is_unique:
            raise InputError(f"{name} repeats a sample in its index")
        names = names.reindex(list(dataset.ids), fill_value="")
    elif any(tuple(map(str, frame.index)) != dataset.ids for frame in _frames(Xs)):
        raise InputError(f"the data frames' indexes differ, so {name} must be a series with the samples as its index")
    elif len(names) != dataset.samples:
        raise InputError(f"{name} has {len(names)} values for {dataset.samples} samples")
    return np.array(names.tolist(), str)


def as_frame(values: Array, Xs: Views, ids: Sequence[str] | None, columns: Sequence[Any] | None) -> Any:
    """A row per sample, under the index that the data frames among the views gave it."""
    import pandas as pd

    frames = _frames(Xs)
    given = {str(label): label for frame in frames for label in frame.index}
    index = pd.Index([given.get(name, name) for name in ids]).set_names(frames[0].index.names) if ids else None
    headers = {str(label): label for frame in frames for label in frame.columns}
    return pd.DataFrame(values, index, None if columns is None else [headers.get(name, name) for name in columns])


def _frames(Xs: Views) -> list[Any]:
    return [x for x in (Xs.values() if isinstance(Xs, Mapping) else Xs) if hasattr(x, "columns")]
