"""The levels of a column of text, each in one spelling."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

_SHORTEST_WORD = 4
"""In shorter levels, such as the genotypes ``AA`` and ``Aa``, letter case may carry meaning."""


def respelled(cells: Sequence[str], note: Callable[[str], None], fold_case: bool = True) -> list[str]:
    """Cells that differ only in spaces, Unicode form or a word's letter case, in their commonest spelling."""
    usual: dict[str, str] = {}
    lookalikes: dict[str, str] = {}
    spellings, merged, apart = {}, [], []
    for cell, _ in Counter(cells).most_common():
        key = " ".join(unicodedata.normalize("NFKC", cell).split())
        folded = key.casefold().removesuffix(".")
        is_word = fold_case and sum(map(str.isalpha, key)) >= _SHORTEST_WORD
        spellings[cell] = usual.setdefault(folded if is_word else key, " ".join(cell.split()))
        twin = lookalikes.setdefault(folded, spellings[cell])
        if spellings[cell] != " ".join(cell.split()):
            merged.append(f"took {cell!r} as {spellings[cell]!r}")
        elif twin != spellings[cell] and len(folded) > 1:
            apart.append(f"took {cell!r} and {twin!r} as different")
    for remarks in filter(None, (merged, apart)):
        note(remarks[0] + f", and {len(remarks) - 1} more likewise" * (len(remarks) > 1))
    return list(map(spellings.__getitem__, cells))
