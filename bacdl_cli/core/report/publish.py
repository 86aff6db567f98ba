"""From a run or sweep folder to the report's files.

An earlier report gives way only as it was written, so that a figure retouched for a paper counts as the user's.
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from bacdl_cli.core.io.common.assemble import merged_columns
from bacdl_cli.core.io.common.options import ReadOptions
from bacdl_cli.core.io.known import annotations_in, read_truth, without_guided
from bacdl_cli.core.legacy.folders import adopt_figures
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.report.annotations import artefact_warnings
from bacdl_cli.core.report.cohort_page import cohort_page, second_cohort
from bacdl_cli.core.report.markers import profile_tables
from bacdl_cli.core.report.options import RunOptions, SweepOptions
from bacdl_cli.core.report.page import Page, render
from bacdl_cli.core.report.plots import export, styled
from bacdl_cli.core.report.run_page import run_page
from bacdl_cli.core.report.study import Study, study, study_tables
from bacdl_cli.core.runs.cohortfile import read_recurrence
from bacdl_cli.core.runs.read import SavedRun, read_run
from bacdl_cli.core.utils.atomic import atomic_write, holding, require_replaceable, set_aside
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.ledger import is_sealed, sealed
from bacdl_cli.core.utils.messages import listed, with_code
from bacdl_cli.core.utils.scratch import is_run, is_sweep, require_whole

FORMATS = ("pdf", "svg", "png")


@dataclass(frozen=True)
class Destination:
    """The page's path, and what must survive."""

    page: Path
    force: bool
    inputs: Sequence[Path]

    @property
    def figures(self) -> Path:
        """The folder of the figure files."""
        return self.page.with_name(f"{self.page.stem}-figures")

    def check(self) -> None:
        """Refuse a page or a figure folder that cannot be written, before any work is done."""
        if self.page.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"-o takes a file name that ends in .html, not {self.page}")
        require_replaceable(self.page, self.force or is_sealed(self.page.resolve()), self.inputs)
        if self.figures.exists() and not self.figures.is_dir():
            raise InputError(f"{self.figures} is not a folder, so the figures cannot go there; choose another -o")

    def write(self, html: bytes, figures: Mapping[str, bytes]) -> list[str]:
        """Write the page, and these figures in the place of the earlier ones. Returns notices for the user."""
        with atomic_write(self.page) as page:
            page.write_bytes(sealed(html))
            kept = self._write_figures(figures) if figures or self.figures.exists() else []
            if self.page.exists() and not is_sealed(self.page.resolve()):
                kept.append(set_aside(self.page.resolve()))
        return [f"a file of yours was in the way, and is now {path}" for path in kept]

    def _write_figures(self, figures: Mapping[str, bytes]) -> list[Path]:
        adopt_figures(self.figures)
        with holding(self.figures, "report", shared=True) as held, held.replacing() as draft:
            for name, content in figures.items():
                (draft / name).write_bytes(content)
            for path in held.contents.in_the_way(figures, draft):
                require_replaceable(path, self.force, self.inputs)
        return held.set_aside


@dataclass(frozen=True)
class Published:
    """A written report, and what the user should hear about it."""

    page: Page
    path: Path
    figures: list[Path]
    notices: list[str]
    warnings: list[str]


def publish(
    folder: Path, path: Path | None, of_run: RunOptions, of_sweep: SweepOptions, formats: Sequence[str], force: bool
) -> Published:
    """Write the page to ``path``, or else into the folder, and its figures in these formats beside it."""
    for kind in formats:
        if kind not in FORMATS:
            raise InputError(f"--format takes {', '.join(FORMATS)}, not {kind!r}")
    _check_folder(folder, of_run, of_sweep)
    inputs = [entry for entry in folder.iterdir() if entry.suffix.lower() not in (".html", ".htm")]
    default_path = of_run.predicted.with_suffix(".html") if of_run.predicted else folder / "report.html"
    destination = Destination(path or default_path, force, [*inputs, *of_run.files(), *of_sweep.add])
    destination.check()

    svgs: dict[str, bytes] = {}
    files: dict[str, bytes] = {}
    lacks_letters = False
    with styled():
        page, notices, warnings = _of_run(folder, of_run) if is_run(folder) else _of_sweep(folder, of_sweep)
        for section in page.sections:
            for name, figure in section.figures.items():
                exported, has_boxes = export(figure, formats)
                svgs[name] = exported["svg"]
                files |= {f"{name}.{kind}": exported[kind] for kind in formats}
                lacks_letters |= has_boxes
    files |= page.tables
    notices += destination.write(render(page, svgs), files)

    if files:
        notices.append(f"the figures are in {destination.figures}")
    if lacks_letters:
        warnings.append("some names have letters that PDF and PNG figures show as boxes; the page and SVG keep them")
    return Published(page, destination.page, [destination.figures / name for name in files], notices, warnings)


def _check_folder(folder: Path, of_run: RunOptions, of_sweep: SweepOptions) -> None:
    require_whole(folder)
    if is_run(folder):
        of_run.check()
        if flag := of_sweep.first_given():
            raise InputError(f"{flag} is for the comparison of a sweep, and {folder} is a run")
    elif is_sweep(folder):
        if len(of_sweep.metric) > 1:
            raise InputError("the page shows one --metric; for several in one table, add --table latex or markdown")
        if of_run.truth:
            raise InputError("--truth scores a run; a sweep is scored as it runs, so give bacdl sweep the --labels")
        if flag := of_run.first_given():
            raise InputError(f"{flag} is for a run, and {folder} is a sweep")
    elif folder.exists():
        raise InputError(f"{folder} is not a run or sweep folder: it has no run.json or sweep.json")
    else:
        raise InputError(f"{folder} does not exist; give the folder that bacdl cluster or bacdl sweep saved")


def _of_sweep(folder: Path, options: SweepOptions) -> tuple[Page, list[str], list[str]]:
    """The page, the notices and the warnings. Those of the sweep itself were heard when it ran."""
    from bacdl_cli.core.report.sweep_data import read_sweep
    from bacdl_cli.core.report.sweep_page import sweep_page, with_all_quoted

    sweep = read_sweep(folder)
    whole = with_all_quoted(sweep, options)
    return sweep_page(whole, options), [], whole.warnings[len(sweep.warnings) :]


def _of_run(folder: Path, known: RunOptions) -> tuple[Page, list[str], list[str]]:
    """The page, the notices and the warnings."""
    first = _named(read_run(folder), known.names)
    run = second_cohort(first, known.predicted) if known.predicted else first
    found, notices = _study(folder, run, known)
    if first.record.annotation_files and not (known.annotations or known.predicted):
        command = _testing_command(folder, first)
        notices.append(f"a run keeps no annotations; to test those of its input, run: {command}")

    truth, warnings = None, []
    if known.truth:
        truth = read_truth(known.truth, len(run.labels), run.ids(), options=ReadOptions(id_pattern=known.id_pattern))
        truth = without_guided(truth, run.guided)
        notices += truth.notices
        if truth.by_position:
            warnings.append(truth.by_position)
    warnings = [*with_code("by-position", notices), *warnings, *artefact_warnings(found.tests)]
    if found.outcomes:
        from bacdl_cli.core.report.survival import cox_warnings

        warnings += cox_warnings(found.outcomes.ratios)

    tables = study_tables(found, run.found, run.names)
    if known.predicted:
        studies = _if_known(folder, first, known), found
        page = cohort_page((first, run), studies, read_recurrence(known.predicted), warnings, known.time_unit)
    else:
        page = run_page(run, truth, found, warnings, known.time_unit, known.verbose)
        tables |= profile_tables(run)
    return replace(page, tables=tables), [notice for notice in notices if notice not in warnings], warnings


def _testing_command(folder: Path, run: SavedRun) -> str:
    flags = [word for path in run.record.annotation_files for word in ("--annotations", path)]
    return shlex.join(["bacdl", "report", str(folder), *flags])


def _study(folder: Path, run: SavedRun, known: RunOptions) -> tuple[Study, list[str]]:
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
    found = study(run, columns, known.survival, known.covariates, _reference(run, known.reference))
    return found, [*notices, *(found.outcomes.follow_up.notices if found.outcomes else ())]


def _reference(run: SavedRun, asked: str | None) -> int | None:
    """The cluster that ``--reference`` gives by name or by number."""
    if asked is None:
        return None
    if asked in run.names:
        return run.names.index(asked)
    if not asked.isdecimal() or int(asked) >= run.record.k:
        raise InputError(f"--reference takes one of the clusters {listed(run.names, 12)}, not {asked!r}")
    return int(asked)


def _clustered_features(folder: Path, known: RunOptions) -> set[str]:
    """The columns that made the clusters, and so would pass any test against them, unless a flag asks for them."""
    from bacdl_cli.core.runs.modelfile import load_model

    features = {name for view in load_model(folder).views for name in view.features or ()}
    categories = {name.partition("=")[0] for name in features}
    return (features | categories) - {*known.covariates, *re.split("[,/=]", known.survival or "")}


def _if_known(folder: Path, first: SavedRun, known: RunOptions) -> Study | None:
    """The first cohort's tests, if the files that describe the second have its IDs too, or else from what is stored."""
    from_stored = [replace(known, annotations=()), RunOptions()]
    for asked in [known, *from_stored] if first.record.has_ids else from_stored:
        with suppress(InputError):
            found, notices = _study(folder, first, asked)
            if not with_code("by-position", notices):
                return found
    return None


def _named(run: SavedRun, asked: Sequence[str]) -> SavedRun:
    """The run with the names of ``--names``."""
    names = list(run.names)
    for entry in asked:
        number, _, name = map(str.strip, entry.partition("="))
        if not number.isdecimal() or int(number) >= len(names) or not name:
            raise InputError(f"--names takes CLUSTER=NAME for clusters from 0 to {len(names) - 1}, not {entry!r}")
        names[int(number)] = name
    if len(set(names)) < len(names):
        raise InputError("--names gives two clusters one name")
    return replace(run, record=replace(run.record, names=names))
