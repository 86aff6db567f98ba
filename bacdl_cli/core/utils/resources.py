"""The cores and memory that this process may use: the machine's, or less in a container or a SLURM job."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_MEMORY_FILES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
}
"""Per controller, as cgroups 2 and 1 name it: the limit, the usage, and the part of that which is only cache."""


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
    for line in _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else ():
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
