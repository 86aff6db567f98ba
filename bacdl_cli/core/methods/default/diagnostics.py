"""Reasons to doubt that a dataset has k clusters, whichever method is asked to find them."""

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.default.ballot import elect
from bacdl_cli.core.methods.default.sources import NothingVaries
from bacdl_cli.core.methods.default.starts import FEW_STARTS, MANY_CLUSTERS, build_starts
from bacdl_cli.core.methods.default.subsample import AGREES, SIZE, Subsample
from bacdl_cli.core.methods.default.valleys import has_clear_structure
from bacdl_cli.core.utils.notices import Notice
from bacdl_cli.core.utils.wording import listed

STABLE = 0.5
"""The adjusted Rand index between replicates below which another seed is likely to give other clusters."""


def warnings_for(dataset: Dataset, subsample: Subsample, k: int, is_clear: bool, agreement: float = 1) -> list[str]:
    """The warnings about the data."""
    warnings: list[str] = []
    if not is_clear:
        text = f"no clear structure: the {k} clusters cut through one group or gradient, and may be arbitrary"
        warnings.append(Notice("no-structure", text))
    elif agreement < STABLE:
        warnings.append(
            f"unstable result: replicate starts agree at an ARI of only {agreement:.2f}, so another --seed may give "
            "other clusters; try another k, or see which clusters hold with --resamples"
        )
    if views := [dataset.views[r].name for r in _disagreeing(subsample)]:
        who = f"view {views[0]} agrees" if len(views) == 1 else f"views {listed(views)} agree"
        warnings.append(
            f"views disagree: {who} with no other view more than by chance; check that the rows are the same samples"
        )
    return warnings


def check_data(dataset: Dataset, k: int, seed: int) -> list[str]:
    """``warnings_for`` a method that has no subsample of its own. Structure at a large k shows at a lesser one too."""
    rng, tested = np.random.default_rng(seed), min(k, MANY_CLUSTERS)
    try:
        subsample = Subsample.of(dataset, tested, seed, SIZE // 3)
    except NothingVaries:
        return [Notice("no-structure", "no clear structure: no feature varies between the samples")]
    starts = build_starts(subsample, subsample.walks(FEW_STARTS, tested, tested, rng), FEW_STARTS, tested, 1, rng)
    ballot = elect(subsample, np.stack(list(starts.values()), 1), tested)[0]
    return warnings_for(
        dataset, subsample, k, ballot.is_separate or has_clear_structure(subsample, ballot.medoid(), tested)
    )


def _disagreeing(subsample: Subsample) -> list[int]:
    """The views that have a structure of their own and share none of it, beside another that has one."""
    in_view, structured = subsample.sources.parts > 0, subsample.sources.signals > 0
    # A partner that shares too few samples to be judged may be the one that agrees.
    return [
        view
        for view, inside in enumerate(in_view.T)
        if structured[inside].any()
        and structured[~inside].any()
        and (subsample.agreement[np.ix_(inside, ~inside)] < AGREES).all()
    ]
