"""Count matrices as 10x Genomics' Cell Ranger writes them: a folder of three files, or one HDF5 file."""

import gzip
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd
from scipy import sparse
from scipy.io import mminfo, mmread

from bacdl_cli.core.io.arrays.modalities import Modalities, by_feature_type
from bacdl_cli.core.io.common.options import MATRIX, require_extra
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading, require_hdf5_fits, require_memory, require_shape
from bacdl_cli.core.utils.messages import listed

_BYTES_PER_ENTRY = 40


def read_folder(path: Path, notices: list[str]) -> Modalities:
    """A folder, or its matrix file. GEO puts a sample's name before each of the three files' names."""
    matrices = sorted(path.glob(f"*{MATRIX}*")) if path.is_dir() else [path]
    if len(matrices) > 1:
        raise InputError(
            f"{path} holds several matrices ({listed(file.name for file in matrices)}); give them with --stack"
        )
    matrix = matrices[0]
    prefix = matrices[0].name.rpartition(MATRIX)[0]

    def beside(*words: str) -> pd.DataFrame:
        files = [matrix.with_name(f"{prefix}{word}.tsv{packed}") for word in words for packed in (".gz", "")]
        if not (file := next(filter(Path.exists, files), None)):
            raise InputError(f"{matrix} has no {prefix}{words[0]}.tsv beside it")
        with reading(file, "list of names"), gzip.open(file) if file.suffix == ".gz" else file.open("rb") as text:
            return pd.read_csv(text, sep="\t", header=None, dtype=str, na_filter=False, nrows=max(shape) + 1)

    with reading(matrix, "Matrix Market file"):
        *shape, entries = mminfo(matrix)[:3]
        require_shape(shape, str(matrix))
        require_memory(_BYTES_PER_ENTRY * entries, str(matrix))
        barcodes = beside("barcodes")[0]
        features = beside("features", "genes")
        if (len(features), len(barcodes)) != tuple(shape):
            raise InputError(
                f"{matrix} is {shape[0]} by {shape[1]}, but {len(features)} features and "
                f"{len(barcodes)} barcodes are listed"
            )
        x = sparse.csr_array(mmread(matrix).T)
    name = prefix.rstrip("_.-") or matrix.absolute().parent.name
    return _modalities(path, name, x, barcodes, features.get(1, features[0]), features.get(2))


def read_h5(path: Path, notices: list[str]) -> Modalities:
    """Version 3 has one group, ``matrix``. Version 2 has a group for its genome."""
    h5py = require_extra("h5py", "matlab", path)
    with reading(path, "10x matrix file"):
        require_hdf5_fits(path, str(path))
        with h5py.File(path, "r") as file:
            groups = [group for group in file.values() if isinstance(group, h5py.Group) and "barcodes" in group]
            if len(groups) != 1:
                raise InputError(f"{path} holds no single 10x matrix; save it as .h5ad, .csv, .parquet, .mat or .npz")
            (group,) = groups
            require_shape(shape := tuple(group["shape"][()][::-1].tolist()), str(path))
            x = sparse.csr_array(tuple(group[name][()] for name in ("data", "indices", "indptr")), shape)
            keys = "barcodes", "features/name" if "features" in group else "gene_names", "features/feature_type"
            barcodes, names, types = (group[key].asstr("utf-8")[()] if key in group else None for key in keys)
        return _modalities(path, path.stem, x, barcodes, names, types)


def _modalities(path: Path, name: str, x: Any, barcodes: Any, names: Any, types: Any) -> Modalities:
    obs = pd.DataFrame(index=pd.Index(barcodes))
    if x.shape != (len(obs), len(names)):
        raise ValueError("its names do not fit its matrix")
    data = SimpleNamespace(X=x, obs=obs, var_names=pd.Index(names))
    return Modalities(path, by_feature_type(name, data, types), obs)
