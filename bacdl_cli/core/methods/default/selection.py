"""Choose between the ensemble's clusters and the separated groups.

The ensemble suits classes that overlap, but its score prefers clusters of equal size and cuts along a trend. Separated
groups are usually the plain answer, but a clique of near-duplicates is separated too. So the groups win, unless the
ensemble both scores clearly better and cuts a group that really has clusters inside it.
"""

import numpy as np

from bacdl_cli.core.methods.default.groups import MOST_OUTLIERS, SMALLEST_GROUP, valley_between
from bacdl_cli.core.methods.default.scoring import measure, neighbours_kept
from bacdl_cli.core.methods.default.structure import may_have_structure
from bacdl_cli.core.methods.default.subsample import Subsample
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.numeric.partitions import cross_table

AS_GOOD, NEARLY_AS_GOOD = 0.95, 0.85
"""With the first share of the ensemble's score, the groups need no further reason to win. The second is enough if the
ensemble cuts across every one of them, as it does along a trend or a cycle that they share. The first rises from
three clusters on, since merging two of many classes costs little."""
PLAIN_CONTRAST = 1.8
"""Groups fall plainly into families if the gaps between the families are this many times as wide as those within."""
MOST_OF = 0.8
"""A group stays whole if one cluster holds this share of it."""
SCATTERED = 0.1
"""The cohesion up to which samples lie among the others as if at random."""


def partition_along_gaps(subsample: Subsample, labels: Array, k: int) -> Array | None:
    """The k clusters that follow the separated groups, if they should replace the ensemble's ``labels``."""
    groups, count = subsample.group_labels, subsample.groups.count
    if count < k:
        return None
    candidate = groups
    if count > k:
        families, contrast = _families(np.sqrt(subsample.groups.squared_separations.sum(axis=0)), k)
        candidate = families[groups]
        are_plain = contrast >= PLAIN_CONTRAST and np.bincount(candidate).min() > MOST_OUTLIERS * len(groups)
        if not (are_plain or parts_of_groups(groups, labels)):
            return None
    measures = measure(subsample, np.array([candidate, labels]), k)
    score_of_candidate, score_of_ensemble = measures.score
    if count > k and measures.cohesion[0] < NEARLY_AS_GOOD * measures.cohesion[1]:
        # There is no room for all groups, and fewer views bear out these families than the ensemble's clusters.
        return None
    if not parts_of_groups(candidate, labels) and not misplaced_groups(candidate, labels).any():
        # The two differ only in a few samples.
        return candidate if score_of_candidate >= score_of_ensemble else labels
    cuts_every_group = len(parts_of_groups(groups, labels)) == count
    enough = NEARLY_AS_GOOD if cuts_every_group else 1 - (1 - AS_GOOD) * min(3 / k, 1)
    if count == k and score_of_candidate >= enough * score_of_ensemble:
        return candidate
    return None if cuts_between_classes(subsample, labels) else candidate


def _families(separations: Array, k: int) -> tuple[Array, float]:
    """Merge the groups into k families by single linkage.

    Returns each group's family, and the narrowest gap between two families over the widest gap that was closed.
    """
    from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

    tree = minimum_spanning_tree(separations + 1e-6)
    order = np.argsort(tree.data)
    closed, kept = order[: len(separations) - k], order[len(separations) - k :]
    contrast = tree.data[kept[0]] / tree.data[closed[-1]]
    tree.data[kept] = 0
    tree.eliminate_zeros()
    return connected_components(tree, directed=False)[1], float(contrast)


def misplaced_groups(groups: Array, labels: Array) -> Array:
    """For each group, whether it lacks clusters of its own: clusters in which it is the largest group."""
    table = cross_table(groups, labels)
    owns_cluster = np.arange(len(table))[:, None] == table.argmax(axis=0)
    return np.asarray((table * owns_cluster).sum(axis=1) < MOST_OF * table.sum(axis=1))


def parts_of_groups(groups: Array, labels: Array) -> dict[int, Array]:
    """For each group that the clusters cut, the clusters that hold a part of it."""
    parts = {}
    average_cluster = len(labels) / (labels.max() + 1)
    for group, counts in enumerate(cross_table(groups, labels)):
        outside_largest_part = counts.sum() - counts.max()
        if outside_largest_part > (1 - MOST_OF) * max(counts.sum(), average_cluster):
            parts[group] = np.flatnonzero(counts >= min(counts.max() / 5, np.sort(counts)[-2]))
    return parts


def holds_classes(subsample: Subsample, labels: Array, group: int) -> bool:
    """Whether a separated group that these clusters cut has classes inside it, or is merely cut."""
    is_member = subsample.group_labels == group
    members = subsample.rows[is_member]
    if valley_between(subsample.sources, members, labels[is_member]):
        return True
    # A curve is easier to cut than the null of the test for structure, so that test says nothing about it.
    if subsample.groups.are_curved:
        return False
    parts = parts_of_groups(subsample.group_labels, labels)[group]
    # The differences between the groups account for some of the components that stand out.
    shows_groups = subsample.groups.told_apart.any(axis=(1, 2))
    signals = subsample.sources.signals - shows_groups * (subsample.groups.count - 1)
    return may_have_structure(subsample, members, signals, len(parts) + 1)


def cuts_between_classes(subsample: Subsample, labels: Array) -> bool:
    """Whether any of the groups that these clusters cut has classes inside it."""
    cut_groups = parts_of_groups(subsample.group_labels, labels)
    return any(holds_classes(subsample, labels, group) for group in cut_groups)


def failed_assays(subsample: Subsample) -> dict[int, Array]:
    """For each source in which some assays may have failed, whether each sample of the subsample is one of those.

    Such samples are a minority that a gap parts from all others in this source, and that lies scattered at random in
    every other source. A class that only one view tells from its relatives still lies among them in the other views.
    """
    from scipy.sparse.csgraph import connected_components

    suspects = {}
    for r in subsample.used.tolist():
        others = [s for s in subsample.used.tolist() if s != r]
        count, part_of_group = connected_components(~subsample.groups.told_apart[r], directed=False)
        if count == 1 or not subsample.sources.signals[others].any():
            continue
        parts = part_of_group[subsample.group_labels]
        cohesions = np.array([_cohesions(subsample, s, parts, count) for s in others])
        is_scattered = (cohesions <= SCATTERED).any(axis=0) & ~(cohesions > SCATTERED).any(axis=0)
        is_suspect = is_scattered & (np.bincount(parts, minlength=count) < len(parts) / 3)
        if is_suspect.any():
            suspects[r] = is_suspect[parts]
    return suspects


def _cohesions(subsample: Subsample, r: int, labels: Array, k: int) -> Array:
    """How far each cluster's members are one another's neighbours in source r: 0 by chance, NaN if they are too few."""
    labels = labels[subsample.points["distances"].rows[r]]
    if len(labels) < SMALLEST_GROUP:
        return np.full(k, np.nan)
    (shares,), (kept,) = neighbours_kept(labels[None], subsample.neighbours["distances"][r], k)
    return np.where(shares * len(labels) >= SMALLEST_GROUP, (kept - shares) / (1 - shares + 1e-6), np.nan)
