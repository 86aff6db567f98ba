"""The sweep folder: what it is a sweep of, who may write in it, and what ``--force`` replaces."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from bacdl_cli import __version__
from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.digest import digest
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading
from bacdl_cli.core.utils.storage import atomic_write, require_inputs_survive, require_known_format

FORMAT_VERSION = 1
MANIFEST = "sweep.json"
LOCK = ".sweep.lock"
RUNS = "runs"
SCRATCH = ".bacdl-partial-"
OWN_FILES = ("results.csv", "summary.csv", "report.html", "report-figures", RUNS)
"""What ``--force`` removes. Anything else in a sweep folder is the user's, and stays."""


def is_sweep(folder: Path) -> bool:
    """Whether this is a sweep folder."""
    return (folder / MANIFEST).is_file()


def read_manifest(folder: Path) -> dict[str, Any]:
    """A sweep folder's sweep.json."""
    path = folder / MANIFEST
    with reading(path, "bacdl sweep record"):
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        require_known_format(manifest["format_version"], FORMAT_VERSION, path)
        if not isinstance(manifest["input"]["digest"], str):
            raise ValueError("it names no input")
    return manifest


def write_manifest(folder: Path, manifest: dict[str, Any]) -> None:
    """Replace sweep.json in one step."""
    with atomic_write(folder / MANIFEST) as draft:
        draft.write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def new_manifest(dataset: Dataset, scheme: str) -> dict[str, Any]:
    """What sweep.json says before any run has ended."""
    truth = None if dataset.labels is None else hashlib.sha256(dataset.labels.astype("<i8").tobytes()).hexdigest()
    return {
        "format_version": FORMAT_VERSION,
        "versions": {"bacdl": __version__},
        "input": {"name": dataset.name, "digest": digest(dataset), "samples": dataset.samples, "labels_digest": truth},
        "missing_scheme": scheme,
        "k_evidence": None,
    }


def origin(manifest: dict[str, Any]) -> dict[str, Any]:
    """All that decides a run's result beside its settings, each under the words for a difference in it."""
    return {
        "other data": manifest["input"]["digest"],
        "other true labels": manifest["input"].get("labels_digest"),
        "another --missing-scheme": manifest.get("missing_scheme"),
        "another version of bacdl": manifest.get("versions"),
    }


@contextmanager
def claimed(folder: Path, manifest: dict[str, Any], force: bool, inputs: Sequence[Path]) -> Iterator[None]:
    """Hold ``folder`` as a sweep of this origin, alone. With ``force`` it starts empty."""
    require_inputs_survive("sweep", folder, OWN_FILES, inputs)
    if is_sweep(folder):
        read_manifest(folder)
    elif folder.exists() and not _is_unused(folder):
        raise InputError(f"{folder} exists and is not a sweep folder, so it is never written into; choose another -o")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"another bacdl sweep is working in {folder}; wait for it, or choose another -o") from error
    with held:
        if force or not is_sweep(folder):
            # The old manifest goes last, so that a kill in between leaves no old run under the new one.
            for name in OWN_FILES:
                _remove(folder / name)
            write_manifest(folder, manifest)
        found = origin(read_manifest(folder))
        for difference, value in origin(manifest).items():
            if found[difference] != value:
                raise InputError(
                    f"{folder} holds a sweep with {difference}; choose another -o, or start it afresh with --force"
                )
        (folder / RUNS).mkdir(exist_ok=True)
        for left in (folder / RUNS).glob(f"{SCRATCH}*"):
            _remove(left)
        yield


def _is_unused(folder: Path) -> bool:
    """Empty, but for what a sweep leaves when it is stopped before its manifest is in place."""
    return folder.is_dir() and all(path.name == LOCK or path.name.startswith(SCRATCH) for path in folder.iterdir())


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
