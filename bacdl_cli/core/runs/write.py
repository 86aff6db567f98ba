"""Choose a run's folder, and fill it."""

import hashlib
import json
import operator
import platform
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from bacdl_cli import __version__
from bacdl_cli.core.analysis.profile import Support, profile
from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.legacy.folders import adopt_figures
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.model.fit import Fit
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.runs.inventory import Inventory
from bacdl_cli.core.runs.modelfile import FORMAT_VERSION, save_model
from bacdl_cli.core.runs.profilefiles import write_profile
from bacdl_cli.core.utils.atomic import FIGURES, replacing
from bacdl_cli.core.utils.ledger import Ledger
from bacdl_cli.core.utils.messages import with_code
from bacdl_cli.core.utils.parallel import parallel_map
from bacdl_cli.core.utils.spreadsheet import csv_bytes

RUNS = Path("bacdl-runs")


def folder_for(name: str, classes: int | None, digest: str, settings: Settings, **more: Any) -> Path:
    """The default folder, whose name differs wherever the run can. ``more`` is what else changes its files."""
    asked = settings.effective().record() | {"clusters": settings.clusters or classes or "auto"} | more
    key = hashlib.sha256(json.dumps([digest, asked, __version__]).encode()).hexdigest()
    return RUNS / f"{name[:60]}-{key[:12]}"


def is_whole(folder: Path) -> bool:
    """Whether a run still has every file that it was saved with. Those of its report are none of them."""
    ledger = Ledger.read(folder)
    return ledger is None or all((folder / name).exists() for name in ledger.files if not name.startswith("report"))


def new_run(folder: Path, force: bool, inputs: Sequence[Path]) -> AbstractContextManager[Path]:
    """Check that ``folder`` may and can be written; yield a draft, which becomes the run if all goes well."""
    if force:
        adopt_figures(folder / FIGURES)
    return replacing(folder, "run", force, inputs)


def view_table(fit: Fit, dataset: Dataset, support: Support | None) -> list[dict[str, Any]]:
    """A row for each view: the weights in the loss, the samples observed, the weight of its data, and its support."""
    b = fit.cluster_weights
    supports = np.full(len(dataset.views), np.nan) if support is None else support.of_views
    return [
        {
            "view": view.name,
            "a": float(fit.model.weights[r]),
            "b": None if b is None else float(b[r]),
            "observed": int(view.observed.sum()),
            "weight": fit.view_weights[r],
            "support": None if np.isnan(supports[r]) else round(float(supports[r]), 4),
        }
        for r, view in enumerate(dataset.views)
    ]


def write_groups(path: Path, groups: Array, ids: Sequence[str] | None, rows: Array | None) -> None:
    """groups.csv: the separated group of each sample that was searched. ``rows`` are their rows in a larger input."""
    searched = np.flatnonzero(groups >= 0)
    input_rows = searched if rows is None else rows[searched]
    samples = [ids[row] for row in searched.tolist()] if ids else input_rows.tolist()
    path.write_bytes(csv_bytes([("sample", "group"), *zip(samples, groups[searched].tolist(), strict=True)]))


def write_weights(path: Path, views: list[dict[str, Any]]) -> None:
    """weights.csv, from the ``view_table``."""
    path.write_bytes(csv_bytes([views[0], *(row.values() for row in views)]))


def write_history(path: Path, fit: Fit) -> None:
    """history.csv: from iteration 0, the loss, its terms and the view weights. No rows for a method with no loss."""
    steps = fit.history.steps
    terms = steps[0].terms if steps else ()
    header = ["iteration", "loss", *terms, *(f"a_{view.name}" for view in fit.model.views)]
    rows = ([step.iteration, step.loss, *step.terms.values(), *step.weights] for step in steps)
    path.write_bytes(csv_bytes([header, *rows]))


def record(fit: Fit, dataset: Dataset, digest: str, support: Support | None) -> dict[str, Any]:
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
        "annotation_files": list(dataset.annotation_files),
        "ids": dataset.ids is not None,
        "settings": fit.settings.record(),
        "details": fit.details,
        "k_evidence": asdict(fit.choice) if fit.choice else None,
        "iterations": history.iterations,
        "stopped": "converged" if history.converged else "max-iter",
        "loss": history.loss,
        "sizes": fit.sizes,
        **({"names": fit.model.names, "guided_samples": len(dataset.guided)} if fit.model.names else {}),
        "views": view_table(fit, dataset, support),
        "warnings": fit.warnings,
    }


def support_of_views(fit: Fit, dataset: Dataset) -> Support:
    """How well each view alone tells the clusters of the samples that were fitted."""
    return Support.of(fit.model.corrected(dataset), fit.prediction.labels, len(fit.sizes), fit.model.reducers)


def write_run(
    folder: Path, fit: Fit, inventory: Inventory, support: Support, summary: dict[str, Any], config: str
) -> None:
    """Describe the samples that were fitted, and save that with ``summary`` as run.json and ``config`` as config.yaml.

    The files with a row for every sample of the input are written by ``labelling.py``.
    """
    sample = inventory.sample
    rows = None if inventory.is_whole else inventory.rows
    is_clear = not with_code("no-structure", fit.warnings)
    described = profile(sample, fit.prediction.labels, len(fit.sizes), fit.model.corrected(sample), support, is_clear)

    def write_description() -> None:
        write_profile(folder, described, rows, fit.details.get("one_group", []))
        if fit.groups is not None and fit.groups.max() > 0:
            write_groups(folder / "groups.csv", fit.groups, sample.ids, rows)

    def write_model() -> None:
        save_model(fit.model.remembering(sample), folder / "model.npz")

    parallel_map(operator.call, (write_description, write_model))
    write_weights(folder / "weights.csv", summary["views"])
    write_history(folder / "history.csv", fit)
    (folder / "config.yaml").write_text(config, encoding="utf-8")
    (folder / "run.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
