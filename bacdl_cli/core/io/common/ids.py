"""Sample IDs: cut to a pattern, and matched across files although tools have changed their spelling."""

import itertools
import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.messages import counted

Ids = tuple[str, ...]

_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200c\u200d\u2060\ufeff"))
_DASHES = dict.fromkeys(range(0x2010, 0x2016), "-") | {0x2212: "-"}
_MARK = re.compile(r"[\W_]")
_BARCODE = "[A-Z]{8,}"
_PROBE = 200


def _plain_spaces(name: str) -> str:
    if not name.isascii():
        name = unicodedata.normalize("NFKC", name).translate(_INVISIBLE | _DASHES)
    return " ".join(name.split())


def _dotted(name: str) -> str:
    """R writes a dot for any mark, and MATLAB an underscore."""
    return _MARK.sub(".", name)


def _without_x(name: str) -> str:
    """Both put an X before a leading digit."""
    return name[1:] if name.startswith(("X", "x")) and name[1:2].isdigit() else name


_CHANGES: tuple[Callable[[str], str], ...] = (_plain_spaces, _dotted, _without_x, str.casefold)


def loose(name: str) -> str:
    """An ID without what tools change in it."""
    for change in _CHANGES:
        name = change(name)
    return name


def numbered(ids: Sequence[str]) -> tuple[Ids, Array]:
    """The distinct IDs by first appearance, and each entry's place among them."""
    places = {name: at for at, name in enumerate(dict.fromkeys(ids))}
    return tuple(places), np.fromiter(map(places.__getitem__, ids), np.int64, len(ids))


def require_distinct(ids: Sequence[str], where: str) -> None:
    """Refuse an ID that occurs twice."""
    hashes = np.sort(_hashes(ids))
    if (hashes[1:] != hashes[:-1]).all():
        return
    name, count = Counter(ids).most_common(1)[0]
    if count > 1:
        raise InputError(f"{where}: the ID {name!r} occurs {count} times; duplicate IDs cannot be matched")


def _hashes(ids: Sequence[str]) -> Array:
    """A 64-bit hash of each ID. Sorting those takes a third of the time of a set or a dict of millions."""
    return np.fromiter(map(hash, ids), np.int64, len(ids))


def cut(names: Sequence[str], pattern: str | None, where: str, may_merge: bool = False) -> Ids:
    """Each name's first match of ``--id-pattern``. A name may recur, but two give one ID only if ``may_merge``."""
    if pattern is None:
        return tuple(names)
    search = re.compile(pattern).search
    owners: dict[str, str] = {}
    ids = {}
    for name in dict.fromkeys(names):
        found = search(name) or search(name.replace(".", "-"))
        if not found or not found[0]:
            raise InputError(f"{where}: --id-pattern {shlex.quote(pattern)} matches nothing in {name!r}")
        ids[name] = name[found.start() : found.end()]
        if (first := owners.setdefault(ids[name], name)) != name and not may_merge:
            raise Ambiguous(
                f"{where}: --id-pattern gives {first!r} and {name!r} the same ID, {ids[name]!r}; "
                "match more of the name, unless they are replicates",
                {"--repeats": "mean"},
            )
    return tuple(ids[name] for name in names)


def cut_leniently(names: Sequence[str], pattern: str | None) -> list[str]:
    """``cut``, leaving whole the names that the pattern does not match, and letting several give one ID."""
    short = list(names)
    if pattern:
        for row, name in enumerate(names):
            with suppress(InputError):
                short[row] = cut([name], pattern, "")[0]
    return short


def unify(lists: Sequence[Sequence[str]]) -> tuple[list[Ids], list[str]]:
    """Lists of distinct IDs with each sample in its first spelling, and a notice if that changed any.

    A kind of change, such as of letter case, is not overlooked where it tells two IDs of one list apart.
    """
    names = list(dict.fromkeys(itertools.chain(*lists)))
    names = _alike(names) if len(names) > max(map(len, lists)) else []
    keys = {name: name for name in names}
    suspects = [keys.keys() & id_list for id_list in lists] if names else []
    for change in _CHANGES:
        changed = {name: change(key) for name, key in keys.items()}
        if all(len({changed[name] for name in suspect}) == len(suspect) for suspect in suspects):
            keys = changed
    first: dict[str, str] = {}
    twins = {name: first.setdefault(keys[name], name) for name in names}
    twins = {name: twin for name, twin in twins.items() if name != twin and _marks_agree(name, twin)}
    if not twins:
        return [tuple(id_list) for id_list in lists], []
    name, twin = next(iter(twins.items()))
    notice = f"matched {counted(len(twins), 'ID')} across a difference in spelling, such as {name!r} to {twin!r}"
    return [tuple(twins.get(name, name) for name in id_list) for id_list in lists], [notice]


def _alike(names: list[str]) -> list[str]:
    """The names that have the letters and digits of another, X aside. Most have not, and one pass shows it."""
    text = unicodedata.normalize("NFKC", "\0".join(name.replace("\0", "") for name in names)).casefold()
    keys = re.sub(r"[^\w\0]|[_x]", "", text).split("\0")
    counts = Counter(keys)
    return [name for name, key in zip(names, keys, strict=True) if counts[key] > 1]


def _marks_agree(one: str, other: str) -> bool:
    """No tool turns ``CD4+`` into ``CD4-``."""
    marks = (_MARK.findall(_plain_spaces(name)) for name in (one, other))
    return all(a == b or a in "._" or b in "._" for a, b in zip(*marks, strict=False))


def match(id_list: Sequence[str], ids: Sequence[str], where: str, other: str) -> tuple[Array, list[str]]:
    """Per sample of ``other``, its row among the IDs of ``where`` or -1, and notices. Some ID must match."""
    rows, notices = rows_of(id_list, ids)
    if 2 * (rows >= 0).sum() < min(len(id_list), len(ids)):
        # Other studies' samples in a label file must not stand in the way of a pattern.
        half = min(map(len, ids)) // 2
        beginnings = {loose(name[:half]) for name in ids}
        require_no_shared_prefix([ids, [name for name in id_list if loose(name[:half]) in beginnings]], [other, where])
    if (rows < 0).all():
        raise InputError(f"no ID in {where} (such as {id_list[0]!r}) is in {other} (such as {ids[0]!r})")
    return rows, [f"{where}: {notice}" for notice in notices]


def rows_of(id_list: Sequence[str], ids: Sequence[str]) -> tuple[Array, list[str]]:
    """``match``, refusing nothing."""
    rows = _rows(id_list, ids)
    if (rows >= 0).sum() >= min(len(id_list), len(ids)):
        return rows, []
    (ids, id_list), notices = unify([ids, id_list])
    return _rows(id_list, ids) if notices else rows, notices


def _rows(id_list: Sequence[str], ids: Sequence[str]) -> Array:
    """For each of ``ids``, its row in ``id_list``, or -1."""
    theirs, ours = _hashes(id_list), _hashes(ids)
    order = np.argsort(theirs)
    asked = np.argsort(ours)
    rows = np.full(len(ids), -1)
    if len(order):
        rows[asked] = order[np.minimum(np.searchsorted(theirs[order], ours[asked]), len(order) - 1)]
        rows[theirs[rows] != ours] = -1
    return rows


def require_no_shared_prefix(lists: Sequence[Sequence[str]], wheres: Sequence[str]) -> None:
    """Refuse barcodes that name the same samples only in their first part."""
    if (pattern := suggest_pattern(*lists)) is None:
        return
    seen: dict[str, tuple[str, str]] = {}
    for id_list, where in zip(lists, wheres, strict=True):
        for name, short in zip(id_list, cut(id_list, pattern, where), strict=True):
            twin, place = seen.setdefault(loose(short), (name, where))
            if loose(twin) != loose(name):
                part = "their beginnings" if pattern.startswith("^") else "a part"
                doubt = f"the IDs of {place} and {where} share only {part}, as {twin!r} and {name!r} do"
                raise Ambiguous(doubt, {"--id-pattern": pattern})


def suggest_pattern(*lists: Sequence[str]) -> str | None:
    """An ``--id-pattern`` that joins much of a list to the others and merges no two IDs of one list."""
    longest = max(lists, key=len)
    if all(2 * len(set(longest).intersection(id_list)) >= len(id_list) for id_list in lists):
        return None
    probes = [id_list[:_PROBE] for id_list in lists]
    best = None
    most = max(min(map(len, lists)) // 2, 1)
    ends = itertools.product(range(8), (r"[^-._ ]*\d", r"[^-._ ]+"))
    beginnings = ["^" + (f"([^-._ ]+[-._ ]){{{fields}}}" if fields else "") + last for fields, last in ends]
    for pattern in (*beginnings, _BARCODE):
        shortened = _prefixes(probes, pattern)
        if shortened in (None, [tuple(probe) for probe in probes]) or not (prefixes := _prefixes(lists, pattern)):
            continue
        joined = _count(lists) - _count(prefixes)
        if joined > most:
            lengths = set(map(len, itertools.chain(*prefixes)))
            best = f"^.{{{lengths.pop()}}}" if len(lengths) == 1 and pattern != _BARCODE else pattern
            most = joined
    return best


def _prefixes(lists: Sequence[Sequence[str]], pattern: str) -> list[Ids] | None:
    try:
        return [cut(id_list, pattern, "") for id_list in lists]
    except InputError:
        return None


def _count(lists: Sequence[Sequence[str]]) -> int:
    return len(set(itertools.chain(*unify(lists)[0])))


def merge_rows(groups: Array, values: Array, known: Array, count: int) -> tuple[Array, int]:
    """Per group of rows, one that has its value or -1; and how many groups have rows that contradict each other."""
    rows = np.full(count, -1)
    rows[groups[known]] = np.flatnonzero(known)
    clashes = np.unique(groups[known & (values != values[rows[groups]])])
    rows[clashes] = -1
    return rows, len(clashes)
