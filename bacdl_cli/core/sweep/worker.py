"""What a worker does: one run after another, reusing what the last one left. It never sees labels or the folder."""

import math
import time
from collections.abc import Callable, Hashable
from dataclasses import asdict, dataclass, field
from typing import Any, TypeVar

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.masks import hide_views, missing_shares
from bacdl_cli.core.methods.predictors.base import Prediction
from bacdl_cli.core.methods.settings import AUTO
from bacdl_cli.core.model.fit import PreparedFit, count_clusters
from bacdl_cli.core.sweep.plan import Run
from bacdl_cli.core.sweep.scores import Yardstick
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.threads import threads

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Result:
    """A run's labels and measures, or why there are none."""

    prediction: Prediction | None = None
    """Without the embedding."""
    measures: dict[str, Any] = field(default_factory=dict)
    error: str | None = None


class Bench:
    """The dataset, and the latest of each stage that runs can share."""

    def __init__(self, dataset: Dataset, scheme: str) -> None:
        self._dataset, self._scheme = dataset.without_labels(), scheme
        self._kept: dict[str, tuple[Hashable, Any, float]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Travel without the kept stages."""
        return Bench, (self._dataset, self._scheme)

    def perform(self, run: Run, cores: int) -> Result:
        """Do the run. Whatever goes wrong in it is its own failure, and not the sweep's."""
        try:
            with threads(cores):
                return self._fit(run)
        except InputError as error:
            return Result(error=str(error))
        except Exception as error:
            return Result(error=" ".join(f"{type(error).__name__}: {error}".split()))

    def _fit(self, run: Run) -> Result:
        asked = run.settings
        dataset, _ = self._shared(
            "mask", run.mask, lambda: hide_views(self._dataset, run.ratio, self._scheme, asked.seed)
        )
        (k, choice), choosing = (
            (count_clusters(dataset, asked), 0.0)
            if asked.clusters != AUTO
            else self._shared("k", (run.ratio, asked.seed), lambda: count_clusters(dataset, asked))
        )
        yardstick, _ = self._shared("yardstick", run.mask, lambda: Yardstick.of(dataset))
        staged, staging = self._shared("stage", run.stage, lambda: PreparedFit(dataset, asked.method, k, asked.seed))
        began = time.perf_counter()
        fit = staged.fit(asked)
        fitting = time.perf_counter() - began

        placed, loss = fit.prediction, float(fit.history.steps[-1].loss)
        if not math.isfinite(loss):
            raise FloatingPointError(f"the loss is {loss}")
        measures = {
            "k": k,
            **{f"missing_{name}": share for name, share in missing_shares(dataset.mask).items()},
            "quality": yardstick.quality(placed.labels, k),
            "loss": loss,
            "iterations": fit.history.iterations,
            "seconds": round(choosing + staging + fitting, 4),
            "shared_seconds": round(choosing + staging, 4),
            "stopped": "converged" if fit.history.converged else "max-iter",
            "empty_clusters": fit.sizes.count(0),
            "k_evidence": asdict(choice) if choice else None,
        }
        return Result(Prediction(placed.labels, placed.confidence, placed.embedding[:, :0].copy()), measures)

    def _shared(self, slot: str, key: Hashable, make: Callable[[], T]) -> tuple[T, float]:
        """``make()`` and the seconds that it took, made anew only when the slot's key changes."""
        if slot not in self._kept or self._kept[slot][0] != key:
            self._kept.pop(slot, None)  # Free its memory first.
            began = time.perf_counter()
            self._kept[slot] = (key, make(), time.perf_counter() - began)
        _, value, seconds = self._kept[slot]
        return value, seconds
