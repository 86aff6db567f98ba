"""The run folder: where it goes, what may be replaced, and what it holds."""

import hashlib
import json
import platform
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from bacdl_cli import __version__
from bacdl_cli.core.analysis.profile import profile
from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.model.fit import Fit
from bacdl_cli.core.runs import csvfiles
from bacdl_cli.core.runs.modelfile import FORMAT_VERSION, save_model
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading
from bacdl_cli.core.utils.storage import atomic_write, require_inputs_survive, require_known_format

RUNS = Path("bacdl-runs")
OWN_FILES = (
    *("labels.csv", "weights.csv", "history.csv", "embedding.npy", "model.npz", "profile.json"),
    *("config.yaml", "run.json", "report.html", "report-figures"),
)
"""What ``--force`` replaces. Anything else in a run folder is the user's, and stays."""


def default_folder(dataset: Dataset, digest: str, settings: Settings) -> Path:
    """A name that differs wherever the result can."""
    asked = settings.effective().record() | {"clusters": settings.clusters or dataset.classes or "auto"}
    key = hashlib.sha256(json.dumps([digest, asked, __version__]).encode()).hexdigest()
    return RUNS / f"{dataset.name[:60]}-{key[:12]}"


def is_run(folder: Path) -> bool:
    """Whether this is a run folder."""
    return (folder / "run.json").is_file()


@contextmanager
def new_run(folder: Path, force: bool, inputs: Sequence[Path]) -> Iterator[Path]:
    """Check that ``folder`` may and can be written; yield a draft, which becomes ``folder`` if all goes well."""
    place = folder.resolve()
    if Path.cwd().is_relative_to(place):
        raise InputError(f"{folder} holds the working folder; name a new folder for the run")
    if place.exists() and (not place.is_dir() or any(place.iterdir())):
        if not is_run(place):
            raise InputError(f"{folder} exists and is not a run folder, so it is never replaced; choose another -o")
        if not force:
            raise InputError(f"{folder} holds a run already; choose another -o, or replace it with --force")
    require_inputs_survive("run", place, OWN_FILES, inputs)
    with atomic_write(place, replace_folder=force) as draft:
        draft.mkdir()
        yield draft
        if force and place.is_dir():
            own = {str(place): OWN_FILES}
            shutil.copytree(place, draft, symlinks=True, ignore=lambda at, _: own.get(at, ()), dirs_exist_ok=True)


def record(fit: Fit, dataset: Dataset, digest: str) -> dict[str, Any]:
    """What run.json says."""
    history = fit.history
    return {
        "format_version": FORMAT_VERSION,
        "versions": {
            "bacdl": __version__,
            "python": platform.python_version(),
            "numpy": np.__version__,
            "scipy": scipy.__version__,
        },
        "input": {"name": dataset.name, "digest": digest, "samples": dataset.samples, "roles": dataset.roles},
        "ids": dataset.ids is not None,
        "settings": fit.settings.record(),
        "details": fit.details,
        "k_evidence": asdict(fit.choice) if fit.choice else None,
        "iterations": history.iterations,
        "stopped": "converged" if history.converged else "max-iter",
        "loss": history.loss,
        "sizes": fit.sizes,
        "views": csvfiles.view_table(fit, dataset),
        "warnings": fit.warnings,
    }


def write_run(folder: Path, fit: Fit, dataset: Dataset, summary: dict[str, Any], config: str) -> None:
    """Fill a draft folder. ``summary`` is the fit's ``record``."""
    csvfiles.write_labels(folder / "labels.csv", fit.prediction, dataset.ids)
    csvfiles.write_weights(folder / "weights.csv", fit, dataset)
    csvfiles.write_history(folder / "history.csv", fit)
    np.save(folder / "embedding.npy", fit.prediction.embedding)
    save_model(fit.model, folder / "model.npz")
    (folder / "config.yaml").write_text(config, encoding="utf-8")
    described = profile(dataset.without_labels(), fit.prediction.labels, len(fit.sizes))
    (folder / "profile.json").write_text(json.dumps(described), encoding="utf-8")
    (folder / "run.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")


def read_record(folder: Path) -> dict[str, Any]:
    """A run folder's run.json."""
    path = folder / "run.json"
    with reading(path, "bacdl run record"):
        summary: dict[str, Any] = json.loads(path.read_bytes())
        require_known_format(summary["format_version"], FORMAT_VERSION, path)
    return summary
