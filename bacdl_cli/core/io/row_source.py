"""A Zarr group or an uncompressed .npz, opened without a pass over its values and read a range of rows at a time."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bacdl_cli.core.data.checks import as_matrix
from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.kind_names import Kind, parse_kinds
from bacdl_cli.core.io.arrays.numpy_zarr import StoredCsr, with_sparse
from bacdl_cli.core.io.arrays.variables import Variables, feature_names, restore, stored_ids, variables_of
from bacdl_cli.core.io.common import classes
from bacdl_cli.core.io.common.assemble import DatasetBuilder, RawView
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.io.common.masks import Marks
from bacdl_cli.core.io.common.options import NONE, Input, ReadOptions, format_of, settled
from bacdl_cli.core.io.common.options import NotChunkable as NotChunkable
from bacdl_cli.core.utils.limits import reading
from bacdl_cli.core.utils.messages import listed

_VIEW = r"X\d+"
_PER_SAMPLE = rf"{_VIEW}|y|ids|mask|annotation_\d+"
_PLAIN = rf"{_VIEW}|y|ids|view_names|feature_names_\d+"
"""The members whose meaning needs no look at the values, in a file that bacdl did not write."""
_FLAGS = {"views", "labels", "mask", "samples_in", "zero_rows", "id_pattern", "kind"}
_TELLING_LABELS = 100_000


@dataclass(frozen=True, eq=False)
class RowSource:
    """The way to a file's rows. It is small, and opens the file anew in each process that it is sent to."""

    path: Path
    """Absolute."""
    shown: Path
    options: ReadOptions
    name: str
    samples: int = 0
    views: dict[str, str] = field(default_factory=dict)
    """Per view's name, its member."""
    widths: tuple[int, ...] = ()
    """Per view, the stored cells of a row."""
    chunk_rows: int = 1
    """Ranges that begin at multiples of this unpack nothing twice."""
    roles: dict[str, str] = field(default_factory=dict)
    readings: tuple[tuple[str, Kind], ...] = ()
    """Per view, its ``zero_rows`` and its ``kind``, once a sample has settled them."""

    @property
    def suffix(self) -> str:
        """The file's type."""
        return self.path.suffix.lower()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_opened"}

    @cached_property
    def _opened(self) -> tuple[dict[str, Any], Variables, list[Callable[[], None]], list[str]]:
        """The members with a row per sample, unread; the others; the checks; and the notices."""
        notices: list[str] = []
        stored, checks = format_of(self.path).open(self.path, notices)
        with reading(self.shown, f"{self.suffix} file"):
            stored = with_sparse(stored, self.shown)
            rows = {name: array for name, array in stored.items() if re.fullmatch(_PER_SAMPLE, name)}
            if "bacdl_format" not in stored and (odd := [name for name in stored if not re.fullmatch(_PLAIN, name)]):
                raise NotChunkable(f"{self.shown} has members whose meaning must be inferred ({listed(odd)})")
            small = {name: array[...] for name, array in stored.items() if name not in rows and "cell_mask" not in name}
        return rows, variables_of(self.shown, small, []), checks, notices

    def notices(self) -> list[str]:
        """What the user should know about the file as a whole."""
        return self._opened[3]

    def checks(self) -> list[Callable[[], None]]:
        """Picklable calls that refuse a damaged file, where ``load`` would not notice. Run each once."""
        return self._opened[2]

    def load(self, start: int, stop: int) -> Dataset:
        """These rows of what ``io.load`` would give, but with their own feature means and only their own classes."""
        stored, small, *_ = self._opened
        members = _view_members(stored)
        with reading(self.shown, f"{self.suffix} file"):
            needed = {name for name in stored if name not in members or name in self.views.values()}
            file = replace(small, values=small.values | {name: stored[name][start:stop] for name in needed})
        builder = DatasetBuilder(self.name, str(self.shown), offset=start)
        builder.ids = stored_ids(file, self.options.id_pattern, one_too=True)
        for name, member in self.views.items():
            values = as_matrix(file.values[member], file.where(member))
            features = feature_names(file, members.index(member), len(members), values.shape[1])
            builder.parts.append(RawView(name, file.where(member), values, features))
        if file.is_ours:
            seen = file.values["mask"].T[[members.index(member) for member in self.views.values()]]
            restore(builder, file, Marks("mask", file.where("mask"), list(seen), True), self.options)
        if "labels" in self.roles:
            builder.labels = _labels(file)
        dataset = builder.finish(self.options.zero_rows)
        pairs = zip(dataset.views, self.readings, strict=False)
        views = tuple(replace(view.with_zero_rows(zero_rows), kind=kind) for view, (zero_rows, kind) in pairs)
        return replace(
            dataset,
            views=views or dataset.views,
            suffix=self.suffix,
            roles=self.roles,
            given_kinds=parse_kinds(self.options.kind),
        )

    def settled_as(self, sample: Dataset) -> "RowSource":
        """The source whose rows are all read as this sample of them is."""
        source = replace(self, readings=tuple((view.zero_rows or "observed", view.kind) for view in sample.views))
        # Mapped a second time, the file's pages would count twice.
        vars(source)["_opened"] = self._opened
        return source


def open_rows(entries: Sequence[Input | Path], options: ReadOptions | None = None) -> RowSource:
    """Open views ``X0``, ``X1``, ..., which have their samples in rows. Anything else is ``NotChunkable``."""
    inputs, options = settled(entries, options or ReadOptions())
    if len(inputs) != 1 or not format_of(inputs[0].path).opener:
        raise NotChunkable("only one .zarr or one uncompressed .npz is read in chunks")
    has_usual_sources = options.labels in (None, NONE, "y") and options.mask in (None, NONE)
    has_samples_in_rows = options.samples_in in ((), ("rows",))
    other_flags = options.given().keys() - _FLAGS
    if other_flags or not has_usual_sources or not has_samples_in_rows:
        raise NotChunkable(f"the input flags need all of {inputs[0]} at once")
    path = inputs[0].path
    source = RowSource(path.absolute(), path, options, inputs[0].name or path.stem)
    stored, small, *_ = source._opened
    views = _chosen_views(stored, small, options)
    samples = stored[next(iter(views.values()))].shape[0]
    if not _is_regular(stored, samples, small.is_ours) or (options.labels == "y" and "y" not in stored):
        raise NotChunkable(f"{path} does not have a row per sample in each of {listed(stored)}")
    roles = {"views": listed(views.values(), 12)}
    if small.is_ours and options.mask != NONE:
        roles["mask"] = f"{small.where('mask')}, 1 = present"
    if "y" in stored and options.labels != NONE:
        with reading(path, f"{source.suffix} file"):
            first = stored["y"][:_TELLING_LABELS]
        signs = first.dtype.kind in "if" and first.min() < 0 and np.isin(first, (-1, 1)).all()
        if not small.is_ours and (signs or not classes.plausible(first)):
            raise NotChunkable(f"only all of {small.where('y')} shows which classes it holds")
        roles["labels"] = small.where("y")
    arrays = [stored[member] for member in views.values()]
    if inputs[0].name and len(views) == 1:
        views = {inputs[0].name: next(iter(views.values()))}
    widths = tuple(_width(array, samples) for array in arrays)
    rows_in_chunk = max(getattr(array, "chunk_rows", 1) for array in [*arrays, stored.get("mask")])
    return replace(source, samples=samples, views=views, widths=widths, chunk_rows=rows_in_chunk, roles=roles)


def _width(array: Any, samples: int) -> int:
    """The number of values that a row takes. Of a sparse view, that is the mean number of its entries."""
    if isinstance(array, StoredCsr):
        return int(array.data.shape[0]) // samples + 1
    return int(array.shape[1])


def _view_members(stored: dict[str, Any]) -> list[str]:
    return sorted((name for name in stored if re.fullmatch(_VIEW, name)), key=lambda name: int(name[1:]))


def _chosen_views(stored: dict[str, Any], small: Variables, options: ReadOptions) -> dict[str, str]:
    members = _view_members(stored)
    names = small.view_names(len(members)) or members
    known = {key: (name, member) for name, member in zip(names, members, strict=True) for key in (name, member)}
    wanted = options.views or members
    if not members or not known.keys() >= set(wanted) or any(len(stored[member].shape) != 2 for member in members):
        raise NotChunkable(f"the views of {small.path} are not among its matrices X0, X1, ...")
    return dict(known[name] for name in wanted)


def _is_regular(stored: dict[str, Any], samples: int, is_ours: bool) -> bool:
    """Whether every array has a row for each sample, and all but the views and our mask are vectors."""
    members = _view_members(stored)
    shapes: dict[str, tuple[int, ...]] = {name: (samples,) for name in stored if name not in members}
    if is_ours:
        shapes["mask"] = (samples, len(members))
    views_fit = all(stored[member].shape[0] == samples for member in members)
    others_fit = all(name in stored and stored[name].shape == shape for name, shape in shapes.items())
    ids_are_text = "ids" not in stored or stored["ids"].dtype.kind in "USTO"
    return samples > 0 and views_fit and others_fit and ids_are_text


def _labels(file: Variables) -> Labels:
    """In a range, -1 is unknown even beside 1 alone."""
    y = file.values["y"]
    labels = classes.encode(np.where(y == -1, np.nan, y) if y.dtype.kind in "if" else y, file.where("y"))
    saved = dict(enumerate(file.text("classnames") or ()))
    return replace(labels, names=tuple(saved.get(int(name), name) for name in labels.names)) if saved else labels
