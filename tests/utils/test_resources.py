import joblib
import pytest

from bacdl_cli.core.utils import limits as resources
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import require_memory

MB = 1 << 20


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """Lays out control groups, from a line of /proc/self/cgroup and the files' contents."""
    for name in ("CPUS_PER_TASK", "CPUS_ON_NODE", "MEM_PER_NODE", "MEM_PER_CPU"):
        monkeypatch.delenv(f"SLURM_{name}", raising=False)
    monkeypatch.setattr(resources, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)

    def lay_out(membership, files):
        for name, content in (files | {"memberships": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return lay_out


def test_the_limit_of_a_group_above_ours_holds_and_its_cache_counts_as_free(cgroups):
    stat = f"anon 1\nactive_file {20 * MB}\ninactive_file {30 * MB}"
    job = {"job/memory.max": 200 * MB, "job/memory.current": 90 * MB, "job/memory.stat": stat}
    step = {"job/step/memory.max": "max", "job/step/memory.current": MB, "job/step/memory.stat": stat}
    cgroups("0::/job/step", job | step)
    assert resources.free_memory() == 160 * MB
    require_memory(150 * MB, "small.mat")
    with pytest.raises(InputError, match=r"large\.mat needs 0\.3 GB of memory and 0\.2 are free"):
        require_memory(300 * MB, "large.mat")


def test_a_container_on_cgroups_1_sees_its_own_group_at_the_top(cgroups):
    files = {"limit_in_bytes": 200 * MB, "usage_in_bytes": 90 * MB, "stat": f"total_inactive_file {10 * MB}"}
    cgroups("5:cpu:/docker/a\n4:memory:/docker/a", {f"memory/memory.{name}": text for name, text in files.items()})
    assert resources.free_memory() == 120 * MB


@pytest.mark.parametrize("job", [{"MEM_PER_NODE": "2"}, {"MEM_PER_CPU": "1", "CPUS_ON_NODE": "2"}])
def test_slurms_memory_holds_without_control_groups(cgroups, monkeypatch, job):
    assert resources.free_memory() > 2 * MB
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert resources.free_memory() == 0


@pytest.mark.parametrize(
    ("job", "cores"),
    [
        ({}, 16),
        ({"CPUS_ON_NODE": "8"}, 8),
        ({"CPUS_ON_NODE": "8", "CPUS_PER_TASK": "2"}, 2),
        ({"CPUS_ON_NODE": "99"}, 16),
    ],
)
def test_slurm_caps_the_cores(cgroups, monkeypatch, job, cores):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 16)
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert resources.usable_cores() == cores
