"""What a report is made of, and its HTML."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from bacdl_cli import __version__


@dataclass(frozen=True)
class PageTable:
    """Rows of text. The columns at ``words`` are set left, and the others right, as numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: Sequence[int] = ()
    shades: Sequence[Sequence[str]] = ()
    """For a shaded table, each cell's background colour, or "" for none."""


@dataclass(frozen=True)
class Section:
    """One question: the findings, their figure or table, and how to read it."""

    key: str
    """Its anchor in the page and its figure's file name."""
    title: str
    findings: Sequence[str]
    about: str
    figure: Figure | None = None
    table: PageTable | None = None
    folds: Sequence[tuple[str, PageTable]] = ()
    """Sentences that open to a table."""
    more_figures: Mapping[str, Figure] = field(default_factory=dict)
    """They follow the first figure, and each has a file name of its own."""

    @property
    def figures(self) -> dict[str, Figure]:
        """All of its figures, by their file names."""
        return ({self.key: self.figure} if self.figure else {}) | dict(self.more_figures)

    @property
    def narrow(self) -> bool:
        """Whether two such sections fit side by side."""
        if self.figure:
            return self.figure.get_figwidth() < 6 and not (self.folds or self.more_figures)
        return not self.folds and (self.table is None or len(self.table.header) <= 4)


@dataclass(frozen=True)
class Page:
    """A report before it is written."""

    kind: str
    title: str
    facts: Mapping[str, str]
    summary: Sequence[str]
    warnings: Sequence[str]
    sections: Sequence[Section]
    result: Mapping[str, Any] = field(default_factory=dict)
    """The numbers behind the sentences, for ``--json``."""
    tables: Mapping[str, bytes] = field(default_factory=dict)
    """CSV files by name, which go beside the figures."""

    def record(self) -> dict[str, Any]:
        """The page's content as JSON."""
        findings = {part.key: [*part.findings, *(said for said, _ in part.folds)] for part in self.sections}
        told = {"summary": list(self.summary), "warnings": list(self.warnings), "findings": findings}
        return {"kind": self.kind, **told, **self.result}


def render(page: Page, svgs: Mapping[str, bytes]) -> bytes:
    """The page with its style and figures inside it. ``svgs`` has the figures by their file names."""
    templates = Environment(
        loader=PackageLoader("bacdl_cli.core", "report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    images = {key: base64.b64encode(svg).decode() for key, svg in svgs.items()}
    html = templates.get_template("page.html").render(page=page, images=images, version=__version__)
    return html.encode(errors="backslashreplace")
