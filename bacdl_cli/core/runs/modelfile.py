"""model.npz: a model's state as a JSON outline and the arrays that it points at, with no pickle."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bacdl_cli.core.methods.predictors import PREDICTORS
from bacdl_cli.core.model.align import FittedView
from bacdl_cli.core.model.batches import Correction
from bacdl_cli.core.model.model import Model
from bacdl_cli.core.model.reference import Reference
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.utils.atomic import require_known_format
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading
from bacdl_cli.core.utils.scratch import require_whole

FORMAT_VERSION = 4


def save_model(model: Model, path: Path) -> None:
    """Write the model."""
    predictor, correction = model.predictor, model.correction
    state = {
        "method": model.method,
        "normalized": model.normalized,
        "suffix": model.suffix,
        "views": list(map(vars, model.views)),
        "predictor": predictor and {"id": predictor.ID, "state": predictor.state},
        "correction": correction and {"names": correction.names, "views": correction.views},
        "reference": model.reference and model.reference.state(),
        "names": model.names,
    }
    arrays: dict[str, Any] = {}
    outline = json.dumps(_outline(state, "model", arrays)).encode()
    np.savez(path, format_version=FORMAT_VERSION, outline=np.frombuffer(outline, np.uint8), **arrays)


def load_model(path: Path) -> Model:
    """Read a model file, or the one in a run folder."""
    require_whole(path)
    path = path / "model.npz" if path.is_dir() else path
    if not path.exists():
        raise InputError(f"{path} does not exist; give the folder that bacdl cluster saved")
    with (
        reading(path, "bacdl model"),
        path.open("rb") as file,
        np.lib.npyio.NpzFile(file, allow_pickle=False) as stored,
    ):
        require_known_format(version := int(stored["format_version"]), FORMAT_VERSION, path)
        outline = json.loads(stored["outline"].tobytes())
        state = _restore(outline, stored)
        kinds = PREDICTORS
        if version < FORMAT_VERSION:
            from bacdl_cli.core.legacy import models

            state = models.upgraded(version, outline, state, stored)
            kinds += models.PREDICTORS
        views = [
            FittedView(**view | {"features": view["features"] and tuple(view["features"])}) for view in state["views"]
        ]
        named = state["predictor"]
        predictor = {kind.ID: kind for kind in kinds}[named["id"]](named["state"]) if named else None
        batches = state["correction"]
        correction = Correction(batches["names"], batches["views"]) if batches else None
        reference = Reference.from_state(state["reference"]) if state["reference"] else None
        return Model(
            state["method"],
            state["normalized"],
            state["suffix"],
            views,
            predictor,
            correction,
            reference,
            state.get("names"),
        )


def _outline(value: Any, key: str, arrays: dict[str, Array]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[key] = value
        return {"$array": key}
    if isinstance(value, Mapping):
        return {name: _outline(entry, f"{key}.{name}", arrays) for name, entry in value.items()}
    if isinstance(value, list):
        return [_outline(entry, f"{key}.{i}", arrays) for i, entry in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _restore(outline: Any, stored: Mapping[str, Array]) -> Any:
    if isinstance(outline, dict):
        if "$array" in outline:
            return stored[outline["$array"]]
        return {name: _restore(entry, stored) for name, entry in outline.items()}
    return [_restore(entry, stored) for entry in outline] if isinstance(outline, list) else outline
