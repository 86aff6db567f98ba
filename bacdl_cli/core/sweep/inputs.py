"""The data sets of a sweep, as files that any process can read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import methodcaller
from pathlib import Path

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.io.common.formats import split_source
from bacdl_cli.core.io.common.options import Input, ReadOptions
from bacdl_cli.core.io.load import load, source_files
from bacdl_cli.core.utils.errors import InputError

NAME = "{name}"
"""With ``--each``, it stands for the input's file name, without the suffix, in the flags that point at files."""


@dataclass(frozen=True)
class Source:
    """One data set, under one fold of its published masks if it has such."""

    inputs: tuple[Input, ...]
    options: ReadOptions
    name: str | None = None
    """None leaves it to the reader."""

    def load(self) -> Dataset:
        """Read it."""
        dataset = load(self.inputs, self.options)
        return replace(dataset, name=self.name or dataset.name)

    def files(self) -> list[Path]:
        """Every file that ``load`` reads."""
        return source_files(self.inputs, self.options)

    def stamp(self) -> list[tuple[int, int] | None]:
        """Each file's size and second of change. Another machine that finds the same is taken to see these files."""
        return [(path.stat().st_size, int(path.stat().st_mtime)) if path.exists() else None for path in self.files()]

    def absolute(self) -> "Source":
        """The same from any working folder."""
        inputs = tuple(Input(each.path.absolute(), _absolute(each.options), each.name) for each in self.inputs)
        return replace(self, inputs=inputs, options=_absolute(self.options))


def sources_of(
    entries: Sequence[Input | Path], options: ReadOptions, folds: Sequence[int | None], each: bool
) -> list[Source]:
    """The inputs as one data set, or ``each`` as its own; once for every fold."""
    inputs = tuple(map(Input.of, entries))
    if not inputs:
        raise InputError("no input file was given")
    sources = _one_each(inputs, options) if each else [Source(inputs, options)]
    return [replace(s, options=replace(s.options, fold=fold or s.options.fold)) for s in sources for fold in folds]


def _one_each(inputs: Sequence[Input], options: ReadOptions) -> list[Source]:
    seen = set()
    for each in inputs:
        if not each.path.exists():
            raise InputError(f"{each.path}: no such file")
        if (key := (each.path.resolve(), each.options)) in seen:
            raise InputError(f"{each.path} is given twice")
        seen.add(key)
    names = [each.name or name for each, name in zip(inputs, _names([each.path for each in inputs]), strict=True)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"two data sets are called {twice[0]}; give each a name of its own in the config")
    sources = []
    for each, name in zip(inputs, names, strict=True):
        filled = each.under(options).options.with_sources(methodcaller("replace", NAME, each.path.stem))
        sources.append(Source((Input(each.path),), filled, name))
    return sources


def _names(paths: Sequence[Path]) -> list[str]:
    """Each file's name without its suffix, or else the shortest end of its path that no other file shares."""

    def endings(path: Path) -> list[str]:
        parents = path.absolute().parts[1:-1]
        starts = range(len(parents), -1, -1)
        return ["/".join([*parents[start:], last]) for start in starts for last in (path.stem, path.name)]

    uses = Counter(ending for path in paths for ending in set(endings(path)))
    return [next((ending for ending in endings(path) if uses[ending] == 1), str(path)) for path in paths]


def _absolute(options: ReadOptions) -> ReadOptions:
    def located(source: str) -> str:
        return str(Path.cwd() / source) if split_source(source)[0] else source

    return options.with_sources(located)
