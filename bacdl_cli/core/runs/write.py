"""Fill a run folder."""

import json
import platform
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from bacdl_cli import __version__
from bacdl_cli.core.analysis.profile import profile
from bacdl_cli.core.analysis.support import Support
from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.model.fit import Fit
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.runs import csvfiles
from bacdl_cli.core.runs.modelfile import FORMAT_VERSION, save_model
from bacdl_cli.core.runs.profilefiles import write_profile
from bacdl_cli.core.utils.notices import with_code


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
        "views": csvfiles.view_table(fit, dataset, support),
        "warnings": fit.warnings,
    }


def write_description(
    folder: Path, fit: Fit, dataset: Dataset, support: Support, summary: dict[str, Any], config: str, rows: Array | None
) -> None:
    """All of a run but labels.csv and embedding.npy.

    ``fit`` and ``dataset`` may cover only a random sample of the input. ``rows`` then gives each of their samples'
    row in labels.csv, and ``summary`` must count the samples, sizes and views of the whole input.
    """
    csvfiles.write_weights(folder / "weights.csv", summary["views"])
    csvfiles.write_history(folder / "history.csv", fit)
    save_model(fit.model.remembering(dataset), folder / "model.npz")
    (folder / "config.yaml").write_text(config, encoding="utf-8")
    if fit.groups is not None and fit.groups.max() > 0:
        csvfiles.write_groups(folder / "groups.csv", fit.groups, dataset.ids, rows)
    is_clear = not with_code("no-structure", fit.warnings)
    described = profile(dataset, fit.prediction.labels, len(fit.sizes), fit.model.corrected(dataset), support, is_clear)
    write_profile(folder, described, rows, fit.details.get("one_group", []))
    (folder / "run.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
