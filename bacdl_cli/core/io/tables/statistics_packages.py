"""The files of Weka, Stata and SPSS as grids. A code with a label is a category, and a declared missing code a gap."""

import re
from pathlib import Path

import pandas as pd

from bacdl_cli.core.io.common.formats import require_extra
from bacdl_cli.core.io.tables.frames import frame_grid
from bacdl_cli.core.io.tables.grid import Grid
from bacdl_cli.core.utils.limits import reading, require_memory

_BYTES_PER_CELL = 40
"""A Python object for each cell while it is read, the data frame, and the view."""
_ATTRIBUTE = re.compile(r"""^([ \t]*@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)(\{.*\}|\w+).*""", re.I | re.M)


def read_arff(path: Path) -> Grid:
    """Weka's format, dense or sparse."""
    import arff

    require_memory(_BYTES_PER_CELL * path.stat().st_size / 2, str(path))
    with reading(path, "file of Weka's"):
        text = path.read_text("utf-8-sig")
        require_memory(float(_BYTES_PER_CELL) * text.count("\n{") * text.lower().count("@attribute"), str(path))
        stored = arff.loads(_ATTRIBUTE.sub(_plain_attribute, text))
        frame = pd.DataFrame(stored["data"], columns=[name for name, _ in stored["attributes"]])
        nominal = {name: "category" for name, kind in stored["attributes"] if isinstance(kind, list)}
    return frame_grid(frame.astype(nominal), path.stem, str(path))


def _plain_attribute(declaration: re.Match[str]) -> str:
    """liac-arff knows no dates, and takes nothing after a type, such as a range or a comment."""
    start, kind = declaration.groups()
    return start + ("string" if kind.lower() == "date" else kind)


def read_labelled(path: Path) -> Grid:
    """Stata's .dta or SPSS's .sav. A scale with labels only at some of its values stays a column of numbers."""
    pyreadstat = require_extra("pyreadstat", "statistics", path)
    is_stata = path.suffix.lower() == ".dta"
    read = pyreadstat.read_dta if is_stata else pyreadstat.read_sav
    with reading(path, "file of Stata's" if is_stata else "file of SPSS's"):
        _, about = read(str(path), metadataonly=True)
        require_memory(float(_BYTES_PER_CELL) * (about.number_rows or 0) * about.number_columns, str(path))
        frame, about = read(str(path))
    for name, labels in about.variable_value_labels.items():
        if frame[name].dropna().isin(labels).all():
            frame[name] = frame[name].map(labels).astype("category")
    return frame_grid(frame, path.stem, str(path))
