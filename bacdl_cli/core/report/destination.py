"""A report on disk: where it goes, and what it may replace.

An earlier report gives way only as it was written, so that a figure retouched for a paper counts as the user's.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bacdl_cli.core.legacy.folders import adopt_figures
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.folders.seal import is_sealed, sealed
from bacdl_cli.core.utils.folders.write import holding, set_aside
from bacdl_cli.core.utils.storage import atomic_write, require_replaceable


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
