"""Between Python's objects and a dataset, and from the command's wording to the estimator's."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bacdl_cli.core.data.dataset import Dataset, crossed
from bacdl_cli.core.io.memory import from_arrays
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError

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


def in_parameters(message: str) -> str:
    """A message with parameters for flags, and without advice that only the command could follow."""
    message = message.replace("a saved run's groups.csv", "groups_")
    first, *advice = message.split("; ")
    kept = [clause for clause in advice if set(_FLAG.findall(clause)) <= _PARAMETERS.keys()]
    message = re.sub(r"(?<=-k) (?=\d)|(?<=--method) (?!takes)", "=", "; ".join([first, *kept]))
    return _FLAG.sub(lambda flag: _PARAMETERS.get(flag[0], flag[0]), message).replace("the flag out", "it out")


def held(Xs: Views) -> Views:
    """The views in something that can be gone through twice."""
    if hasattr(Xs, "obs_names"):
        return Xs
    plain = isinstance(Xs, Mapping | Sequence) or not isinstance(Xs, Iterable) or hasattr(Xs, "ndim")
    return Xs if plain else list(Xs)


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
