"""Line up new samples' views and features with those that a model was fitted on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from bacdl_cli.core.data.dataset import Dataset, View
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.wording import counted, listed

_NUMBERED = re.compile(r"(x|v|view|data|fea)[_{(]?\d+[})]?", re.IGNORECASE)
"""A name that says nothing but a view's position."""


@dataclass(frozen=True, eq=False)
class FittedView:
    """What a model remembers of a view."""

    name: str
    features: tuple[str, ...] | None
    fill: Array
    """Per feature, what an empty cell becomes; never the new samples' own mean, which depends on the batch."""


def match_views(fitted: Sequence[FittedView], dataset: Dataset, same_format: bool) -> tuple[Dataset, list[str]]:
    """The dataset with the fitted views in their order, those that it lacks as missing; and notices.

    X1 is the first view of a .mat and the second of an .npz, so across formats a numbered name is no match.
    """
    names = [view.name for view in fitted]
    new_names = [view.name for view in dataset.views]
    same_names = all(name in names and (same_format or not _NUMBERED.fullmatch(name)) for name in new_names)
    found: dict[int, View] = {}
    notices = []
    for position, view in enumerate(dataset.views):
        r = names.index(view.name) if same_names else _counterpart(fitted, view, position, new_names)
        if r in found:
            raise InputError(f"views {found[r].name} and {view.name} both match the run's view {names[r]}")
        if view.name != names[r]:
            notices.append(f"read {view.name} as the run's view {names[r]}")
        found[r] = _aligned(fitted[r], view)
    nobody = np.zeros(dataset.samples, bool)
    views = [
        found.get(r) or View(view.name, _nothing(dataset.samples, len(view.fill)), nobody, nobody)
        for r, view in enumerate(fitted)
    ]
    return replace(dataset, views=tuple(views)), notices


def _nothing(samples: int, width: int) -> sparse.csr_array:
    return sparse.csr_array((samples, width), dtype=np.float32)


def _counterpart(fitted: Sequence[FittedView], view: View, position: int, new_names: list[str]) -> int:
    """The fitted view that one with another name stands for: the first kind of clue that singles one out."""
    own = set(view.features or ())
    numbered = [bool(_NUMBERED.fullmatch(view.name) or _NUMBERED.fullmatch(old.name)) for old in fitted]
    clues = (
        [old.name == view.name and not _NUMBERED.fullmatch(old.name) for old in fitted],
        [2 * len(own.intersection(old.features or ())) > len(old.fill) for old in fitted],
        [old.name in view.name and not _NUMBERED.fullmatch(old.name) for old in fitted],
        [loose and len(new_names) == len(fitted) and r == position for r, loose in enumerate(numbered)],
        ["X0" in new_names and view.name == f"X{r}" for r in range(len(fitted))],
        [loose and len(old.fill) == view.width for old, loose in zip(fitted, numbered, strict=True)],
    )
    for clue in clues:
        if sum(clue) == 1:
            return clue.index(True)
    known = listed(f"{old.name} ({counted(len(old.fill), 'feature')})" for old in fitted)
    raise InputError(
        f"view {view.name} ({counted(view.width, 'feature')}) matches no one view of the run, which has {known}; "
        "give it the name of the view that it stands for"
    )


def _aligned(old: FittedView, view: View) -> View:
    values = view.values
    if old.features and view.features and old.features != view.features:
        column = {name: j for j, name in enumerate(view.features)}
        known = set(old.features)
        if lacking := [name for name in old.features if name not in column]:
            raise InputError(f"view {view.name} lacks {counted(len(lacking), 'feature')} of the run: {listed(lacking)}")
        if extra := [name for name in view.features if name not in known]:
            raise InputError(
                f"view {view.name} has {counted(len(extra), 'feature')} that the run did not: {listed(extra)}"
            )
        if not len(old.features) == len(column) == view.width:
            raise InputError(f"view {view.name} repeats feature names, so they must be in the run's order")
        values = values[:, [column[name] for name in old.features]]
    elif view.width != len(old.fill):
        raise InputError(
            f"view {view.name} has {counted(view.width, 'feature')}, but the run's {old.name} has {len(old.fill)}"
        )
    return replace(view, values=values, features=old.features, fill=None if view.fill is None else old.fill)
