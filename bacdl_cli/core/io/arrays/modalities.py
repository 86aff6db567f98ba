"""AnnData and MuData files: a modality is a view, and a sample absent from it has no row there."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from bacdl_cli.core.data.checks import as_matrix
from bacdl_cli.core.io.common import classes, names
from bacdl_cli.core.io.common.assemble import RawView
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.io.common.ids import Ids, cut, rows_of, unify
from bacdl_cli.core.io.common.options import NONE, ReadOptions, require_extra
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.numeric.linalg import dense
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.limits import reading, require_hdf5_fits
from bacdl_cli.core.utils.messages import listed

RAW = "raw"


@dataclass(frozen=True, eq=False)
class Modalities:
    """The AnnData objects of a file, by name."""

    path: Path
    members: dict[str, Any]
    obs: Any
    """The data frame with a row for every sample of the file."""
    share_features: bool = False
    """Whether the members are sets of samples with the same features, and so no views."""

    def where(self, name: str) -> str:
        """A modality as messages name it."""
        return (
            str(self.path) if len(self.members) == 1 and self.members[name].obs is self.obs else f"{self.path}:{name}"
        )

    def ids(self, pattern: str | None, may_merge: bool = False) -> tuple[Ids, dict[str, Ids], list[str]]:
        """Those of all samples in the file's order, those of each modality, and notices."""
        found = [_ids(member.obs, pattern, self.where(name), may_merge) for name, member in self.members.items()]
        lists, notices = unify(found)
        known = {
            name: sample
            for member, member_ids in zip(self.members.values(), lists, strict=True)
            for name, sample in zip(member.obs.index, member_ids, strict=True)
        }
        order = tuple(dict.fromkeys(known[name] for name in self.obs.index if name in known))
        return order, dict(zip(self.members, lists, strict=True)), notices

    def as_asked(self, options: ReadOptions) -> "Modalities":
        """With ``.raw`` for ``X``, matrices of ``obsm`` as modalities, and row numbers for names, as flags ask."""
        import pandas as pd

        if options.id_column not in (None, NONE):
            raise InputError(
                f"the IDs of {self.path} are its obs_names; leave out --id-column, or pass --id-column none"
            )
        by_position = options.id_column == NONE
        if by_position and any(len(member.obs) != len(self.obs) for member in self.members.values()):
            raise InputError(f"the modalities of {self.path} have different samples, so they need their IDs")
        obs = self.obs.set_axis(pd.Index(map(str, range(len(self.obs))))) if by_position else self.obs
        members = {}
        for name, member in self.members.items():
            rows = member.obs
            if rows is self.obs:
                rows = obs
            elif by_position:
                rows = rows.set_axis(obs.index)
            layers = dict(getattr(member, "layers", {}))
            features = member.var_names
            if options.layer == RAW and RAW not in layers and (raw := getattr(member, "raw", None)) is not None:
                layers = {RAW: raw.X}
                features = raw.var_names
            members[name] = SimpleNamespace(X=getattr(member, "X", None), obs=rows, var_names=features, layers=layers)
            for key, x in _further(member, options.obsm, self.path).items():
                columns = x.columns if hasattr(x, "columns") else [f"{key}_{at}" for at in range(x.shape[1])]
                values = x.to_numpy() if hasattr(x, "columns") else x
                members[key] = SimpleNamespace(X=values, obs=rows, var_names=columns, layers={})
        return replace(self, members=members, obs=obs)

    def only(self, wanted: Sequence[str]) -> "Modalities":
        """The file as far as it concerns these modalities."""
        if not self.share_features:
            return self
        if len(wanted) != 1:
            raise Ambiguous(
                f"{self.path} has axis 1: {listed(self.members)} are sets of samples with the same features, not views "
                "of the same samples; concatenate them into one .h5ad, or take one",
                {"--views": next(iter(self.members))},
            )
        return Modalities(self.path, {wanted[0]: self.members[wanted[0]]}, self.members[wanted[0]].obs)

    def parts(
        self, wanted: Sequence[str], layer: str | None, pattern: str | None, notices: list[str], may_merge: bool = False
    ) -> list[RawView]:
        """The modalities' ``X`` or layer, with their ``obs`` as annotations."""
        _, ids, respelled = self.ids(pattern, may_merge)
        notices += respelled
        parts = []
        for name in wanted:
            member = self.members[name]
            where = self.where(name)
            values = member.layers[layer] if layer in self.layers([name]) else getattr(member, "X", None)
            if layer and layer not in self.layers([name]):
                notices.append(f"{where} has no layer {layer}, so its X was read")
            if values is None and (layers := self.layers([name])):
                raise Ambiguous(f"{where} has no X, but layers ({listed(layers)})", {"--layer": layers[0]})
            if values is None:
                raise InputError(f"{where} has no X; --views can name the other modalities")
            if hasattr(values, "check_format"):
                with reading(self.path, "sparse matrix"):
                    values.check_format()
            annotations = {
                key: _annotation(column)
                for key, column in self._columns_of(name).items()
                if key.partition(":")[0] not in self.members or ":" not in key
            }
            features = tuple(map(str, member.var_names))
            parts.append(RawView(name, where, as_matrix(values, where), features, ids[name], annotations=annotations))
        return parts

    def layers(self, wanted: Sequence[str]) -> list[str]:
        """The names of these modalities' layers."""
        return list(dict.fromkeys(key for name in wanted for key in getattr(self.members[name], "layers", ()) if key))

    def columns(self) -> list[str]:
        """The names of the columns of ``obs``, shared or not."""
        return list(dict.fromkeys(str(name) for frame in self._frames() for name in frame.columns))

    def label_column(self, besides: list[str], notices: list[str]) -> str | None:
        """The one column of ``obs`` that is named like labels and looks like them."""
        found = []
        for name in self.columns():
            if ":" in name or name in besides or not names.is_label_column(name):
                continue
            copies = [frame[name] for frame in self._frames() if name in frame]
            if all(classes.plausible(_annotation(copy)) for copy in copies):
                found.append(name)
        found = [name for name in found if names.is_label(name)] or found
        if len(found) > 1:
            notices.append(f"{self.path} has several label columns ({listed(found)}); pick one with --labels")
        return found[0] if len(found) == 1 else None

    def labels(self, column: str, pattern: str | None) -> Labels:
        """From the shared ``obs`` if it has the column, else from the modalities' own."""
        if column not in self.columns():
            has = listed(self.columns()) or "none"
            raise InputError(f"{column} is neither a file nor a column of obs in {self.path} ({has})")
        where = f"{self.path}:{column}"
        order, ids, _ = self.ids(pattern)
        copies = []
        for name in self.members:
            if (values := self._columns_of(name).get(column)) is not None:
                encoded = classes.encode(_annotation(values), where)
                copies.append(classes.spread(encoded, rows_of(order, ids[name])[0], len(order)))
        return replace(classes.merge(copies, where), ids=order, numbered=only_count(order))

    def _columns_of(self, name: str) -> dict[str, Any]:
        """For a modality's samples: its own columns of ``obs``, and the shared ones, which win."""
        member_obs = self.members[name].obs
        shared = self.obs.reindex(member_obs.index) if self.obs.index.is_unique else {}
        return {str(key): column for frame in (member_obs, shared) for key, column in frame.items()}

    def _frames(self) -> list[Any]:
        return [self.obs, *(member.obs for member in self.members.values())]


def read_h5ad(path: Path, notices: list[str]) -> Modalities:
    """One modality, named after the file, or one for each type of feature."""
    data = _read(require_extra("anndata", "h5ad", path).read_h5ad, path, "valid AnnData file")
    return Modalities(path, by_feature_type(path.stem, data, data.var.get("feature_types")), data.obs)


def by_feature_type(name: str, data: Any, types: Any) -> dict[str, Any]:
    """An AnnData as modalities. ``types`` gives each feature's, as 10x does for genes and antibodies."""
    types = np.array([] if types is None else list(types), str)
    if len(distinct := list(dict.fromkeys(types.tolist()))) < 2 or data.X is None:
        return {name: data}

    def of_type(at: Array, is_first: bool) -> SimpleNamespace:
        layers = {key: layer[:, at] for key, layer in getattr(data, "layers", {}).items() if key}
        whole = {key: getattr(data, key) for key in ("obsm", "raw") if is_first and hasattr(data, key)}
        return SimpleNamespace(X=data.X[:, at], obs=data.obs, var_names=data.var_names[at], layers=layers, **whole)

    return {kind: of_type(np.flatnonzero(types == kind), kind == distinct[0]) for kind in distinct}


def read_h5mu(path: Path, notices: list[str]) -> Modalities:
    """The modalities, in the file's order."""
    data = _read(require_extra("mudata", "h5mu", path).read_h5mu, path, "MuData file")
    if not data.mod:
        raise InputError(f"{path} holds no modalities")
    return Modalities(path, dict(data.mod), data.obs, data.axis == 1)


def _further(member: Any, asked: Sequence[str], path: Path) -> dict[str, Any]:
    """The matrices of ``obsm`` that are asked for. Measurements are not passed over unasked, but embeddings are."""
    obsm = dict(getattr(member, "obsm", {}))
    measured = [key for key, x in obsm.items() if not key.startswith("X_") and key != "spatial" and _is_measured(x)]
    if measured and not asked:
        doubt = f"{path} has measurements in obsm, {listed(measured)}"
        otherwise = {"they are no views": {"--obsm": NONE}}
        raise Ambiguous(doubt, {"--obsm": ",".join(measured)}, otherwise)
    return {key: obsm[key] for key in asked if key in obsm}


def _is_measured(x: Any) -> bool:
    """A table of numbers with named columns, or counts; neither has the centred columns of an embedding."""
    if hasattr(x, "columns") and any(dtype.kind not in "iuf" for dtype in x.dtypes):
        return False
    some = np.asarray(dense(x[:1000]) if hasattr(x, "nnz") else x[:1000])
    if some.ndim != 2 or some.shape[1] < 3 or some.dtype.kind not in "iuf" or (some < 0).any():
        return False
    return not np.allclose(some.sum(1), 1) and (hasattr(x, "columns") or not (some % 1).any())


def only_count(ids: Sequence[str]) -> bool:
    """Whether these are the row numbers that AnnData gives samples that have no names."""
    return all(name == str(row) for row, name in enumerate(ids))


def _read(read: Any, path: Path, kind: str) -> Any:
    with reading(path, kind), warnings.catch_warnings(action="ignore"):
        require_hdf5_fits(path, str(path))
        return read(path)


def _ids(frame: Any, pattern: str | None, where: str, may_merge: bool = False) -> Ids:
    return cut([str(name).strip() for name in frame.index], pattern, where, may_merge)


def _annotation(column: Any) -> Array:
    """Numbers as floats with NaN, and anything else, categories too, as text with ""."""
    if column.dtype.kind in "iuf":
        numbers: Array = column.to_numpy(np.float64, na_value=np.nan)
        return numbers
    return classes.annotation(np.array(column.astype(object).to_numpy(na_value=""), str))
