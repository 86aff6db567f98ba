"""Tell bacdl's files by their content, in folders of format 1, which have no ledger.

A file passes if it has the very form in which bacdl 0.1 wrote it, and agrees with the folder's record.
"""

import csv
import hashlib
import json
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bacdl_cli.core.utils.folders.ledger import Ledger, fingerprint, is_plain_file

Record = dict[str, Any]
"""run.json or sweep.json; empty if that is lost, and a file's form must do alone."""
Test = Callable[[Path, Record], bool]

CHECKSUMS = ".bacdl-checksums.json"
SWEEP_LOCK = ".sweep.lock"
_SWEEP_RUN = re.compile(r"runs/[a-z]+-[0-9a-f]{12}/(labels\.csv|result\.json)")
_RECORD_START = b'{"format_version":'


def recognise(folder: Path) -> Ledger | None:
    """The ledger that a run, a sweep or a report's figures would have; None for any other folder."""
    if is_plain_file(folder / CHECKSUMS):
        return _ledger("report", folder, dict(_figures(folder)))
    for kind, tests in (("run", _RUN_FILES), ("sweep", _SWEEP_FILES)):
        path = folder / f"{kind}.json"
        record = read_record(path)
        if not record and not is_cut_short(path) and not (kind == "sweep" and (folder / SWEEP_LOCK).exists()):
            continue
        passed = {name: _passes(test, folder / name, record) for name, test in tests.items()}
        if kind == "sweep":
            passed |= dict(_sweep_runs(folder))
        if record or any(passed.values()):
            return _ledger(kind, folder, passed | {path.name: _passes(_is_as_dumped, path, {}) and bool(record)})
    return None


def is_name_in(folder: Path, name: str) -> str | None:
    """``run`` or ``sweep``, if the folder is one and keeps a file of its own under this name."""
    for kind, known in (("run", name in _RUN_FILES), ("sweep", name in _SWEEP_FILES or _SWEEP_RUN.fullmatch(name))):
        if (known or name == f"{kind}.json") and read_record(folder / f"{kind}.json"):
            return kind
    return None


def read_record(path: Path) -> Record:
    """A run.json or sweep.json if it is bacdl's, else nothing."""
    try:
        record: Record = json.loads(path.read_bytes()) if is_plain_file(path) else {}
        ours = isinstance(record["format_version"], int) and "bacdl" in record["versions"]
        return record if ours and "digest" in record["input"] else {}
    except (ValueError, KeyError, TypeError, RecursionError):
        return {}


def is_cut_short(path: Path) -> bool:
    """Whether this is no JSON, but the start of a record, as a power cut or a broken copy leaves it."""
    if not is_plain_file(path):
        return False
    text = b"".join(path.read_bytes().rstrip(b"\0").split())
    if not _RECORD_START.startswith(text[: len(_RECORD_START)]):
        return False
    try:
        json.loads(text)
    except ValueError:
        return True
    return False


def _ledger(kind: str, folder: Path, passed: dict[str, bool]) -> Ledger:
    return Ledger(kind, {name: {fingerprint(folder / name)} if ours else set() for name, ours in passed.items()})


def _passes(test: Test, path: Path, record: Record) -> bool:
    try:
        return is_plain_file(path) and test(path, record)
    except Exception:  # The parsers fail on a stranger's file with errors of every type.
        return False


def _figures(folder: Path) -> Iterator[tuple[str, bool]]:
    def is_listed(path: Path, _: Record) -> bool:
        return bool(json.loads((folder / CHECKSUMS).read_bytes())[path.name] == _sha256(path))

    yield CHECKSUMS, True
    yield from ((path.name, True) for path in folder.iterdir() if _passes(is_listed, path, {}))


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _sweep_runs(folder: Path) -> Iterator[tuple[str, bool]]:
    for path in folder.glob("runs/*/*"):
        if _SWEEP_RUN.fullmatch(name := path.relative_to(folder).as_posix()):
            yield name, _passes(_is_result if path.suffix == ".json" else _is_result_labels, path, {})


def _is_as_dumped(path: Path, _: Record) -> bool:
    text = path.read_text(encoding="utf-8")
    return text == json.dumps(json.loads(text), indent=2) + "\n"


def _is_result(path: Path, _: Record) -> bool:
    return _is_as_dumped(path, {}) and set(json.loads(path.read_bytes())) == {
        *("setting", "seed", "labels_bytes", "measures")
    }


def _is_result_labels(path: Path, _: Record) -> bool:
    result = path.with_name("result.json")
    if _passes(_is_result, result, {}) and json.loads(result.read_bytes())["labels_bytes"] != path.stat().st_size:
        return False
    return _is_labels(path, {})


def _rows(path: Path, start: str, end: str = "") -> Iterator[list[str]]:
    """The rows of a table whose header starts and ends like this, or a ValueError."""
    with path.open(encoding="utf-8", newline="") as file:
        line = file.readline()
        if not line.startswith(start) or not line.endswith(f"{end}\n") or line.endswith("\r\n"):
            raise ValueError("another header")
        width = len(next(csv.reader([line])))
        for row in csv.reader(file):
            if len(row) != width:
                raise ValueError("another width")
            yield row


def _is_labels(path: Path, record: Record) -> bool:
    sizes: Counter[int] = Counter()
    for _, label, confidence in _rows(path, "sample,label,confidence\n"):
        if confidence != f"{float(confidence):.4f}":
            return False
        sizes[int(label)] += 1
    if not record:
        return True
    agrees = all(sizes[label] == size for label, size in enumerate(record["sizes"]))
    return agrees and bool(sizes.total() == record["input"]["samples"])


def _is_weights(path: Path, record: Record) -> bool:
    found = [(float(a), int(observed)) for _, a, _, observed in _rows(path, "view,a,b,observed\n")]
    return not record or found == [(view["a"], view["observed"]) for view in record["views"]]


def _is_history(path: Path, record: Record) -> bool:
    losses = [[float(cell) for cell in row][1] for row in _rows(path, "iteration,loss,")]
    return not record or (len(losses), losses[-1]) == (record["iterations"] + 1, record["loss"])


def _is_embedding(path: Path, record: Record) -> bool:
    import numpy as np

    embedding = np.load(path, mmap_mode="r")
    samples = record["input"]["samples"] if record else len(embedding)
    columns = len(record["sizes"]) if record else embedding.shape[1]
    return bool(embedding.dtype.kind == "f" and embedding.shape == (samples, columns))


def _is_model(path: Path, _: Record) -> bool:
    with zipfile.ZipFile(path) as archive:
        return archive.namelist()[:2] == ["format_version.npy", "outline.npy"]


def _is_profile(path: Path, _: Record) -> bool:
    text = path.read_text(encoding="utf-8")
    return text.startswith('{"patterns": ') and text == json.dumps(json.loads(text))


def _is_config(path: Path, record: Record) -> bool:
    import yaml

    text = path.read_text(encoding="utf-8")
    config = yaml.safe_load(text)
    settings = {key.replace("_", "-"): value for key, value in record.get("settings", {}).items()}
    agrees = {"input", "method", "seed"} <= set(config) and all(config.get(key) == settings[key] for key in settings)
    return agrees and text == yaml.safe_dump(config, sort_keys=False, allow_unicode=True)


def _is_results(path: Path, record: Record) -> bool:
    count = sum(1 for _ in _rows(path, "run,status,error,method,k,", ",tol,labels"))
    # The tables are written before the record, so after a kill they may be ahead of it.
    return bool(count >= record.get("ended", 0))


def _is_summary(path: Path, _: Record) -> bool:
    return all(row[7].isdigit() for row in _rows(path, "method,k,lambda,beta,", ",k_mean,k_std"))


_RUN_FILES: dict[str, Test] = {
    "labels.csv": _is_labels,
    "weights.csv": _is_weights,
    "history.csv": _is_history,
    "embedding.npy": _is_embedding,
    "model.npz": _is_model,
    "profile.json": _is_profile,
    "config.yaml": _is_config,
}
_SWEEP_FILES: dict[str, Test] = {
    "results.csv": _is_results,
    "summary.csv": _is_summary,
    SWEEP_LOCK: lambda path, _: path.stat().st_size == 0,
}
