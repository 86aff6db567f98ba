"""sweep.json: what a sweep folder is a sweep of, and which other sweeps may go on in it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bacdl_cli.core.legacy.folders import upgraded_sweep
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.limits import reading
from bacdl_cli.core.utils.storage import require_known_format

FORMAT_VERSION = 2
MANIFEST = "sweep.json"

Manifest = dict[str, Any]


def is_sweep(folder: Path) -> bool:
    """Whether this is a sweep folder."""
    return (folder / MANIFEST).is_file()


def read_manifest(folder: Path) -> Manifest:
    """A sweep folder's sweep.json."""
    path = folder / MANIFEST
    with reading(path, "bacdl sweep record; the sweep's own command writes it anew"):
        manifest: Manifest = json.loads(path.read_bytes())
        require_known_format(manifest["format_version"], FORMAT_VERSION, path)
        if not isinstance(manifest["input"]["digest"], str):
            raise ValueError("it names no input")
        manifest = upgraded_sweep(manifest)
        if lacking := {"datasets", "missing_scheme", "versions"} - manifest.keys():
            raise ValueError(f"it lacks {min(lacking)}")
    return manifest


def earlier_manifest(folder: Path) -> Manifest | None:
    """``read_manifest``; None if the file is not there, or is damaged so that it names no format."""
    try:
        json.loads((folder / MANIFEST).read_bytes())["format_version"]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
    return read_manifest(folder)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Write sweep.json into a draft of the folder."""
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def refusal(folder: Path, difference: str) -> InputError:
    """The error for a folder whose sweep cannot go on."""
    return InputError(f"{folder} holds a sweep with {difference}; choose another -o, or start it afresh with --force")


def require_same_study(folder: Path, stored: Manifest, asked: Manifest, each: bool) -> None:
    """Refuse another version or scheme; and, unless ``each`` lets data sets come and go, other data."""
    if not each:
        before, now = stored["datasets"], asked["datasets"]
        is_known = any(old["name"] == new["name"] or old["digest"] == new["digest"] for old in before for new in now)
        for _, difference in changed(before, now) if is_known else [("", "other data")]:
            raise refusal(folder, difference)
    if stored["missing_scheme"] != asked["missing_scheme"]:
        raise refusal(folder, "another --missing-scheme")
    if stored.get("missing_views", []) != asked["missing_views"]:
        raise refusal(folder, "other --missing-views")
    if stored["versions"] != asked["versions"]:
        raise refusal(folder, "another version of bacdl")


def changed(before: Sequence[Manifest], now: Sequence[Manifest]) -> list[tuple[str, str]]:
    """The names of the data sets that are not what they were, each with what differs."""
    found = {}
    for new in now:
        same_values = [old for old in before if old["digest"] == new["digest"]]
        namesakes = [
            old for old in before if (old["name"], old["fold"]) == (new["name"], new["fold"]) and old["digest"]
        ]
        if new["error"] or any(old["labels_digest"] == new["labels_digest"] for old in same_values):
            continue
        if same_values or namesakes:
            found[new["name"]] = "other true labels" if same_values else "other data"
    return list(found.items())
