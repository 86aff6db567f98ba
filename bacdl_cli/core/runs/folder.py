"""The run folder: where it goes, and how it takes the place of an earlier one."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from bacdl_cli import __version__
from bacdl_cli.core.methods.settings import Settings
from bacdl_cli.core.utils.folders.ledger import Ledger
from bacdl_cli.core.utils.folders.write import replacing

RUNS = Path("bacdl-runs")


def folder_for(name: str, classes: int | None, digest: str, settings: Settings, **more: Any) -> Path:
    """The default folder, whose name differs wherever the run can. ``more`` is what else changes its files."""
    asked = settings.effective().record() | {"clusters": settings.clusters or classes or "auto"} | more
    key = hashlib.sha256(json.dumps([digest, asked, __version__]).encode()).hexdigest()
    return RUNS / f"{name[:60]}-{key[:12]}"


def is_run(folder: Path) -> bool:
    """Whether this is a run folder."""
    return (folder / "run.json").is_file()


def is_whole(folder: Path) -> bool:
    """Whether a run still has every file that it was saved with. Those of its report are none of them."""
    ledger = Ledger.read(folder)
    return ledger is None or all((folder / name).exists() for name in ledger.files if not name.startswith("report"))


def new_run(folder: Path, force: bool, inputs: Sequence[Path]) -> AbstractContextManager[Path]:
    """Check that ``folder`` may and can be written; yield a draft, which becomes the run if all goes well."""
    return replacing(folder, "run", force, inputs)
