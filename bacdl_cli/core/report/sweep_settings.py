"""The sections of a sweep's report about the settings that it varied. Each has a panel or a row for each data set."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas import DataFrame

from bacdl_cli.core.methods.settings import AUTO
from bacdl_cli.core.report import plots
from bacdl_cli.core.report.page import PageTable, Section
from bacdl_cli.core.report.phrases import capitalised, joined
from bacdl_cli.core.report.stability import draw_scores_by_k
from bacdl_cli.core.report.sweep_data import MEASURES, SavedSweep, SetScores, how_picked, ordered, worded
from bacdl_cli.core.report.sweep_plots import (
    LEAST_SPAN,
    about_bars,
    about_fixed,
    dots,
    measure_words,
    method_legend,
    score_axis,
    set_panels,
    style_of,
)
from bacdl_cli.core.sweep.results import SETTING

LISTED = 12
SHOWN_MEASURES = ("acc", "nmi", "quality", "stability", "pac", "seconds", "peak_mb")
NEGLIGIBLE = 0.005


def setting_sections(sweep: SavedSweep, sets: Sequence[SetScores]) -> list[Section]:
    """A section for each setting that some method has several values of."""

    def varied(column: str) -> list[str]:
        return list(dict.fromkeys(method for scores in sets for method in scores.varied(column)))

    def having(method: str) -> list[SetScores]:
        return [scores for scores in sets if method in scores.methods]

    with_both = [method for method in varied("lambda") if method in varied("beta")]
    sections = [_lambda_beta_section(having(method), method) for method in with_both]
    sections += [_ablation_section(having(method), method) for method in varied("without")]
    for column in ("lambda", "beta", "anchors", "k"):
        methods = [method for method in varied(column) if column in ("anchors", "k") or method not in with_both]
        if methods:
            sections.append(_curve_section(sweep, sets, column, methods))
    return [*sections, _choice_section(sweep)] if sweep.choices else sections


def _mean_over_sets(slices: Sequence[DataFrame], columns: list[str]) -> DataFrame:
    """The mean score and spread of those values of the settings that the most data sets have."""
    grouped = pd.concat(slices).groupby(columns, sort=False)
    means = grouped[["score", "spread"]].mean()
    return means[grouped.size() == grouped.size().max()].reset_index()


def _best_row(rows: DataFrame, scores: SetScores) -> Any:
    return rows.loc[(scores.measure.sign * rows["score"]).idxmax()]


def _mean_words(sets: Sequence[SetScores]) -> str:
    return measure_words(sets) if len(sets) == 1 else f"mean {measure_words(sets)}"


def _lambda_beta_section(sets: Sequence[SetScores], method: str) -> Section:
    slices = {(scores.name, method): scores.slice(method, ("lambda", "beta")) for scores in sets}
    all_rows = pd.concat([rows for rows, _ in slices.values()])
    lambdas = ordered(all_rows["lambda"])
    betas = ordered(all_rows["beta"])
    figure, panels = set_panels([scores.name for scores in sets], min(1 + 0.35 * len(lambdas), 7), most_columns=2)
    if len(sets) == 1 and len(betas) > 7:
        figure.set_figwidth(plots.WIDE)
    for axes, scores, (rows, _) in zip(panels, sets, slices.values(), strict=True):
        values = rows.pivot(index="lambda", columns="beta", values="score").reindex(index=lambdas, columns=betas)
        highest = rows["score"].max()
        span = min(rows["score"].min(), highest - LEAST_SPAN), highest
        texts = values.map(scores.measure.text).to_numpy()
        legend = capitalised(scores.measure.words)
        plots.heat_map(axes, values.to_numpy(), lambdas, betas, legend=legend, span=span, texts=texts)
        axes.set(xlabel="beta", ylabel="lambda")

    means = _mean_over_sets([rows for rows, _ in slices.values()], ["lambda", "beta"])
    text = sets[0].measure.text
    low = means["score"].min()
    high = means["score"].max()
    best = _best_row(means, sets[0])
    if high - low < 0.001:
        finding = f"Lambda and beta make no difference to {method}: its {_mean_words(sets)} stays at {text(high)}."
    else:
        finding = (
            f"Over lambda and beta, the {_mean_words(sets)} of {method} runs from {text(low)} to {text(high)}; "
            f"it is best at lambda {best['lambda']}, beta {best['beta']}."
        )
    about = (
        "Lambda keeps shared and view-specific parts apart, and beta pulls the views to agree. A cell is the mean of a "
        f"setting's runs, or grey if none succeeded. {about_fixed({key: fixed for key, (_, fixed) in slices.items()})}"
    )
    return Section(f"lambda-beta-{method}", f"Lambda and beta: {method}", [finding], about, figure)


def _ablation_section(sets: Sequence[SetScores], method: str) -> Section:
    slices = {(scores.name, method): scores.slice(method, ("without",)) for scores in sets}
    parts = dict.fromkeys(part for rows, _ in slices.values() for part in rows["without"])
    figure, panels = set_panels([scores.name for scores in sets], min(0.8 + 0.28 * len(parts), 9), most_columns=2)
    for axes, scores, (rows, _) in zip(panels, sets, slices.values(), strict=True):
        rows = rows.sort_values("without", key=lambda without: without != "none", kind="stable")
        names = [worded("without", part) for part in rows["without"]]
        dots(axes, scores, rows, names, first_is_reference=rows["without"].iloc[0] == "none")

    means = _mean_over_sets([rows for rows, _ in slices.values()], ["without"]).set_index("without")
    findings = []
    if "none" in means.index:
        gaps = means["score"] - means.loc["none", "score"]
        noise = np.fmax(np.hypot(means["spread"], means.loc["none", "spread"]), NEGLIGIBLE)
        for verb, is_clear in (("lowers", gaps < -noise), ("raises", gaps > noise)):
            largest_first = gaps[is_clear].sort_values(key=abs, ascending=False)
            if len(largest_first):
                named = joined(f"{part} ({gap:+.3f})" for part, gap in largest_first.items())
                findings.append(f"Leaving out {named} {verb} the {_mean_words(sets)} of {method}.")
        if not findings:
            bound = f"{NEGLIGIBLE} or the spread over {sets[0].repeated}" if sets[0].repeats > 1 else NEGLIGIBLE
            findings.append(f"No ablation moves the {_mean_words(sets)} of {method} by more than {bound}.")
    about = (
        f"Each row leaves parts out of the model, and the dashed line is the full model. {about_bars(sets)} "
        f"{about_fixed({key: fixed for key, (_, fixed) in slices.items()})}"
    )
    return Section(f"ablations-{method}", f"Ablations: {method}", findings, about, figure)


def _curve_section(sweep: SavedSweep, sets: Sequence[SetScores], column: str, methods: list[str]) -> Section:
    sets = [scores for scores in sets if set(methods) & set(scores.methods)]
    figure, panels = set_panels([scores.name for scores in sets])
    drawn: dict[str, list[DataFrame]] = {}
    fixed = {}
    for axes, scores in zip(panels, sets, strict=True):
        ticks = ordered(scores.rows.loc[scores.rows["method"].isin(methods), column])
        for method in (method for method in methods if method in scores.methods):
            rows, fixed[scores.name, method] = scores.slice(method, (column,))
            rows = rows.assign(x=rows[column].map(ticks.index)).sort_values("x")
            style = style_of(sweep, method)
            numbers = rows[rows[column] != AUTO]
            axes.plot(numbers["x"], numbers["score"], color=style["color"])
            style["linestyle"] = "none"
            axes.errorbar(rows["x"], rows["score"], rows["spread"], capsize=3, **style)
            drawn.setdefault(method, []).append(rows)
        plots.name_columns(axes, ticks)
        axes.set_xlabel(column)
        score_axis(axes, scores)
    method_legend(figure, sweep, list(drawn))

    peaks, flat = [], []
    for method, slices in drawn.items():
        means = _mean_over_sets(slices, [column])
        best = _best_row(means, sets[0])
        if np.ptp(means["score"]) < 0.001:
            flat.append(method)
        else:
            peaks.append(f"{worded(column, best[column])} for {method} ({sets[0].measure.text(best['score'])})")
    findings = [f"{capitalised(_mean_words(sets))} is best at {joined(peaks)}."] if peaks else []
    if flat:
        findings.append(f"The value of {column} makes no difference to {joined(flat)}.")
    title = f"{capitalised(measure_words(sets))} against {'the anchors' if column == 'anchors' else column}"
    return Section(f"by-{column}", title, findings, f"{about_bars(sets)} {about_fixed(fixed)}", figure)


def _choice_section(sweep: SavedSweep) -> Section:
    figure, panels = set_panels(list(sweep.choices), 2.3)
    findings = []
    for axes, (name, choices) in zip(panels, sweep.choices.items(), strict=True):
        draw_scores_by_k(axes, choices)
        votes = Counter(choice.k for choice in choices).most_common()
        chosen = joined(f"k = {k} in {count}" for k, count in votes)
        findings.append(f"On {name}, the choice was {chosen} of {len(choices)}.")
        if unclear := sum(not choice.clear for choice in choices):
            findings.append(f"In {unclear} the clusters are not clear, so the choice may be arbitrary.")
    about = "The score is how well the data bear out that k, and orange marks the choice. No true labels are used."
    return Section("k", "The number of clusters", findings, about, figure)


def best_section(sweep: SavedSweep, sets: Sequence[SetScores], about_quality: str) -> Section:
    """The leading settings of each data set and ratio. One with a failed run ranks last, as in ``sweep`` itself."""
    own = pd.concat([scores.rows.assign(merit=scores.measure.sign * scores.rows["score"]) for scores in sets])
    own = own[~own["method"].isin(sweep.quoted)].assign(has_failed=lambda rows: rows["failed"] > 0)
    problems = [
        rows.sort_values(["has_failed", "merit"], ascending=[True, False])
        for _, rows in own.groupby(["dataset", "missing_ratio"], sort=False)
    ]
    varied = [column for column in ("dataset", *SETTING) if column == "method" or len(set(own[column]) - {""}) > 1]
    keys = [key for key in MEASURES if key in (*SHOWN_MEASURES, sets[0].metric) and own[key].notna().any()]
    leading = pd.concat([rows.head(max(LISTED // len(problems), 1)) for rows in problems]).to_dict("records")
    rows = []
    for row in leading:
        setting = [row[column] for column in varied]
        measured = [_mean_and_sd(row, key, sets[0]) for key in keys]
        rows.append([*setting, *measured])
    header = [*(column.replace("_", " ") for column in varied), *(MEASURES[key].words for key in keys)]

    findings = _best_in_words(sets[0], problems, varied) if len(sets) == 1 else []
    about = (
        f"The leading settings by {measure_words(sets)}; summary.csv has all. A score that also picked the setting is "
        f"optimistic. {about_quality}"
    )
    if "pac" in keys:
        about += (
            " Stability is the agreement (ARI) of subsamples with the whole, and PAC the share of pairs of samples "
            "that subsamples put together only sometimes; a low PAC is good."
        )
    elif "stability" in keys:
        about += f" Stability is the agreement (ARI) between {sets[0].repeated}."
    return Section("best", "The best settings", findings, about, table=PageTable(header, rows, range(len(varied))))


def _mean_and_sd(row: dict[str, Any], key: str, scores: SetScores) -> str:
    if math.isnan(row[key]):
        return ""
    text = MEASURES[key].text
    spread = row[f"{key}_std"]
    return f"{text(row[key])} ± {text(spread)}" if key == scores.metric and not math.isnan(spread) else text(row[key])


def _best_in_words(scores: SetScores, problems: list[DataFrame], varied: list[str]) -> list[str]:
    """About one data set, at the middle of its ratios. ``problems`` has each ratio's settings, the best first."""
    by_ratio = sorted(problems, key=lambda rows: float(rows["missing_ratio"].iloc[0]))
    rivals = by_ratio[len(by_ratio) // 2]
    best = rivals.iloc[0]
    measure = scores.measure
    where = f" at missing ratio {best['missing_ratio']}" if len(problems) > 1 else ""

    def setting(row: Any) -> str:
        return ", ".join(worded(column, row[column]) for column in varied if column != "missing_ratio" and row[column])

    if all(len(rows) == 1 for rows in problems):
        return [f"There is one setting; its {measure.words}{where} is {measure.text(best['score'])}."]
    if scores.picked_by == "quality" and (best["unclear"] or rivals["unclear"].mean() > 0.5):
        return [f"No setting can be called best{where}: the runs found no clear structure."]
    score = f"{measure.words} {measure.text(best['score'])}"
    findings = [f"The best setting{where}, {how_picked(scores.metric)}, is {setting(best)}, with {score}."]
    if rivals["pac"].notna().any():
        steadiest = rivals.sort_values(["has_failed", "pac", "quality"], ascending=[True, True, False]).iloc[0]
        findings.append(f"The most stable under resampling is {setting(steadiest)}, with PAC {steadiest['pac']:.3f}.")
    return findings
