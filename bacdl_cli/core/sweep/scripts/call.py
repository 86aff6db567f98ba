"""A script that imports a user's function or class: ``call.py FOLDER MODULE NAME [K SEED]``.

With K and SEED it clusters FOLDER/views.npz into FOLDER/labels.npy; without, it only finds the files that the code is
made of. Either way it writes FOLDER/answer.json.
"""

import ast
import importlib
import importlib.util
import inspect
import json
import os
import random
import sys
import time
import traceback
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

MOST_WARNINGS = 3


class NotFound(Exception):
    """The command line names something that is not there, or is no method."""


def _import(module: str) -> ModuleType:
    if not module.endswith(".py"):
        sys.path.insert(0, os.getcwd())
        try:
            return importlib.import_module(module)
        except ModuleNotFoundError as error:
            if f"{module}.".startswith(f"{error.name}."):
                raise NotFound(f"no module {error.name} is installed beside bacdl") from error
            raise
    path = Path(module)
    sys.path.insert(0, str(path.parent))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    loaded = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, loaded)  # Dataclasses and pickle look it up there.
    spec.loader.exec_module(loaded)
    return loaded


def _find(module: ModuleType, name: str) -> Any:
    method = getattr(module, name, None)
    if not callable(method):
        raise NotFound(f"{module.__name__} has no function or class {name}")
    if inspect.isclass(method) and not hasattr(method, "fit_predict"):
        raise NotFound(f"the class {name} has no fit_predict")
    return method


def _describe(module: str, name: str) -> dict[str, Any]:
    """The files that the import read. Of installed packages, only the two that hold and define the method count."""
    before = set(sys.modules)
    loaded = _import(module)
    defining = sys.modules.get(getattr(_find(loaded, name), "__module__", ""), loaded)
    imported = [each for key, each in list(sys.modules.items()) if key.split(".")[0] not in sys.stdlib_module_names]
    new = [each for each in imported if getattr(each, "__name__", None) not in before]
    user_files = [
        path for path in _files([loaded, *new]) if not {"site-packages", "dist-packages"} & set(Path(path).parts)
    ]
    version = getattr(sys.modules.get(loaded.__name__.split(".")[0]), "__version__", "")
    return {
        "own": user_files,
        "installed": sorted(set(_files([loaded, defining])) - set(user_files)),
        "version": str(version),
    }


def _files(modules: list[ModuleType]) -> list[str]:
    paths = (inspect.getattr_static(module, "__file__", None) for module in modules)
    return sorted({path for path in paths if isinstance(path, str) and os.path.isfile(path)})


def _cluster(folder: Path, method: Any, k: int, seed: int) -> dict[str, Any]:
    with np.load(folder / "views.npz") as stored:
        views = [stored[name] for name in stored.files]
    keywords = {key: _typed(text) for key, text in json.loads((folder / "parameters.json").read_bytes()).items()}
    random.seed(seed)
    np.random.seed(seed % 2**32)
    began = time.perf_counter()
    with warnings.catch_warnings(record=True) as heard:
        if hasattr(method, "fit_predict"):
            seeded = {"random_state": seed} if "random_state" in inspect.signature(method).parameters else {}
            labels = method(n_clusters=k, **seeded, **keywords).fit_predict(views)
        else:
            labels = method(views, k, seed, **keywords)
    seconds = time.perf_counter() - began
    try:
        # Through a list, so that an object array of numbers becomes a plain one.
        np.save(folder / "labels.npy", np.array(np.asarray(labels).tolist()), allow_pickle=False)
    except ValueError:
        return {"error": f"it returned {'None' if labels is None else type(labels).__name__}, not a label per sample"}
    messages = [str(each.message) for each in heard if issubclass(each.category, UserWarning | RuntimeWarning)]
    return {"seconds": seconds, "warnings": list(dict.fromkeys(messages))[:MOST_WARNINGS]}


def _typed(text: str) -> Any:
    """A number, True, False or None as Python reads it; anything else is text."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def _reason(error: Exception) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
    frames = [frame for frame in frames if os.path.isfile(frame.filename)]
    where = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{where}"


def main(place: str, module: str, name: str, *numbers: str) -> None:
    """Answer, and end at once, whatever threads the user's code has left."""
    folder = Path(place)
    try:
        if numbers:
            answer = _cluster(folder, _find(_import(module), name), *map(int, numbers))
        else:
            answer = _describe(module, name)
    except NotFound as error:
        answer = {"error": str(error), "not_found": True}
    except Exception as error:
        answer = {"error": _reason(error)}
    (folder / "answer.json").write_text(json.dumps(answer), encoding="utf-8")
    os._exit(0)


if __name__ == "__main__":
    # A script that reads its own arguments must not find ours.
    arguments, sys.argv = sys.argv[1:], sys.argv[2:3]
    main(*arguments)
