"""Write a dataset in the format that the output's suffix names."""

import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.normalize import PaperScaling
from bacdl_cli.core.io.common.formats import require_extra
from bacdl_cli.core.io.writers.export import Export
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.folders.write import check_replaceable, replacing
from bacdl_cli.core.utils.storage import atomic_write, require_replaceable


@dataclass(frozen=True)
class Writer:
    """An output format."""

    function: str
    """``module:function`` in this package, which takes an ``Export`` and the path to create."""
    folder: str | None = None
    """The noun for the output, where it is a folder. The function then gets that, empty."""
    extra: tuple[str, str] | None = None
    """The library that it needs, and the extra that brings it."""


WRITERS = {
    ".npz": Writer("npz:write_npz"),
    ".mat": Writer("mat:write_mat"),
    ".zarr": Writer("zarr_group:write_zarr", folder="zarr", extra=("zarr", "zarr")),
    ".h5mu": Writer("h5mu:write_h5mu", extra=("mudata", "h5mu")),
    "": Writer("csv_folder:write_tables", folder="table"),
}


def check_target(target: Path, inputs: Sequence[Path], force: bool) -> None:
    """Refuse an output of another format, one that is an input, or one that exists without ``force``."""
    if str(target) == "-":
        raise InputError("-o cannot be standard output, as a dataset has several tables; name a file or a folder")
    writer = _writer(target)
    if writer.folder:
        check_replaceable(target, writer.folder, force, inputs)
    else:
        require_replaceable(target, force, inputs)
    if writer.extra:
        require_extra(*writer.extra, target)


def write_dataset(
    dataset: Dataset,
    target: Path,
    normalize: bool = False,
    record: Mapping[str, Any] | None = None,
    measured: Dataset | None = None,
    force: bool = False,
) -> None:
    """Write the observed values, whole or not at all. ``record`` is saved as JSON text.

    Where ``dataset`` holds estimates, ``measured`` has the same views as they were observed, and gives the mask.
    Call ``check_target`` first. A folder is checked again, and gives way only with ``force``.
    """
    scalings = [PaperScaling.fit(view) for view in dataset.views if normalize]
    writer = _writer(target)
    write = pkgutil.resolve_name(f"{__package__}.{writer.function}")
    with replacing(target, writer.folder, force) if writer.folder else atomic_write(target) as path:
        write(Export(dataset, measured, scalings, record or {}), path)


def _writer(target: Path) -> Writer:
    if (writer := WRITERS.get(target.suffix.lower())) is None:
        *first, last = filter(None, WRITERS)
        suffixes = f"{', '.join(first)} or {last}"
        raise InputError(f"-o takes a name that ends in {suffixes}, or a folder's name with no suffix; not {target}")
    return writer
