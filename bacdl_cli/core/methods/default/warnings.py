"""Reasons to doubt that a dataset has the k clusters that were found in it."""

import numpy as np

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.default import selection
from bacdl_cli.core.methods.default.groups import MOST_GROUPS, count_modes
from bacdl_cli.core.methods.default.partitions import MANY_CLUSTERS
from bacdl_cli.core.methods.default.selection import has_structure
from bacdl_cli.core.methods.default.sources import NothingVaries
from bacdl_cli.core.methods.default.subsample import AGREES, SIZE, Subsample
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.numeric.partitions import cross_table
from bacdl_cli.core.utils.messages import Notice, listed

STABLE = 0.5
"""The adjusted Rand index between replicates below which another seed is likely to give other clusters."""
WORTH_TELLING = 0.05
"""Unused groups with a smaller share of the samples get no warning. Real data often hold a few near-duplicates."""


def has_clear_structure(subsample: Subsample, labels: Array, k: int) -> bool:
    """Whether the samples pass the test for structure, or a gap or an undoubted valley parts some of these clusters."""
    if k > MOST_GROUPS:
        # So many clusters fill the few dimensions of the test as evenly as none would.
        return subsample.has_signal
    largest_group_in_cluster = cross_table(subsample.group_labels, labels).argmax(axis=0)
    if len(np.unique(largest_group_in_cluster[np.unique(labels)])) > 1:
        return True
    return has_structure(subsample, k) or count_modes(subsample.sources, subsample.rows, labels) > 1


def data_warnings(dataset: Dataset, subsample: Subsample, k: int, is_clear: bool, agreement: float = 1) -> list[str]:
    """The warnings that hold for any k clusters of these data."""
    warnings: list[str] = []
    if not is_clear:
        text = f"no clear structure: the {k} clusters cut through one group or gradient, and may be arbitrary"
        warnings.append(Notice("no-structure", text))
    elif agreement < STABLE:
        warnings.append(
            f"unstable result: replicate fits agree at an ARI of only {agreement:.2f}, so another --seed may give "
            "other clusters; try another k, or see which clusters hold with --resamples"
        )
    if views := [dataset.views[r].name for r in _disagreeing_views(subsample)]:
        who = f"view {views[0]} agrees" if len(views) == 1 else f"views {listed(views)} agree"
        warnings.append(
            f"views disagree: {who} with no other view more than by chance; check that the rows are the same samples"
        )
    return warnings


def cluster_warnings(
    dataset: Dataset, subsample: Subsample, labels: Array, k: int, one_group: list[list[int]]
) -> list[str]:
    """The warnings about these clusters of the subsample, from how they lie among the separated groups."""
    count = subsample.groups.count
    if count == 1:
        return []
    warnings = _failed_assay_warnings(dataset, subsample, labels, k)
    if _hides_groups(subsample, labels, k):
        advice = f"try -k {count}, or see" if count > k else "see"
        warnings.append(
            f"another grouping: gaps separate {count} groups, and the {k} clusters do not keep them all apart; "
            f"{advice} the groups in a saved run's groups.csv"
        )
    if one_group:
        first, *others = one_group
        likewise = f", nor {listed('+'.join(map(str, clusters)) for clusters in others)}" if others else ""
        warnings.append(
            f"clusters {listed(first)} are one group: no gap or dip separates them{likewise}, while gaps separate "
            f"{count} groups in all; try a smaller -k"
        )
    return warnings


def clusters_in_one_group(subsample: Subsample, labels: Array, k: int) -> list[list[int]]:
    """The sets of clusters that merely cut a separated group, where the other clusters are whole groups."""
    if not 1 < subsample.groups.count < k or _hides_groups(subsample, labels, k):
        return []
    parts = selection.parts_of_groups(subsample.group_labels, labels)
    return [parts[group].tolist() for group in parts if not selection.holds_classes(subsample, labels, group)]


def check_data(dataset: Dataset, k: int, seed: int) -> list[str]:
    """``data_warnings`` for a method that has no subsample of its own."""
    # Structure at a large k shows at a smaller one too.
    tested_k = min(k, MANY_CLUSTERS)
    try:
        subsample = Subsample.of(dataset, tested_k, seed, SIZE // 3)
    except NothingVaries:
        return [Notice("no-structure", "no clear structure: no feature varies between the samples")]
    is_clear = subsample.groups.count > 1 or has_structure(subsample, tested_k)
    return data_warnings(dataset, subsample, k, is_clear)


def _hides_groups(subsample: Subsample, labels: Array, k: int) -> bool:
    """Whether separated groups that lack clusters of their own may be what the user is looking for."""
    groups = subsample.group_labels
    is_misplaced = selection.misplaced_groups(groups, labels)
    if not is_misplaced.any():
        return False
    if subsample.groups.count < k:
        # Among classes that overlap, a group that lies whole in one cluster is only a subtype.
        is_misplaced &= np.isin(np.arange(len(is_misplaced)), list(selection.parts_of_groups(groups, labels)))
    return is_misplaced[groups].mean() >= WORTH_TELLING or not selection.cuts_between_classes(subsample, labels)


def _failed_assay_warnings(dataset: Dataset, subsample: Subsample, labels: Array, k: int) -> list[str]:
    warnings = []
    for source, is_suspect in selection.failed_assays(subsample).items():
        view = dataset.views[subsample.sources.reducers[source][0]["view"]].name
        clusters = np.flatnonzero(2 * np.bincount(labels, is_suspect, k) > np.bincount(labels, minlength=k))
        if len(clusters):
            who = f"cluster {listed(map(str, clusters))}"
        elif is_suspect.mean() >= WORTH_TELLING:
            who = f"group {listed(map(str, np.unique(subsample.group_labels[is_suspect])))} in a saved run's groups.csv"
        else:
            continue
        warnings.append(
            f"possible failed assays: the samples of {who} resemble none of the others in view {view}, and no other "
            "view tells them apart; check their quality, and mark them as missing in that view if the assay failed"
        )
    return warnings


def _disagreeing_views(subsample: Subsample) -> list[int]:
    """The views that have a structure of their own and share none of it, beside another view that has one."""
    has_signal = subsample.sources.signals > 0
    views = []
    for view, is_own in enumerate(subsample.sources.view_shares.T > 0):
        # A comparison with NaN is false: a partner that shares too few samples to be judged may be the one that agrees.
        agrees_with_none = (subsample.agreement[np.ix_(is_own, ~is_own)] < AGREES).all()
        if has_signal[is_own].any() and has_signal[~is_own].any() and agrees_with_none:
            views.append(view)
    return views
