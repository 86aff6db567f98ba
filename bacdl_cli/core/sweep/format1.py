"""Go on with a sweep that bacdl 0.1 began. Its files all stay, and the runs that still hold are taken over."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.data.digest import format1_digest
from bacdl_cli.core.data.masks import hide_views
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.sweep import store
from bacdl_cli.core.sweep.folder import Manifest, refusal
from bacdl_cli.core.sweep.outline import Outline
from bacdl_cli.core.sweep.plan import Run
from bacdl_cli.core.sweep.results import TABLES
from bacdl_cli.core.sweep.scores import Yardstick
from bacdl_cli.core.sweep.sources import Source
from bacdl_cli.core.sweep.tasks import Result
from bacdl_cli.core.utils.folders.scratch import PREFIX
from bacdl_cli.core.utils.folders.write import HeldFolder

UNCHANGED_METHODS = ("cbg", "paper")
"""Given k, they label as they did. The others have changed, and so has the choice of k."""
_NAME = "[a-z]*-" + "[0-9a-f]" * 12


def clear_scratch(folder: Path) -> None:
    """Remove the copy of the data and the drafts that a killed sweep of format 1 left among its runs."""
    for scratch in (folder / store.RUNS).glob(f"{PREFIX}*"):
        if scratch.is_dir() and not scratch.is_symlink() and set(os.listdir(scratch)) <= {"data", "new"}:
            shutil.rmtree(scratch, ignore_errors=True)


def keep_tables(held: HeldFolder) -> list[str]:
    """Copy tables of format 1 to names that later tables leave alone, and give those names."""
    folder, kept = held.contents.folder, []
    for name in TABLES:
        if (folder / name).is_file() and b"dataset" not in (folder / name).read_bytes().partition(b"\n")[0]:
            kept.append(name.replace(".csv", "-0.1.csv"))
            with held.adding() as draft:
                shutil.copyfile(folder / name, draft / kept[-1])
    return kept


def take_over(held: HeldFolder, stored: Manifest, outlines: Sequence[tuple[Source, Outline]], scheme: str) -> int:
    """Save the runs that still hold under their new names, with today's quality. Give the number of the others."""
    folder = held.contents.folder
    dataset, outline = _data_of(folder, stored["datasets"][0], outlines)
    if stored["missing_scheme"] != scheme:
        raise refusal(folder, "another --missing-scheme")
    earlier = list(_earlier_runs(held))
    holding = [(run, place, record) for run, place, record in earlier if run and dataset.batches is None]
    judged, yardstick = None, Yardstick([])
    for run, place, record in sorted(holding, key=lambda found: found[0].mask):
        if run.mask != judged:
            judged, yardstick = run.mask, Yardstick.of(hide_views(dataset, run.ratio, scheme, run.settings.seed))
        labels, confidence = (store.read_labels(place / "labels.csv", column) for column in ("label", "confidence"))
        renamed = replace(run, origin=outline.runs[0].origin)
        store.save(held, Result(renamed, labels, confidence, record | {"quality": yardstick.quality(labels)}), outline)
    return len(earlier) - len(holding)


def _data_of(folder: Path, stored: Manifest, outlines: Sequence[tuple[Source, Outline]]) -> tuple[Dataset, Outline]:
    for source, outline in outlines:
        if outline.samples == stored["samples"] and format1_digest(dataset := source.load()) == stored["digest"]:
            if outline.record()["labels_digest"] != stored["labels_digest"]:
                raise refusal(folder, "other true labels")
            return dataset.without_labels(), outline
    raise refusal(folder, "other data")


def _earlier_runs(held: HeldFolder) -> Iterator[tuple[Run | None, Path, store.Record]]:
    """Each whole run of format 1: what it would be today, if it holds; its folder; and its measures."""
    for place in (held.contents.folder / store.RUNS).glob(_NAME):
        if not all(held.contents.owns(f"{store.RUNS}/{place.name}/{name}") for name in ("result.json", "labels.csv")):
            continue
        saved = json.loads((place / "result.json").read_bytes())
        if "labels_bytes" not in saved:  # Taken over already, before a kill.
            continue
        asked, run = saved["setting"], None
        if asked["method"] in UNCHANGED_METHODS and isinstance(asked["k"], int):
            named = {name: asked[name] for name in ("method", "beta", "anchors", "without", "max_iter", "tol")}
            settings = Settings(**named, clusters=asked["k"], lam=asked["lambda"], seed=saved["seed"])
            run = Run(settings, ratio=asked["missing_ratio"])
        yield run, place, saved["measures"]
