"""What the views say about each cluster, in a sentence."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from bacdl_cli.core.analysis.markers import Marker
from bacdl_cli.core.report.phrases import joined
from bacdl_cli.core.runs.read import SavedRun

SEPARATES = 0.6
"""The support from which a view separates a cluster. Two equal clusters that coincide in a view stay under 0.5."""
LEAD = 0.25
"""How far a view must lead every other to be called the only one."""
NEAR_CHANCE = 0.1
NAMED = 5
"""The markers in a cluster's sentence."""


@dataclass(frozen=True)
class Verdict:
    """What the views say about one cluster."""

    cluster: int
    size: int
    separated_by: list[str]
    """The best view first."""
    only_view: str | None
    sentence: str
    features: list[Marker]

    def record(self) -> dict[str, Any]:
        """As JSON."""
        return asdict(self)


def judge(run: SavedRun, cluster: int) -> Verdict:
    """Say which views separate a cluster, and through which features."""
    name = run.names[cluster]
    views, size, features = run.record.views, int(run.sizes[cluster]), run.profile.markers[cluster]
    support = run.profile.support[:, cluster]
    ranked = [r for r in np.argsort(-support, kind="stable") if not np.isnan(support[r])]
    good = [views[r] for r in ranked if support[r] >= SEPARATES]
    if not ranked:
        why = "has too few samples in any view to judge" if size else "is empty"
        return Verdict(cluster, size, [], None, f"Cluster {name} {why}.", features)

    best, others = ranked[0], ranked[1:]
    alone = len(good) == 1 and len(views) > 1 and all(support[best] - support[r] >= LEAD for r in others)
    cited = [feature for feature in features if feature.view == views[best]]
    through = f", through {_features(cited)}" if cited else ", though no single feature stands out"
    if alone:
        against = f"; at most {support[others[0]]:.2f} elsewhere" if others else "; other views lack its samples"
        said = f"Only view {good[0]} separates cluster {name} (support {support[best]:.2f}{against}){through}."
    elif len(good) > 1:
        which = f"Views {joined(good)}" if len(good) <= 3 else f"{len(good)} of the {len(views)} views"
        which = f"All {len(good)} views" if len(good) == len(views) > 2 else which
        said = f"{which} separate cluster {name}; {good[0]} does it best (support {support[best]:.2f}){through}."
    elif good:
        said = f"View {good[0]} separates cluster {name} (support {support[best]:.2f}){through}."
    else:
        said = f"No view separates cluster {name} by itself; the best support is {support[best]:.2f}"
        said += f", in {views[best]}{through}." if support[best] >= NEAR_CHANCE else ", which is near chance."
    mixed = [r for r in ranked if support[r] < SEPARATES and not np.isnan(run.profile.rivals[r, cluster])]
    if mixed:
        rivals = run.profile.rivals[:, cluster]
        where = joined((views[r] for r in mixed if rivals[r] == rivals[mixed[0]]), 3)
        said += f" In {where} it mixes with cluster {run.names[int(rivals[mixed[0]])]}."
    if twins := [other for parts in run.record.one_group if cluster in parts for other in parts if other != cluster]:
        names = joined(run.names[other] for other in twins)
        said += f" It is one group with cluster {names}, so its markers may only show where that group was cut."
    return Verdict(cluster, size, good, good[0] if alone else None, said, features)


def _features(features: list[Marker]) -> str:
    """The strongest, and those with at least half its effect."""
    strong = [feature for feature in features[:NAMED] if abs(feature.effect) >= abs(features[0].effect) / 2]
    sides = {word: [f.name for f in strong if f.effect * sign > 0] for word, sign in (("high", 1), ("low", -1))}
    return ", and ".join(f"{word} {joined(names)}" for word, names in sides.items() if names)
