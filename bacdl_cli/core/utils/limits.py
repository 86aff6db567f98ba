"""Files that are too large or broken, refused before they can do harm."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.resources import free_memory
from bacdl_cli.core.utils.wording import sized

MAX_SIDE = 200_000_000
"""Samples, and features of one view."""
MAX_VIEWS = 1000
_ALWAYS_FITS = 1 << 27


def require_shape(shape: Sequence[int], where: str) -> None:
    """Refuse a matrix with a side beyond the limit."""
    if any(not 0 <= side <= MAX_SIDE for side in shape):
        raise InputError(f"{where} declares a size of {sized(shape)}; the limit is {MAX_SIDE:,} a side")


def require_memory(size: float, where: str, cure: str = "") -> None:
    """Refuse to hold ``size`` bytes where not that much is free."""
    if size <= _ALWAYS_FITS:
        return
    free = free_memory()
    if size > free:
        cure = cure or "an uncompressed .npz (numpy.savez) is read from disk in blocks"
        raise InputError(f"{where} needs {size / 1e9:,.1f} GB of memory and {free / 1e9:.1f} are free; {cure}")


def require_hdf5_fits(path: Path, where: str) -> None:
    """Refuse an HDF5 file whose arrays, unpacked, exceed the free memory."""
    require_memory(unpacked_size(path), where)


def unpacked_size(path: Path) -> int:
    """The bytes of an HDF5 file's arrays."""
    import h5py

    sizes: list[int] = []
    with h5py.File(path, "r") as file:
        file.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
    return sum(sizes)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Around a library's parser, whose failures on a broken file are of every type."""
    try:
        yield
    except (InputError, PermissionError):
        raise
    except MemoryError as error:
        raise InputError(f"{path} declares more data than memory can hold") from error
    except Exception as error:
        raise InputError(f"{path} is truncated, damaged or not a {kind} ({error})") from error
