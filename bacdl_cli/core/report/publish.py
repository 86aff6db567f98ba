"""From a run or sweep folder to the report's files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bacdl_cli.core.io.arrays.variables import split_source
from bacdl_cli.core.io.classes import Labels
from bacdl_cli.core.io.scoring import read_truth
from bacdl_cli.core.report.drawing import export, styled
from bacdl_cli.core.report.files import Destination
from bacdl_cli.core.report.page import Page, render
from bacdl_cli.core.report.run_page import run_page
from bacdl_cli.core.report.saved_sweep import read_sweep
from bacdl_cli.core.report.sweep_page import sweep_page
from bacdl_cli.core.runs.folder import is_run
from bacdl_cli.core.runs.read import read_run
from bacdl_cli.core.sweep.folder import is_sweep
from bacdl_cli.core.utils.errors import InputError

FORMATS = ("pdf", "svg", "png")


@dataclass(frozen=True)
class Published:
    """A written report, and what the user should hear about it."""

    page: Page
    path: Path
    figures: list[Path]
    notices: list[str]
    warnings: list[str]


def publish(folder: Path, path: Path | None, truth: str | None, formats: Sequence[str], force: bool) -> Published:
    """Write the page to ``path``, or else into the folder, and its figures in these formats beside it."""
    for kind in formats:
        if kind not in FORMATS:
            raise InputError(f"--format takes {', '.join(FORMATS)}, not {kind!r}")
    if not folder.exists():
        raise InputError(f"{folder} does not exist; give the folder that bacdl cluster or bacdl sweep saved")
    if is_sweep(folder) and truth:
        raise InputError("--truth scores a run; a sweep is scored as it runs, so give bacdl sweep the --labels")
    if not is_run(folder) and not is_sweep(folder):
        raise InputError(f"{folder} is not a run or sweep folder: it has no run.json or sweep.json")
    truth_file = split_source(truth)[0] if truth else None
    inputs = [entry for entry in folder.iterdir() if entry.suffix.lower() not in (".html", ".htm")]
    destination = Destination(path or folder / "report.html", force, [*inputs, *filter(None, [truth_file])])
    destination.check()

    with styled():
        page, classes = _page(folder, truth)
        drawn = {part.key: export(part.figure, formats) for part in page.sections if part.figure}
    figures = {f"{key}.{kind}": files[kind] for key, (files, _) in drawn.items() for kind in formats}
    destination.write(render(page, {key: files["svg"] for key, (files, _) in drawn.items()}), figures)

    notices = [*(classes.notices if classes else ()), *[f"the figures are in {destination.figures}"] * bool(figures)]
    warnings = [classes.by_position] if classes and classes.by_position else []
    if any(lacks_letters for _, lacks_letters in drawn.values()):
        warnings.append("some names have letters that PDF and PNG figures show as boxes; the page and SVG keep them")
    return Published(page, destination.page, [destination.figures / name for name in figures], notices, warnings)


def _page(folder: Path, truth: str | None) -> tuple[Page, Labels | None]:
    if is_sweep(folder):
        return sweep_page(read_sweep(folder)), None
    run = read_run(folder)
    classes = read_truth(truth, len(run.labels), run.ids()) if truth else None
    return run_page(run, classes), classes
