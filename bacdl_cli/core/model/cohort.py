"""Apply a model to new samples: match them to its views, bring them to its units, check them, and label them."""

from dataclasses import dataclass, replace

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.sampling import subset
from bacdl_cli.core.methods.predictors import Prediction
from bacdl_cli.core.model.align import Match, aligned, mapped, match_notices, match_views
from bacdl_cli.core.model.batch_effects import ENOUGH
from bacdl_cli.core.model.batches import Correction, batch_numbers
from bacdl_cli.core.model.model import Model
from bacdl_cli.core.model.novelty import Novelty, standardised
from bacdl_cli.core.model.reference import Limits, fixed_subset, nonzero_rows
from bacdl_cli.core.model.shift import FittedSpread, QuantileMap, nearness
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import counted, listed
from bacdl_cli.core.utils.parallel import parallel_map, row_blocks

JUDGED = 300
"""The samples of a view by which a batch is judged."""


@dataclass(frozen=True)
class Choices:
    """What the user says of new samples."""

    rescale: bool = False
    as_is: bool = False
    named: bool = False
    """Whether view names such as X0 were chosen on purpose, and do not merely count the views given."""

    def __post_init__(self) -> None:
        if self.rescale and self.as_is:
            raise InputError("--rescale and --as-is contradict each other; give one")


@dataclass(frozen=True, eq=False)
class Cohort:
    """Aligns new data with the training views and features. It is worked out once, and serves any rows of the input."""

    model: Model
    matches: list[Match | None]
    spreads: list[FittedSpread | None]
    novelty: Novelty
    batch_names: list[str]
    maps: list[QuantileMap | None] | None = None
    """With ``--rescale``, per view."""
    correction: Correction | None = None
    notices: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, model: Model, dataset: Dataset, choices: Choices) -> "Cohort":
        """From the input, or a random sample of it. Samples that do not resemble the fitted ones are refused."""
        if dataset.normalized != model.normalized:
            raise InputError(
                f"the run's input had --normalize {model.normalized}, and {dataset.name} has "
                f"--normalize {dataset.normalized}; fit and predict on data that are not normalised"
            )
        matches = match_views(model.views, dataset, dataset.suffix == model.suffix, choices.named)
        names = [] if dataset.batches is None else np.unique(dataset.batches).tolist()
        notices = tuple(match_notices(model.views, matches))
        spreads = _fitted_spreads(model, matches)
        reference = model.reference
        novelty = Novelty.fit(spreads, reference.rows, reference.present) if reference else Novelty([])
        cohort = cls(model, matches, spreads, novelty, names, notices=notices)
        dataset = cohort.aligned(dataset)
        if choices.rescale:
            return cohort._rescaling(dataset)
        return cohort._correcting(dataset, choices.as_is)._checked(dataset, choices.as_is)

    def overlap(self) -> list[dict[str, str | int]]:
        """Per view that the input has: its names there and in the run, and the features of the run and in both."""
        return [
            {"view": old.name, "input": match.name, "features": old.width, "shared": int((match.columns >= 0).sum())}
            for old, match in zip(self.model.views, self.matches, strict=True)
            if match
        ]

    def aligned(self, dataset: Dataset) -> Dataset:
        """Rows of the input in the model's views and features, and still in their own units."""
        return aligned(self.model.views, self.matches, dataset)

    def groups(self, dataset: Dataset) -> Array:
        """Per ``aligned`` sample, the number of its batch."""
        if self.correction:
            return self.correction.groups(dataset)
        if dataset.batches is None:
            return np.zeros(dataset.samples, int)
        return batch_numbers(self.batch_names, dataset.batches)

    def adjusted(self, dataset: Dataset, groups: Array) -> Dataset:
        """``aligned`` samples in the model's units."""
        if self.maps:
            pairs = zip(dataset.views, self.maps, strict=True)
            return replace(
                dataset, views=tuple(quantiles.apply(view, groups) if quantiles else view for view, quantiles in pairs)
            )
        return self.correction.apply(dataset, groups) if self.correction else dataset

    def restored(self, r: int, block: Array, groups: Array) -> Array:
        """Rows of view ``r`` from the model's units in the input's."""
        if self.maps and (quantiles := self.maps[r]):
            return quantiles.restore(block, groups)
        return self.correction.restore(r, block, groups) if self.correction else block

    def predict(self, dataset: Dataset) -> Prediction:
        """Label rows of the input, each by itself."""
        dataset = self.aligned(dataset)
        dataset = self.adjusted(dataset, self.groups(dataset))
        prediction = self._labelled(dataset)
        if not self.model.reference:
            return prediction
        likeness = self._likeness(dataset, self.model.reference.limits)
        prediction.confidence[:] *= likeness
        return replace(prediction, is_unlike=likeness < 0.5)

    def _labelled(self, dataset: Dataset) -> Prediction:
        return self.model.require_predictor().label(dataset)

    def _likeness(self, dataset: Dataset, limits: Limits) -> Array:
        """Per sample: 1 if it is like the fitted ones, falling to 0 as it lies far from them or their prototypes."""

        def block(at: slice) -> Array:
            present = dataset.mask[at]
            rows = [
                view.raw(at.start + np.flatnonzero(seen)) for view, seen in zip(dataset.views, present.T, strict=True)
            ]
            views = standardised(self.spreads, rows)
            squares, judged = np.zeros((2, len(present)))
            for spread, samples, seen in zip(self.spreads, views, present.T, strict=True):
                if spread and samples:
                    squares[seen] += spread.remoteness(samples) ** 2
                    judged[seen] += 1
            by_neighbours = nearness(np.sqrt(squares / np.maximum(judged, 1)), limits)
            if not limits.get("by_prototypes"):
                return by_neighbours
            return np.asarray(np.minimum(by_neighbours, self.novelty.factors(views, present)))

        cost = sum(view.row_cost + min(view.width, limits["features"]) for view in dataset.views)
        return np.concatenate(parallel_map(block, row_blocks(dataset.samples, cost)))

    def _rescaling(self, dataset: Dataset) -> "Cohort":
        reference = self.model.require_reference("--rescale")
        groups = self.groups(dataset)
        batches = max(len(self.batch_names), 1)
        maps = []
        for view, rows in zip(dataset.views, reference.rows, strict=True):
            sizes = np.bincount(groups[view.observed], minlength=batches)
            if len(small := np.flatnonzero((sizes > 0) & (sizes < ENOUGH))):
                where = f" in batch {self.batch_names[small[0]]!r}" if self.batch_names else ""
                raise InputError(
                    f"--rescale needs {ENOUGH} samples or more to learn a distribution from, and view {view.name} "
                    f"has {sizes[small[0]]}{where}; add samples, or convert these to the run's units yourself"
                )
            maps.append(
                QuantileMap.fit(view, groups, batches, rows, reference.limits["knots"]) if sizes.any() else None
            )
        said = "rescaled each feature to the run's distribution, which takes these samples for a like mix of clusters"
        return replace(self, maps=maps, notices=(*self.notices, said))

    def _correcting(self, dataset: Dataset, as_is: bool) -> "Cohort":
        fitted = self.model.correction
        if dataset.batches is None:
            if fitted and not as_is:
                raise InputError(
                    f"the run removed batches ({listed(fitted.names)}), so give these samples' batches with --batch; "
                    "or pass --rescale if they are all of one new batch, or --as-is to leave them uncorrected"
                )
            return self
        if not fitted:
            raise InputError("the run removed no batches; drop --batch, or add --rescale to rescale each batch alone")
        notices = list(self.notices)
        if known := [name for name in self.batch_names if name in fitted.names]:
            notices.append(f"corrected as in the run: batch {listed(known)}")
        if new := [name for name in self.batch_names if name and name not in fitted.names]:
            notices.append(f"corrected by their own samples: new batch {listed(new)}")
        for name in new:
            if (size := int(np.sum(dataset.batches == name))) < ENOUGH:
                raise InputError(
                    f"batch {name!r} is new to the run and has {counted(size, 'sample')}, but {ENOUGH} are needed to "
                    f"measure its effect; add samples, or name the most alike of the run's ({listed(fitted.names)})"
                )
        if "" in self.batch_names:
            notices.append("a sample with no batch is corrected as the batch that it is nearest to")
        return replace(self, correction=fitted.including(dataset), notices=tuple(notices))

    def _checked(self, dataset: Dataset, as_is: bool) -> "Cohort":
        if not self.model.reference:
            said = "the run is of an earlier release, which kept nothing to check these samples' units against"
            return replace(self, notices=(*self.notices, said))
        rows = np.unique(np.concatenate([fixed_subset(nonzero_rows(view), JUDGED) for view in dataset.views]))
        sample = subset(dataset, rows)
        warnings = []
        sample = self.adjusted(sample, self.groups(sample))
        for r, (view, match) in enumerate(zip(sample.views, self.matches, strict=True)):
            if match and (how := self._objection(sample, r)):
                said = f"view {match.name} does not resemble the fitted samples: {how}"
                if not as_is and len(nonzero_rows(view)) > 1:
                    raise InputError(
                        f"{said}; give it in the run's units, or pass --rescale to bring each feature to the fitted "
                        "distribution, or --as-is to go on anyway"
                    )
                warnings.append(said)
        return replace(self, warnings=tuple(warnings))

    def _objection(self, sample: Dataset, r: int) -> str | None:
        view = sample.views[r]
        spread = self.spreads[r]
        rows = fixed_subset(nonzero_rows(view), JUDGED)
        if not spread or not len(rows):
            return None
        block = view.raw(rows)
        if (how := spread.objection(block)) or not self.model.predictor:
            return how
        factor = spread.other_depth(block)
        if spread.scaler.depth is None and (prototypes := self.novelty.views[r]):
            factor = prototypes.other_unit(block)
        if not factor:
            return None
        given = subset(sample, rows)
        views = list(given.views)
        views[r] = mapped(views[r], np.zeros(len(rows), int), lambda cells, _: cells / factor)
        same = self._labelled(given).labels == self._labelled(replace(given, views=tuple(views))).labels
        if same.mean() >= spread.limits["same_labels"]:
            return None
        return f"its values are about {factor:.2g} times theirs, which moves labels"


def _fitted_spreads(model: Model, matches: list[Match | None]) -> list[FittedSpread | None]:
    if not (reference := model.reference):
        return [None] * len(matches)
    return [
        FittedSpread.fit(rows, scale, match.columns >= 0, reference.limits) if match else None
        for rows, scale, match in zip(reference.rows, reference.scales, matches, strict=True)
    ]
