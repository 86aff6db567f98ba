"""What a fit needs to know of its input. One pass checks, counts, digests and samples each chunk."""

from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.data import digest
from bacdl_cli.core.data import sample as sampling
from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.registry import METHODS
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.numeric.arrays import Array

Taken = tuple[Array, Dataset]
"""Some rows of an input, and those samples."""


@dataclass(frozen=True, eq=False)
class Survey:
    """Figures of a whole input, and the samples to fit."""

    samples: int
    observed: Array
    """Per view, its number of samples."""
    classes: int | None
    digest: str
    rows: Array
    """Those of ``sample`` in the input."""
    sample: Dataset
    notices: tuple[str, ...] = ()

    @property
    def is_whole(self) -> bool:
        """Whether the sample is all of the input."""
        return len(self.rows) == self.samples


def survey_dataset(dataset: Dataset, settings: Settings, with_digest: bool) -> Survey:
    """The survey of an input that has been read whole."""
    rows, sample = np.arange(dataset.samples), dataset
    if METHODS[settings.method].fits_on_a_sample:
        rows, sample = sampling.learning_sample(dataset, settings.seed)
    observed = np.array([np.count_nonzero(view.observed) for view in dataset.views])
    fingerprint = digest.digest(dataset) if with_digest else ""
    return Survey(dataset.samples, observed, dataset.classes, fingerprint, rows, sample)
