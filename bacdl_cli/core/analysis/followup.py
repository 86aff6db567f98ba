"""Follow-up times and events, from the columns that ``--survival TIME,EVENT`` names."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bacdl_cli.core.analysis.associations import Column
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.wording import counted, listed

OUTCOMES = {
    **dict.fromkeys(("dead", "deceased", "died", "death", "event", "failed", "failure"), True),
    **dict.fromkeys(("relapse", "relapsed", "recurred", "recurrence", "progressed", "progression"), True),
    **dict.fromkeys(("alive", "living", "censored", "noevent", "diseasefree", "progressionfree"), False),
}
"""Words that say what happened, without their case, spaces and hyphens."""
ANSWERS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n"), False),
}
"""Words that only answer the column's name."""
_OPPOSITE = re.compile(r"cens|cnsr|alive|living|survived", re.I)
"""In the name of a column whose 1 may well stand for no event."""


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Per sample, the time to its event or to its last contact, and which it was; NaN where either is unknown."""

    time_name: str
    event_name: str
    columns: tuple[str, ...]
    """The annotations that it was read from."""
    times: Array
    events: Array
    notices: list[str]


def read_follow_up(asked: str, annotations: Mapping[str, Array]) -> FollowUp:
    """``asked`` is ``TIME,EVENT``. TIME may be ``A/B``, the first that is known, and EVENT may be ``COLUMN=VALUE``."""
    time, event = _halves(asked, annotations)
    time_columns = [time] if time in annotations else [name.strip() for name in time.split("/")]
    event_column, _, value = (event, "", "") if event in annotations else map(str.strip, event.partition("="))
    for name in (*time_columns, event_column):
        if name not in annotations:
            raise InputError(
                f"--survival: the annotations have no column {name!r}; they have {listed(annotations, 30)}"
            )

    times = np.full(len(annotations[event_column]), np.nan)
    for name in time_columns:
        if annotations[name].dtype.kind != "f":
            raise InputError(f"--survival takes TIME,EVENT, and column {name!r} holds text, not times")
        times = np.where(np.isfinite(times), times, annotations[name])
    events = _events(Column(event_column, annotations[event_column]), value, time)

    for kind, which in ((0, "without"), (1, "with")):
        if (is_kind := events == kind).sum() > 1 and np.isfinite(times[is_kind]).mean() < 0.2:
            raise InputError(
                f"--survival: {np.isnan(times[is_kind]).sum()} of the {is_kind.sum()} samples {which} an event "
                f"have no {time}; if another column has their times, give both: {time}/OTHER,{event}"
            )
    notices = []
    if negative := int((times < 0).sum()):
        notices.append(f"--survival leaves out {counted(negative, 'sample')} whose {time} is negative")
    known = np.isfinite(times) & (times >= 0) & ~np.isnan(events)
    times, events = np.where(known, times, np.nan), np.where(known, events, np.nan)
    return FollowUp(time, event, (*time_columns, event_column), times, events, notices)


def _halves(asked: str, annotations: Mapping[str, Array]) -> tuple[str, str]:
    """A column's name may hold a comma itself."""
    splits = [(asked[: comma.start()].strip(), asked[comma.end() :].strip()) for comma in re.finditer(",", asked)]
    if not splits:
        raise InputError(f"--survival takes two columns, TIME,EVENT, not {asked!r}")
    return max(splits, key=lambda split: sum(name in annotations for name in split))


def _events(column: Column, value: str, time: str) -> Array:
    words, codes = column.categories(len(column.values))
    if value:
        meanings: list[bool | None] = [word.casefold() == value.casefold() for word in words]
        if not any(meanings):
            raise InputError(f"--survival: no sample has {value!r} in {column.name}, which holds {listed(words)}")
    else:
        meanings = [_meaning(word, column.name) for word in words]
    if None in meanings:
        raise InputError(
            f"--survival: {column.name} holds {listed(words)}, and it is unclear which is the event; "
            f"name it, as in --survival {time},{column.name}=VALUE"
        )
    events: Array = np.array([*meanings, np.nan], float)[codes]
    return events


def _meaning(word: str, column: str) -> bool | None:
    """Whether the word stands for an event; None where that is unclear. cBioPortal writes ``1:DECEASED``."""
    parts = [re.sub(r"[\s_]|(?<=[a-z])-", "", part) for part in re.split("[:/]", word.casefold())]
    if len(parts) == 1 and parts[0] in ANSWERS:
        return None if _OPPOSITE.search(column) else ANSWERS[parts[0]]
    meanings = {OUTCOMES[part] for part in parts if part in OUTCOMES}
    if parts[0] in ("0", "1") and word[1:].lstrip().startswith(":"):
        meanings.add(parts[0] == "1")
    return meanings.pop() if len(meanings) == 1 else None
