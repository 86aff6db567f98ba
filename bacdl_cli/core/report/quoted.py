"""Add scores to a sweep that were quoted from a paper or computed elsewhere."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from bacdl_cli.core.io.tables.sample_table import read_part
from bacdl_cli.core.io.tables.spec import respelled
from bacdl_cli.core.report.phrases import SCORES
from bacdl_cli.core.report.sweep_data import MEASURES, SavedSweep
from bacdl_cli.core.sweep.results import SETTING
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import counted, listed
from bacdl_cli.core.utils.spreadsheet import from_text

_NUMBER = r"(-?\d*[.,]?\d+(?:e[-+]?\d+)?)"
_SCORE = re.compile(rf"{_NUMBER}%?(?:(?:±|\+-|\+/-|\(){_NUMBER}%?\)?)?", re.IGNORECASE)
"""Such as 0.85, 85.3±1.2 or 85.3(1.2), once spaces are removed."""
_NO_SCORE = re.compile(r"[-\u2013\u2014/]*|n/?a|#n/a|nan|null|oo?[mt]", re.IGNORECASE)
"""What papers print where a method did not finish."""

Row = dict[str, Any]


def with_quoted(sweep: SavedSweep, path: Path) -> SavedSweep:
    """The sweep with a row in both of its tables for each row of the file that has one of its data sets and ratios."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    rows = _read(path)
    own = sweep.results[~sweep.results["method"].isin(sweep.quoted)]
    ratios = {name: list(runs["missing_ratio"].unique()) for name, runs in own.groupby("dataset", sort=False)}
    kept, left_out = [], []
    for row in rows:
        if place := _place_in(sweep, ratios, row):
            method = f"{row['method']} (quoted)" if row["method"] in set(own["method"]) else row["method"]
            kept.append(dict.fromkeys(SETTING, "") | row | place | {"method": method})
        else:
            left_out.append(f"{row['dataset']} at {row['missing_ratio']:g}")
    if not kept:
        has = listed(f"{name} at {listed(own_ratios)}" for name, own_ratios in ratios.items())
        raise InputError(f"no row of {path} has a data set and missing ratio of the sweep, which has {has}")

    added = pd.DataFrame(kept)
    summary = pd.concat([sweep.summary, added.assign(failed=0, unclear=False)], ignore_index=True)
    twice = summary[summary.duplicated(["dataset", *SETTING])]
    if len(twice):
        method, dataset, ratio = twice.iloc[0][["method", "dataset", "missing_ratio"]]
        raise InputError(f"{path}: {method} is given twice for {dataset} at {ratio}; give its mean once")
    results = pd.concat([sweep.results, added.assign(ok=True, fold="", seed="", resamples="")], ignore_index=True)
    warnings = list(sweep.warnings)
    if left_out:
        places = listed(dict.fromkeys(left_out))
        warnings.append(f"left out {counted(len(left_out), 'row')} of {path}, since the sweep has no {places}")
    quoted = tuple(dict.fromkeys([*sweep.quoted, *added["method"]]))
    return replace(sweep, results=results, summary=summary, warnings=warnings, quoted=quoted)


def _place_in(sweep: SavedSweep, ratios: dict[str, list[str]], row: Row) -> Row | None:
    """The row's data set and ratio as the sweep spells them. Data that were incomplete also go by their own ratio."""
    alike = [name for name in ratios if _plain(name) in (_plain(row["dataset"]), _plain(Path(row["dataset"]).stem))]
    if row["dataset"] in ratios:
        alike = [row["dataset"]]
    if len(alike) != 1:
        return None
    name = alike[0]
    asked = row["missing_ratio"]
    exact = [ratio for ratio in ratios[name] if math.isclose(float(ratio), asked)]
    if not exact and abs(sweep.given_ratios.get(name, math.inf) - asked) < 0.01:
        exact = [ratio for ratio in ratios[name] if float(ratio) == 0]
    return {"dataset": name, "missing_ratio": exact[0]} if exact else None


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def _read(path: Path) -> list[Row]:
    """The rows, with ``dataset``, ``method``, ``missing_ratio``, and each measure's mean and ``_std`` as numbers."""
    grid, _ = read_part(path, None)
    grid.require_no_fault()
    header, *lines = ([from_text(cell).strip() for cell in line] for line in grid.filled().cells.text().tolist())
    places = _columns(header, path)
    rows = []
    for line in lines:
        cells = {key: line[at] for key, at in places.items()}
        if not (cells["dataset"] and cells["method"]):
            raise InputError(f"{path}: a row lacks its dataset or method: {', '.join(line)}")
        where = f"{path}, {cells['method']} on {cells['dataset']}"
        row: Row = {"dataset": cells["dataset"], "method": cells["method"]}
        row["missing_ratio"] = _ratio(cells["missing_ratio"], where)
        for key in MEASURES.keys() & cells.keys():
            row[key], spread = _score(cells[key], where)
            row[f"{key}_std"] = _score(cells[f"{key}_std"], where)[0] if f"{key}_std" in cells else spread
        rows.append(row)
    # A method that is spelled in two ways must not become two methods.
    methods = respelled([row["method"] for row in rows], note=lambda words: None)
    rows = [row | {"method": method} for row, method in zip(rows, methods, strict=True)]
    for key in SCORES.keys() & places.keys():
        _as_shares(rows, key, path)
    return rows


def _columns(header: list[str], path: Path) -> dict[str, int]:
    """The place of each column that is known, by its key."""
    keys = {_plain(key): key for key in ("dataset", "method", "missing_ratio")}
    for key, measure in MEASURES.items():
        for name in (_plain(key), _plain(measure.words)):
            keys |= {name: key, f"{name}mean": key, f"{name}std": f"{key}_std", f"{name}sd": f"{key}_std"}
    places: dict[str, int] = {}
    for at, title in enumerate(header):
        found = keys.get(_plain(title).removesuffix("(%)"))
        if found in places:
            raise InputError(f"{path} has two columns for {found}")
        if found:
            places[found] = at
    if not {"dataset", "method", "missing_ratio"} <= places.keys() or not MEASURES.keys() & places.keys():
        raise InputError(
            f"{path} needs the columns dataset, missing_ratio, method and a score such as acc; it has {listed(header)}"
        )
    return places


def _ratio(cell: str, where: str) -> float:
    ratio = _score(cell, where)[0] / (100 if cell.endswith("%") else 1)
    if not 0 <= ratio <= 1:
        raise InputError(f"{where}: missing_ratio is a share from 0 to 1, not {cell!r}")
    return ratio


def _score(cell: str, where: str) -> tuple[float, float]:
    """The mean and the standard deviation; NaN for what is not given."""
    text = "".join(cell.split()).replace("\N{MINUS SIGN}", "-")
    if _NO_SCORE.fullmatch(text):
        return math.nan, math.nan
    found = _SCORE.fullmatch(text)
    if not found:
        raise InputError(f"{where}: {cell!r} is not a score; write it as 0.85 or as 85.3 ± 1.2")
    mean, spread = (float(number.replace(",", ".")) for number in found.groups("nan"))
    return mean, spread


def _as_shares(rows: list[Row], key: str, path: Path) -> None:
    """A score is at most 1, so a method with a larger one has that score in percent."""
    in_percent = {row["method"] for row in rows if row[key] > 1}
    for row in rows:
        if row["method"] not in in_percent:
            continue
        # An NMI or ARI under 1% happens. An accuracy under 1% is a share among percentages.
        if row[key] > 100 or (key in ("acc", "purity") and row[key] <= 1):
            raise InputError(f"{path}: give the {key} of {row['method']} either all from 0 to 1, or all in percent")
        row[key] /= 100
        row[f"{key}_std"] /= 100
