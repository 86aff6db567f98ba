"""The cores and memory that this process may use, and the refusal of files that are too large or broken."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import sized

_MEMBERSHIPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_MEMORY_FILES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
}
"""Per controller, as cgroups 2 and 1 name it: the limit, the usage, and the part of that which is only cache."""

MAX_SIDE = 200_000_000
"""Samples, and features of one view."""
MAX_VIEWS = 1000
_ALWAYS_FITS = 1 << 27


def usable_cores() -> int:
    """The fewest cores that the affinity mask, a container's quota and SLURM allow."""
    from joblib import cpu_count

    cores: int = cpu_count()
    return min(cores, _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE") or cores)


def free_memory() -> int:
    """The bytes that can still be taken. psutil knows only the machine's, so the limits are read here."""
    import psutil

    free = [psutil.virtual_memory().available, *_cgroup_room()]
    if megabytes := _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE"):
        used = psutil.Process().memory_info()
        free.append((megabytes << 20) - (used.rss - getattr(used, "shared", 0)))
    return max(int(min(free)), 0)


def _slurm(name: str) -> int:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _cgroup_room() -> Iterator[int]:
    """What is left under the limit of our control group and of each one above it, where SLURM sets its own."""
    if _MEMBERSHIPS.exists():
        for line in _MEMBERSHIPS.read_text().splitlines():
            _, controller, path = line.split(":", 2)
            if controller not in _MEMORY_FILES:
                continue
            limit, usage, cache = _MEMORY_FILES[controller]
            group_path = Path(path.lstrip("/"))
            for group in (_CGROUPS / controller / above for above in (group_path, *group_path.parents)):
                # A group may be hidden from a container, or have "max" for a limit.
                with suppress(OSError, ValueError):
                    counts = dict(entry.split() for entry in (group / "memory.stat").read_text().splitlines())
                    used = int((group / usage).read_text()) - sum(int(counts.get(name, 0)) for name in cache)
                    yield int((group / limit).read_text()) - used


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
