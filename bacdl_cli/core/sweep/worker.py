"""What a worker does: one run after another, reusing what the last one left. No fit sees labels or the folder."""

import importlib
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import Any, TypeVar

from bacdl_cli.core.analysis.stability import stability
from bacdl_cli.core.data.dataset import Dataset, digest
from bacdl_cli.core.data.missing import hide_views, missing_shares
from bacdl_cli.core.methods.default.warnings import check_data
from bacdl_cli.core.methods.settings import AUTO
from bacdl_cli.core.model.batches import without_batches
from bacdl_cli.core.model.fit import Fit, PreparedFit, count_clusters, follows_missing_pattern
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.sweep.external import cluster_with
from bacdl_cli.core.sweep.inputs import DataFiles, Outline
from bacdl_cli.core.sweep.meter import Cost, memory_in_use, metered
from bacdl_cli.core.sweep.plan import Plan, Run, UserMethod
from bacdl_cli.core.sweep.scores import NeighbourGraphs
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import with_code
from bacdl_cli.core.utils.parallel import threads

T = TypeVar("T")


@dataclass(frozen=True)
class Task:
    """Runs that share the work before the solver. Any worker can do any task."""

    source: DataFiles
    digest: str
    """Of the data as the sweep first read them."""
    runs: tuple[Run, ...]


@dataclass(frozen=True, eq=False)
class Result:
    """A run's labels and measures, or why there are none."""

    run: Run
    labels: Array | None = None
    confidence: Array | None = None
    """None for a user's method."""
    measures: Mapping[str, Any] = field(default_factory=dict)
    error: str | None = None


def by_stage(source: DataFiles, digest: str, runs: Iterable[Run]) -> list[Task]:
    """A task for each stage of one data set's runs."""
    return [Task(source, digest, tuple(group)) for _, group in groupby(runs, lambda run: run.stage)]


class WorkerCache:
    """One data set at a time, and the latest of each stage that its runs can share."""

    def __init__(self) -> None:
        self._held: tuple[str, Dataset] | None = None
        self._kept: dict[str, tuple[Hashable, Any, Cost]] = {}
        self._at_first = self._when_empty = 0
        """The process's memory before any data set, and before this one. The difference is none of this one's."""

    def clear(self) -> None:
        """Free the memory, and measure what stays behind."""
        self._held, self._kept = None, {}
        # Every fit imports this when it first needs it. The first run alone must not pay for that.
        importlib.import_module("scipy.sparse.csgraph")
        self._when_empty = memory_in_use()
        self._at_first = self._at_first or self._when_empty

    def outline(self, source: DataFiles, plan: Plan, cores: int) -> Outline:
        """Read a data set and check the plan against it. It stays at hand for its runs."""
        self.clear()
        with threads(cores):
            dataset = source.load()
            outline = Outline.of(dataset, source.options.fold, plan)
        self._held = str(outline.digest), dataset.without_labels()
        return outline

    def dataset(self, wanted: str, read: Callable[[], Dataset]) -> Dataset:
        """The data with this digest, without labels; read only if they are not at hand."""
        if not self._held or self._held[0] != wanted:
            self.clear()
            dataset = read().without_labels()
            if digest(dataset) != wanted:
                raise InputError(f"{dataset.name} has changed since the sweep began")
            self._held = wanted, dataset
        return self._held[1]

    def perform(self, task: Task, cores: int, read: Callable[[], Dataset] | None = None) -> Iterator[Result]:
        """Each run's result as it ends. Whatever goes wrong in a run is its own failure, and not the sweep's."""
        for run in task.runs:
            try:
                with threads(cores):
                    result = self._result(self.dataset(task.digest, read or task.source.load), run, cores)
            except Exception as error:
                result = Result(run, error=reason_for(error))
            yield result

    def _result(self, whole: Dataset, run: Run, cores: int) -> Result:
        asked = run.settings
        dataset, _ = self._shared("mask", run.mask, lambda: hide_views(whole, *run.mask))
        data_key = (run.mask, asked.seed, asked.view_weights)
        if asked.clusters == AUTO:
            (k, choice), shared = self._shared("k", data_key, lambda: count_clusters(dataset, asked))
        else:
            k, choice = count_clusters(dataset, asked)
            shared = Cost()

        if run.user_method:
            about_data, _ = self._shared(
                "warnings", (data_key, k), lambda: check_data(without_batches(dataset, k), k, asked.seed)
            )
            result, cost = _user_fit(run, run.user_method, dataset, k, about_data, cores)
            peak = cost.peak_bytes
        else:
            prepare = partial(PreparedFit, dataset, asked.method, k, asked.seed, view_weights=asked.view_weights)
            prepared, preparing = self._shared("stage", (run.stage, data_key), prepare)
            fit, cost = metered(lambda: prepared.fit(asked))
            result = _described(run, replace(fit, choice=choice))
            shared += preparing
            left_by_earlier_data = self._when_empty - self._at_first
            peak = (preparing + cost).peak_bytes - left_by_earlier_data

        assert result.labels is not None
        graphs, _ = self._shared("graphs", run.mask, lambda: NeighbourGraphs.of(dataset))
        measures = {
            "k": k,
            **{f"missing_{name}": share for name, share in missing_shares(dataset.mask).items()},
            "quality": graphs.quality(result.labels),
            "seconds": round(shared.seconds + cost.seconds, 4),
            "shared_seconds": round(shared.seconds, 4),
            "peak_mb": round(peak / 1e6, 1),
            "unclear": bool(with_code("no-structure", result.measures["warnings"])),
            "k_evidence": asdict(choice) if choice else None,
            **_resampled(run, dataset, k, result.labels),
        }
        return replace(result, measures={**measures, **result.measures})

    def _shared(self, slot: str, key: Hashable, make: Callable[[], T]) -> tuple[T, Cost]:
        """``make()`` and what it took, made anew only when the slot's key changes."""
        if slot not in self._kept or self._kept[slot][0] != key:
            self._kept.pop(slot, None)  # Free its memory first.
            self._kept[slot] = (key, *metered(make))
        _, value, cost = self._kept[slot]
        return value, cost


def reason_for(error: BaseException) -> str:
    """A failure as a table's cell: one line of printable text."""
    text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return _one_line(text)


def _one_line(text: str, most: int = 500) -> str:
    line = "".join(filter(str.isprintable, " ".join(text.split())))
    return line if len(line) <= most else line[:most] + "..."


def _described(run: Run, fit: Fit) -> Result:
    history = fit.history
    measures: dict[str, Any] = {"empty_clusters": fit.sizes.count(0), "warnings": fit.warnings}
    measures["weights"] = {view.name: weight for view, weight in zip(fit.model.views, fit.view_weights, strict=True)}
    measures["losses"] = [float(step.loss) for step in history.steps]
    if history.loss is not None:
        if not math.isfinite(history.loss):
            raise FloatingPointError(f"the loss is {history.loss}")
        stopped = "converged" if history.converged else "max-iter"
        measures |= {"loss": float(history.loss), "iterations": history.iterations, "stopped": stopped}
    return Result(run, fit.prediction.labels, fit.prediction.confidence, measures)


def _user_fit(
    run: Run, method: UserMethod, dataset: Dataset, k: int, about_data: list[str], cores: int
) -> tuple[Result, Cost]:
    answer = cluster_with(method, dataset, k, run.settings.seed, cores)
    measures = {
        "empty_clusters": max(k - 1 - int(answer.labels.max()), 0),
        "warnings": [*about_data, *follows_missing_pattern(dataset, answer.labels), *map(_one_line, answer.warnings)],
    }
    return Result(run, answer.labels, None, measures), answer.cost


def _resampled(run: Run, dataset: Dataset, k: int, labels: Array) -> dict[str, float]:
    if not run.resamples:
        return {}
    user_method = run.user_method
    refit = (lambda subsample, seed: cluster_with(user_method, subsample, k, seed, 1).labels) if user_method else None
    found = stability(dataset, replace(run.settings, clusters=k), labels, run.resamples, cluster=refit)
    return {"stability": found.ari, "pac": found.pac}
