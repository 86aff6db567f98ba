"""Run a user's own method in a process of its own, and identify its code, so that an edit runs it again."""

import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bacdl_cli.core.data.dataset import Dataset, View, digest
from bacdl_cli.core.data.sampling import copy_of
from bacdl_cli.core.io.writers.export import write_dataset
from bacdl_cli.core.model.align import derived
from bacdl_cli.core.model.batches import without_batches
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.numeric.linalg import dense
from bacdl_cli.core.sweep.meter import Cost
from bacdl_cli.core.sweep.plan import UserMethod
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import require_memory
from bacdl_cli.core.utils.messages import counted, sized
from bacdl_cli.core.utils.scratch import WORK, scratch_in

STDOUT = "stdout"
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_TAIL_BYTES = 4096
_SCRIPTS = Path(__file__).parent / "scripts"

_SCRIPT_SUFFIXES = (".py", ".r", ".m", ".jl", ".sh", ".js", ".pl", ".rb", ".jar")
"""Of the files that a command names, only these and programs count. Another may be a log that it writes."""

_BYTES_A_LABEL = 1024
"""Output beyond this is not read."""


class MethodFailed(InputError):
    """A user's method gave no labels. The message is the reason."""


@contextmanager
def exchange_folder() -> Iterator[Path]:
    """An empty private folder, away from the data and the sweep."""
    with scratch_in(Path(tempfile.gettempdir())) as scratch:
        (scratch / WORK).mkdir()
        yield scratch / WORK


def launch(method: UserMethod, words: Sequence[str], place: Path, cores: int) -> Cost:
    """Run a program with no shell. What it prints goes to ``STDOUT`` in ``place``."""
    report = place / "ended.json"
    said = place / "stderr"
    with (place / STDOUT).open("wb") as out, said.open("wb") as err:
        guard = subprocess.Popen(
            [sys.executable, "-I", "-S", _SCRIPTS / "guard.py", report, *words],
            stdin=subprocess.PIPE,
            stdout=out,
            stderr=err,
            cwd=method.folder if method.folder.is_dir() else None,
            env={"PYTHONHASHSEED": "0"} | os.environ | dict.fromkeys(_THREAD_VARIABLES, str(cores)),
            start_new_session=True,
        )
    with guard:
        try:
            guard.wait(method.timeout)
        except subprocess.TimeoutExpired:
            raise MethodFailed(f"it ran past --timeout {method.timeout:g} and was killed") from None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(guard.pid, signal.SIGKILL)
    ended = json.loads(report.read_bytes()) if report.exists() else {"status": guard.returncode}
    if status := ended.pop("status"):
        how = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
        how += f" ({signal.strsignal(-status)})" if status < 0 else ""
        words = _last_words(said) or _last_words(place / STDOUT)
        raise MethodFailed(f"it {how}: {words}" if words else f"it {how}")
    return Cost(**ended)


def call_python(method: UserMethod, place: Path, cores: int, *numbers: int) -> tuple[dict[str, Any], Cost]:
    """The answer of ``call.py``."""
    # Without -B, Python would take a cached file for current after an edit within the same second.
    script = [sys.executable, "-B", "-P", str(_SCRIPTS / "call.py")]
    cost = launch(method, [*script, str(place), method.module, method.attribute, *map(str, numbers)], place, cores)
    if not (place / "answer.json").exists():
        raise MethodFailed("it exited without returning labels")
    return json.loads((place / "answer.json").read_bytes()), cost


def _last_words(path: Path) -> str:
    """The last two lines: R and MATLAB follow an error's line with another."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        lines = [line.strip() for line in file.read().decode(errors="backslashreplace").splitlines()]
    return " ".join([line for line in lines if line][-2:])


def identified(method: UserMethod) -> UserMethod:
    """The method with its ``code`` and ``files``. A Python method is imported for that, in another process."""
    if os.name != "posix":
        raise InputError(f"{method.name}: your own methods need Linux or macOS; on Windows, use WSL")
    found = _of_command(method) if method.words else _of_python(method)
    files = tuple((path, _digest(path)) for path in found["own"])
    digests = sorted([*(digest for _, digest in files), *map(_digest, found["installed"])])
    # Equal files in two folders may read different files beside them.
    module = os.path.relpath(method.module) if method.module.endswith(".py") else method.module
    whole = json.dumps([module, method.attribute, method.words, digests, found["version"]])
    return replace(method, code=hashlib.sha256(whole.encode()).hexdigest()[:16], files=files)


def require_unchanged(method: UserMethod) -> None:
    """Fail a run whose code is not what the sweep began with, after an edit or on another machine."""
    for path, checksum in method.files:
        if not os.path.isfile(path):
            raise MethodFailed(f"{path} is not there; every worker needs it at that path")
        if _digest(path) != checksum:
            raise MethodFailed(f"{path} has changed since the sweep began")


def _of_python(method: UserMethod) -> dict[str, Any]:
    try:
        with exchange_folder() as place:
            answer, _ = call_python(method, place, 1)
    except MethodFailed as error:
        answer = {"error": str(error)}
    if "not_found" in answer:
        raise InputError(f"--method {method.name}: {answer['error']}")
    if "error" in answer:
        # Code that cannot be imported fails in its own runs, and holds up no other method.
        return {"own": [method.module] if method.module.endswith(".py") else [], "installed": [], "version": None}
    return answer


def _of_command(method: UserMethod) -> dict[str, Any]:
    program = shutil.which(method.words[0])
    if program is None:
        cure = "give it as ./FILE and make it executable, or name its interpreter first"
        found = f"cannot be run; {cure}" if os.path.isfile(method.words[0]) else "is not found"
        raise InputError(f"--command {method.name}: the program {method.words[0]} {found}")
    scripts = sorted({str(path.absolute()) for word in method.words[1:] for path in _scripts_in(word)})
    return {"own": scripts, "installed": [program], "version": None}


def _scripts_in(word: str) -> Iterator[Path]:
    """A word may be a script's path, or name one as ``python -m mine`` and ``matlab -batch "mine(...)"`` do."""
    for name in {word, *re.findall(r"[\w./-]+", word)}:
        for path in map(Path, (name, f"{name}.m", f"{name}.py")):
            if os.path.isfile(path) and (path.suffix.lower() in _SCRIPT_SUFFIXES or _is_program(path)):
                yield path


def _is_program(path: Path) -> bool:
    return not path.suffix and os.access(path, os.X_OK)


def _digest(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True, eq=False)
class Answer:
    """A user's method's result."""

    labels: Array
    """Per sample of the dataset: from 0, or -1 for one in no cluster."""
    cost: Cost
    warnings: list[str]


def cluster_with(method: UserMethod, dataset: Dataset, k: int, seed: int, cores: int) -> Answer:
    """Run the method on the observed values alone, in shuffled rows, and put its labels back in order."""
    # Seeded by the data in their true order too, so that the seed which the method gets does not undo the shuffle.
    rng = np.random.default_rng([seed, int(digest(dataset), 16)])
    rows = rng.permutation(np.flatnonzero(dataset.mask.any(1)))
    require_unchanged(method)
    with exchange_folder() as place:
        ask = _ask_command if method.words else _ask_python
        answer = ask(method, _anonymous(without_batches(dataset, k), rows), k, seed, cores, place)
    require_unchanged(method)
    labels = np.full(dataset.samples, -1, np.int32)
    labels[rows] = _numbered(answer.labels, len(rows))
    return replace(answer, labels=labels, warnings=[*_label_warnings(labels[rows], k), *answer.warnings])


def _anonymous(dataset: Dataset, rows: Array) -> Dataset:
    """Without names, and with the gaps filled."""
    views = [derived(view, view.take, view.width, view.row_cost) for view in dataset.views]
    views = [replace(view, features=None, fill=None) for view in views]
    return copy_of(Dataset(tuple(views), normalized=dataset.normalized), rows)


def _ask_python(method: UserMethod, dataset: Dataset, k: int, seed: int, cores: int, place: Path) -> Answer:
    cells = dataset.samples * sum(view.width for view in dataset.views)
    require_memory(16.0 * cells, "handing over the views as dense arrays", "--command gets sparse views as they are")
    np.savez(place / "views.npz", *map(_with_nan_rows, dataset.views))
    (place / "parameters.json").write_text(json.dumps(dict(method.parameters)), encoding="utf-8")
    answer, cost = call_python(method, place, cores, k, seed)
    if "error" in answer:
        raise MethodFailed(answer["error"])
    return Answer(np.load(place / "labels.npy"), replace(cost, seconds=answer["seconds"]), answer["warnings"])


def _with_nan_rows(view: View) -> Array:
    values = np.full((len(view.observed), view.width), np.nan)
    values[view.observed] = dense(view.take(np.flatnonzero(view.observed)))
    return values


def _ask_command(method: UserMethod, dataset: Dataset, k: int, seed: int, cores: int, place: Path) -> Answer:
    given = place / "input.mat"
    written = place / "labels.txt"
    write_dataset(dataset, given)
    values = {"input": given, "output": written, "k": k, "seed": seed, **dict(method.parameters)}
    words = [re.sub(r"\{(\w+)\}", lambda match: str(values.get(match[1], match[0])), word) for word in method.words]
    cost = launch(method, words, place, cores)
    if not any("{output}" in word for word in method.words):
        written = place / STDOUT
    elif not written.exists():
        raise MethodFailed("it wrote no file at {output}")
    if written.stat().st_size > _BYTES_A_LABEL * dataset.samples:
        raise MethodFailed(f"it gave {written.stat().st_size:,} bytes, far more than {dataset.samples} labels")
    lines = list(map(str.strip, written.read_text(encoding="utf-8-sig", errors="backslashreplace").splitlines()))
    return Answer(np.array([_number(line) for line in lines if line]), cost, [])


def _number(line: str) -> float:
    try:
        return float(line)
    except ValueError:
        raise MethodFailed(
            f"its line {line[:60]!r} is no label; print messages on standard error, or write the labels to {{output}}"
        ) from None


def _numbered(found: Array, samples: int) -> Array:
    """Whole numbers of any range as 0, 1, 2...; a negative one means no cluster."""
    if found.dtype.kind not in "biuf":
        raise MethodFailed(f"its labels are {'text' if found.dtype.kind in 'US' else found.dtype}, not whole numbers")
    if found.shape not in ((samples,), (samples, 1), (1, samples)):
        gave = counted(found.size, "label") if found.ndim < 2 else f"an array of {sized(found.shape)}"
        raise MethodFailed(f"it gave {gave} for {samples} samples")
    found = found.ravel()
    if found.dtype.kind == "f" and len(odd := found[~np.isfinite(found) | (found != np.round(found))]):
        raise MethodFailed(f"its labels are not whole numbers: one is {odd[0]:g}")
    if (found < 0).all():
        raise MethodFailed("its labels are all negative, which puts no sample in a cluster")
    return np.where(found < 0, -1, np.searchsorted(np.unique(found[found >= 0]), found))


def _label_warnings(labels: Array, k: int) -> list[str]:
    clusters = int(labels.max()) + 1
    left_out = int((labels < 0).sum())
    said = []
    if clusters < k:
        said.append(f"only {clusters} of the {k} clusters have samples")
    if clusters > k:
        said.append(f"the method gave {clusters} clusters where k is {k}")
    if left_out:
        said.append(f"the method left {counted(left_out, 'sample')} in no cluster, which counts as wrong")
    return said
