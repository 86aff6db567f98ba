"""From a run or sweep folder to the report's files."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from bacdl_cli.core.io.annotation_files import annotations_in
from bacdl_cli.core.io.common.builder import merged_columns
from bacdl_cli.core.io.common.formats import split_source
from bacdl_cli.core.io.common.options import ReadOptions, items
from bacdl_cli.core.io.labels_to_score import read_truth, without_guided
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.report.cohort_page import cohort_page, second_cohort
from bacdl_cli.core.report.destination import Destination
from bacdl_cli.core.report.drawing import styled
from bacdl_cli.core.report.export import export_all
from bacdl_cli.core.report.manuscript import manuscript_tables
from bacdl_cli.core.report.page import Page, render
from bacdl_cli.core.report.run_page import run_page
from bacdl_cli.core.report.sections.associations import artefact_warnings
from bacdl_cli.core.report.tested import Tested, study
from bacdl_cli.core.runs.folder import is_run
from bacdl_cli.core.runs.read import SavedRun, read_run
from bacdl_cli.core.sweep.manifest import is_sweep
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.folders.scratch import require_whole
from bacdl_cli.core.utils.notices import with_code

FORMATS = ("pdf", "svg", "png")


@dataclass(frozen=True)
class Known:
    """What the user knows of a run's samples. The fields are the flags."""

    truth: str | None = None
    annotations: tuple[str, ...] = ()
    survival: str | None = None
    id_pattern: str | None = None
    covariates: str | None = None
    names: str | None = None
    predicted: Path | None = None

    def files(self) -> list[Path]:
        """The files that these name."""
        sources = (self.truth, *self.annotations, str(self.predicted or ""))
        return [path for source in sources if source and (path := split_source(source)[0])]


@dataclass(frozen=True)
class Published:
    """A written report, and what the user should hear about it."""

    page: Page
    path: Path
    figures: list[Path]
    notices: list[str]
    warnings: list[str]


def publish(
    folder: Path, path: Path | None, known: Known, metric: str | None, formats: Sequence[str], force: bool
) -> Published:
    """Write the page to ``path``, or else into the folder, and its figures in these formats beside it."""
    for kind in formats:
        if kind not in FORMATS:
            raise InputError(f"--format takes {', '.join(FORMATS)}, not {kind!r}")
    _check_folder(folder, known, metric)
    inputs = [entry for entry in folder.iterdir() if entry.suffix.lower() not in (".html", ".htm")]
    destination = Destination(
        path or (known.predicted.with_suffix(".html") if known.predicted else folder / "report.html"),
        force,
        [*inputs, *known.files()],
    )
    destination.check()

    with styled():
        page, notices, warnings = _run(folder, known) if is_run(folder) else _sweep(folder, metric)
        drawn = export_all({part.key: part.figure for part in page.sections if part.figure}, formats)
    figures = {f"{key}.{kind}": files[kind] for key, (files, _) in drawn.items() for kind in formats}
    figures |= page.tables
    notices += destination.write(render(page, {key: files["svg"] for key, (files, _) in drawn.items()}), figures)

    if figures:
        notices.append(f"the figures are in {destination.figures}")
    if any(lacks_letters for _, lacks_letters in drawn.values()):
        warnings.append("some names have letters that PDF and PNG figures show as boxes; the page and SVG keep them")
    return Published(page, destination.page, [destination.figures / name for name in figures], notices, warnings)


def _check_folder(folder: Path, known: Known, metric: str | None) -> None:
    require_whole(folder)
    if is_run(folder):
        if metric:
            raise InputError(f"--metric picks the score of a sweep's comparison, and {folder} is a run")
        if known.covariates and not known.survival:
            raise InputError("--covariates adjusts the clusters' hazard ratios, so it needs --survival")
        if known.predicted and known.truth:
            raise InputError("--truth scores the run; for a second cohort, use bacdl evaluate on its file")
        if known.id_pattern and not (known.truth or known.annotations):
            raise InputError("--id-pattern applies to the file of --annotations or --truth; give one")
    elif is_sweep(folder):
        if "," in (metric or ""):
            raise InputError("the page shows one --metric; for several in one table, add --table latex or markdown")
        if known.truth:
            raise InputError("--truth scores a run; a sweep is scored as it runs, so give bacdl sweep the --labels")
        if known != Known():
            raise InputError(
                f"--annotations, --survival and the other flags about samples are for a run, and {folder} is a sweep"
            )
    elif folder.exists():
        raise InputError(f"{folder} is not a run or sweep folder: it has no run.json or sweep.json")
    else:
        raise InputError(f"{folder} does not exist; give the folder that bacdl cluster or bacdl sweep saved")


def _sweep(folder: Path, metric: str | None) -> tuple[Page, list[str], list[str]]:
    from bacdl_cli.core.report.saved_sweep import read_sweep
    from bacdl_cli.core.report.sweep_page import sweep_page

    return sweep_page(read_sweep(folder), metric), [], []


def _run(folder: Path, known: Known) -> tuple[Page, list[str], list[str]]:
    """The page, the notices and the warnings."""
    first, options = _named(read_run(folder), known.names), ReadOptions(id_pattern=known.id_pattern)
    run = second_cohort(first, known.predicted) if known.predicted else first
    truth = read_truth(known.truth, len(run.labels), run.ids(), options=options) if known.truth else None
    truth = truth and without_guided(truth, run.guided)
    found, notices = _study(folder, run, known)
    if first.record.annotation_files and not (known.annotations or known.predicted):
        notices.append(
            f"a run keeps no annotations; to test those of its input, run: {_testing_command(folder, first)}"
        )
    notices += truth.notices if truth else ()
    warnings = with_code("by-position", notices)
    warnings += [*([truth.by_position] if truth and truth.by_position else []), *artefact_warnings(found.tests)]
    page = (
        cohort_page(first, run, _if_known(folder, first, known), found, warnings)
        if known.predicted
        else run_page(run, truth, found, warnings)
    )
    page = replace(page, tables=manuscript_tables(found, run.found, run.names))
    return page, [said for said in notices if said not in warnings], warnings


def _testing_command(folder: Path, run: SavedRun) -> str:
    flags = [word for path in run.record.annotation_files for word in ("--annotations", path)]
    return shlex.join(["bacdl", "report", str(folder), *flags])


def _study(folder: Path, run: SavedRun, known: Known) -> tuple[Tested, list[str]]:
    """The tests, and notices. Columns of one name fill each other's gaps; one that differs goes by its file too."""
    columns: dict[str, Array] = {}
    notices: list[str] = []
    options = ReadOptions(id_pattern=known.id_pattern)
    for source in known.annotations:
        is_input = str(Path(source).resolve()) in run.record.annotation_files
        features = _clustered_features(folder, known) if is_input else ()
        more, said = annotations_in(source, run.ids(), len(run.labels), options, features)
        for name, values in more.items():
            merged = merged_columns(columns[name], values) if name in columns else values
            columns |= {f"{name} ({Path(source).stem})": values} if merged is None else {name: merged}
        notices += said
    if known.survival and not columns and run.record.annotation_files:
        command = f"{_testing_command(folder, run)} --survival {shlex.quote(known.survival)}"
        raise InputError(f"--survival names two annotations, and a run keeps none; run: {command}")
    found = study(run, columns, known.survival, items(known.covariates))
    return found, [*notices, *(found.follow_up.notices if found.follow_up else ())]


def _clustered_features(folder: Path, known: Known) -> set[str]:
    """The columns that made the clusters, and so would pass any test against them, unless a flag asks for them."""
    from bacdl_cli.core.runs.modelfile import load_model

    features = {name for view in load_model(folder).views for name in view.features or ()}
    categories = {name.partition("=")[0] for name in features}
    return (features | categories) - {*items(known.covariates), *re.split("[,/=]", known.survival or "")}


def _if_known(folder: Path, first: SavedRun, known: Known) -> Tested | None:
    """The first cohort's tests, if the files that describe the second have its IDs too, or else from what is stored."""
    for asked in (known, replace(known, annotations=()), Known())[not first.record.has_ids :]:
        with suppress(InputError):
            found, notices = _study(folder, first, asked)
            if not with_code("by-position", notices):
                return found
    return None


def _named(run: SavedRun, asked: str | None) -> SavedRun:
    """The run with the names of ``--names``."""
    names = list(run.names)
    for entry in items(asked):
        number, _, name = map(str.strip, entry.partition("="))
        if not number.isdecimal() or int(number) >= len(names) or not name:
            raise InputError(f"--names takes CLUSTER=NAME for clusters from 0 to {len(names) - 1}, not {entry!r}")
        names[int(number)] = name
    if len(set(names)) < len(names):
        raise InputError("--names gives two clusters one name")
    return replace(run, record=replace(run.record, names=names))
