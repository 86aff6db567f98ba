"""What a user's method gets, and the labels that it gives back."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.data.digest import digest
from bacdl_cli.core.data.sample import copy_of
from bacdl_cli.core.io.writers.targets import write_dataset
from bacdl_cli.core.model.batches import without_batches
from bacdl_cli.core.model.derived import derived
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.numeric.linalg import dense
from bacdl_cli.core.sweep.meter import Cost
from bacdl_cli.core.sweep.outside.identity import require_unchanged
from bacdl_cli.core.sweep.outside.launch import STDOUT, MethodFailed, call_python, exchange_folder, launch
from bacdl_cli.core.sweep.outside.user_method import UserMethod
from bacdl_cli.core.utils.limits import require_memory
from bacdl_cli.core.utils.wording import counted, sized

_BYTES_A_LABEL = 1024
"""Output beyond this is not read."""


@dataclass(frozen=True, eq=False)
class Answer:
    """A user's method's result."""

    labels: Array
    """Per sample of the dataset: from 0, or -1 for one in no cluster."""
    cost: Cost
    warnings: list[str]


def cluster_with(method: UserMethod, dataset: Dataset, k: int, seed: int, cores: int) -> Answer:
    """Run the method on the observed values alone, in shuffled rows, and put its labels back in order."""
    # Seeded by the data in their true order too, so that the seed which the method gets does not undo the shuffle.
    rng = np.random.default_rng([seed, int(digest(dataset), 16)])
    rows = rng.permutation(np.flatnonzero(dataset.mask.any(1)))
    require_unchanged(method)
    with exchange_folder() as place:
        ask = _ask_command if method.words else _ask_python
        answer = ask(method, _anonymous(without_batches(dataset, k), rows), k, seed, cores, place)
    require_unchanged(method)
    labels = np.full(dataset.samples, -1, np.int32)
    labels[rows] = _numbered(answer.labels, len(rows))
    return replace(answer, labels=labels, warnings=[*_doubts(labels[rows], k), *answer.warnings])


def _anonymous(dataset: Dataset, rows: Array) -> Dataset:
    """Without names, and with the gaps filled."""
    views = [derived(view, view.take, view.width, view.row_cost) for view in dataset.views]
    views = [replace(view, features=None, fill=None) for view in views]
    return copy_of(Dataset(tuple(views), normalized=dataset.normalized), rows)


def _ask_python(method: UserMethod, dataset: Dataset, k: int, seed: int, cores: int, place: Path) -> Answer:
    cells = dataset.samples * sum(view.width for view in dataset.views)
    require_memory(16.0 * cells, "handing over the views as dense arrays", "--command gets sparse views as they are")
    np.savez(place / "views.npz", *map(_with_nan_rows, dataset.views))
    (place / "parameters.json").write_text(json.dumps(dict(method.parameters)), encoding="utf-8")
    answer, cost = call_python(method, place, cores, k, seed)
    if "error" in answer:
        raise MethodFailed(answer["error"])
    return Answer(np.load(place / "labels.npy"), replace(cost, seconds=answer["seconds"]), answer["warnings"])


def _with_nan_rows(view: View) -> Array:
    values = np.full((len(view.observed), view.width), np.nan)
    values[view.observed] = dense(view.take(np.flatnonzero(view.observed)))
    return values


def _ask_command(method: UserMethod, dataset: Dataset, k: int, seed: int, cores: int, place: Path) -> Answer:
    given, written = place / "input.mat", place / "labels.txt"
    write_dataset(dataset, given)
    values = {"input": given, "output": written, "k": k, "seed": seed, **dict(method.parameters)}
    words = [re.sub(r"\{(\w+)\}", lambda match: str(values.get(match[1], match[0])), word) for word in method.words]
    cost = launch(method, words, place, cores)
    if not any("{output}" in word for word in method.words):
        written = place / STDOUT
    elif not written.exists():
        raise MethodFailed("it wrote no file at {output}")
    if written.stat().st_size > _BYTES_A_LABEL * dataset.samples:
        raise MethodFailed(f"it gave {written.stat().st_size:,} bytes, far more than {dataset.samples} labels")
    lines = list(map(str.strip, written.read_text(encoding="utf-8-sig", errors="backslashreplace").splitlines()))
    return Answer(np.array([_number(line) for line in lines if line]), cost, [])


def _number(line: str) -> float:
    try:
        return float(line)
    except ValueError:
        raise MethodFailed(
            f"its line {line[:60]!r} is no label; print messages on standard error, or write the labels to {{output}}"
        ) from None


def _numbered(found: Array, samples: int) -> Array:
    """Whole numbers of any range as 0, 1, 2...; a negative one means no cluster."""
    if found.dtype.kind not in "biuf":
        raise MethodFailed(f"its labels are {'text' if found.dtype.kind in 'US' else found.dtype}, not whole numbers")
    if found.shape not in ((samples,), (samples, 1), (1, samples)):
        gave = counted(found.size, "label") if found.ndim < 2 else f"an array of {sized(found.shape)}"
        raise MethodFailed(f"it gave {gave} for {samples} samples")
    found = found.ravel()
    if found.dtype.kind == "f" and len(odd := found[~np.isfinite(found) | (found != np.round(found))]):
        raise MethodFailed(f"its labels are not whole numbers: one is {odd[0]:g}")
    if (found < 0).all():
        raise MethodFailed("its labels are all negative, which puts no sample in a cluster")
    return np.where(found < 0, -1, np.searchsorted(np.unique(found[found >= 0]), found))


def _doubts(labels: Array, k: int) -> list[str]:
    clusters, left_out = int(labels.max()) + 1, int((labels < 0).sum())
    said = []
    if clusters < k:
        said.append(f"only {clusters} of the {k} clusters have samples")
    if clusters > k:
        said.append(f"the method gave {clusters} clusters where k is {k}")
    if left_out:
        said.append(f"the method left {counted(left_out, 'sample')} in no cluster, which counts as wrong")
    return said
