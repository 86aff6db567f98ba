"""FILE.markers.json, which ``predict -o FILE.csv`` leaves for the report of a second cohort."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bacdl_cli.core.analysis.markers import Recurrence
from bacdl_cli.core.utils.atomic import atomic_write, require_known_format
from bacdl_cli.core.utils.limits import reading

FORMAT_VERSION = 1
KIND = "bacdl markers of a cohort"


def markers_file(table: Path) -> Path:
    """Where the markers of a table of labels are."""
    return table.with_suffix(".markers.json")


def write_recurrence(table: Path, found: list[Recurrence]) -> bool:
    """Keep the tests beside the finished table. False if a file of the user's has that name, which is left alone."""
    path = markers_file(table)
    if path.exists() and _ours(path) is None:
        return False
    content = {"kind": KIND, "format_version": FORMAT_VERSION, "table": _digest(table)}
    with atomic_write(path) as draft:
        draft.write_text(json.dumps(content | {"markers": list(map(asdict, found))}), encoding="utf-8")
    return True


def read_recurrence(table: Path) -> list[Recurrence] | None:
    """The tests; None if there are none, or if they were made for another table."""
    path = markers_file(table)
    stored = _ours(path)
    if stored is None:
        return None
    with reading(path, "bacdl marker file"):
        require_known_format(stored["format_version"], FORMAT_VERSION, path)
        if stored["table"] != _digest(table):
            return None
        numbers = ("effect_in_run", "effect", "fdr")
        return [
            Recurrence(int(row["cluster"]), str(row["view"]), str(row["feature"]), *(float(row[n]) for n in numbers))
            for row in stored["markers"]
        ]


def _ours(path: Path) -> dict[str, Any] | None:
    try:
        stored = json.loads(path.read_bytes()) if path.is_file() else None
    except ValueError:
        return None
    return stored if isinstance(stored, dict) and stored.get("kind") == KIND else None


def _digest(table: Path) -> str:
    with table.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
