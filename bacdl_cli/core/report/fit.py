"""How the fit went: the loss, the weights, the shared mass and the choice of k."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from bacdl_cli.core.methods.default.choose_k import Choice
from bacdl_cli.core.numeric.arrays import Array
from bacdl_cli.core.report import drawing
from bacdl_cli.core.report.drawing import BLUE, NARROW, ORANGE, WIDE, short
from bacdl_cli.core.report.page import Section
from bacdl_cli.core.report.phrases import joined, percent
from bacdl_cli.core.runs.read import Record, SavedRun
from bacdl_cli.core.utils.wording import counted

TERMS = {
    "reconstruction": "Reconstruction is what the model fails to explain in the views.",
    "alienation": "Alienation is the overlap of shared and view-specific factors, times lambda.",
    "consensus": "Consensus is the views' agreement, times beta; the more negative, the more they agree.",
    "penalty": "The penalty, times lambda, spreads each sample over the anchors.",
}
CLOSE = 0.9
"""A k with this share of the best score is nearly as good."""


def loss_section(run: SavedRun) -> Section:
    """The loss and each of its terms, by iteration."""
    loss = run.losses["loss"]
    curves = run.losses if len(run.losses) > 2 else {"loss": loss}
    figure, plots = drawing.panels(WIDE if len(curves) > 1 else NARROW, 2.3, len(curves), 4)
    for axes, (name, values) in zip(plots, curves.items(), strict=True):
        axes.plot(values, color=BLUE if name == "loss" else ORANGE, marker="." if len(values) < 40 else "")
        axes.set(title=name, xlabel="iteration")
        drawing.whole_ticks(axes)
    course = f"The loss went from {loss[0]:.4g} to {loss[-1]:.4g} in {counted(len(loss) - 1, 'iteration')}"
    if len(loss) == 1:
        finding = f"No iteration ran, so the labels are those of the start, whose loss is {loss[0]:.4g}."
    elif run.record.converged:
        finding = f"{course}, and then changed by less than --tol."
    else:
        finding = f"{course}, and had not settled when --max-iter stopped it."
    parts = ["The loss is the sum of the other curves, each on its own scale.", *(TERMS.get(t, "") for t in curves)]
    about = " ".join(parts) if len(curves) > 1 else "The loss is the samples' squared distance from their centres."
    return Section("loss", "The loss", [finding], about, figure)


def weights_section(record: Record) -> Section:
    """The weight vectors that the method has."""
    views = record.views
    vectors = {"a: weight in the loss": record.a} | ({} if record.b is None else {"b: weight in the vote": record.b})
    figure, axes = drawing.canvas(NARROW, min(1.3 + 0.17 * len(views) * (1 + len(vectors)), 7))
    height = 0.76 / len(vectors)
    for i, (name, weights) in enumerate(vectors.items()):
        at = np.arange(len(views)) + (i - (len(vectors) - 1) / 2) * height
        bars = axes.barh(at, weights, height, color=(BLUE, ORANGE)[i], label=name)
        if len(views) <= 16:
            axes.bar_label(bars, fmt="%.2f", padding=3, size=8)
    drawing.name_rows(axes, list(map(short, views)))
    axes.margins(x=0.12)
    figure.legend(loc="outside upper center", ncols=2)
    findings = []
    for name, weights in zip("ab", vectors.values(), strict=False):
        if np.ptp(weights) <= 0.1 * weights.max():
            findings.append(f"The views weigh about the same in {name}.")
        else:
            findings.append(f"View {views[weights.argmax()]} weighs most in {name} ({weights.max():.2f}).")
    if record.method == "kmeans":
        about = "k-means learns no weights: it joins the views side by side."
    else:
        about = "A view's a is larger the better the model reproduces it."
        about += " Its b is larger the more its own clusters agree with the joint ones." * (record.b is not None)
        about += " A simple view is easy to reproduce, so judge a view's use by its support, not by a."
    return Section("weights", "View weights", findings, about, figure)


def shared_section(record: Record, mass: Array) -> Section:
    """Per cluster, the share of D on the shared side."""
    k = record.k
    figure, axes = drawing.canvas(NARROW if k <= 20 else WIDE, 2.8)
    axes.bar(range(k), mass, color=BLUE, label="shared")
    axes.bar(range(k), 1 - mass, bottom=mass, color="#cfd6de", label="view-specific")
    axes.set(xlabel="cluster", ylabel="share of the cluster's mass", ylim=(0, 1), xlim=(-0.6, k - 0.4))
    drawing.name_columns(axes, list(map(str, range(k))))
    figure.legend(loc="outside upper center", ncols=2)
    if np.ptp(mass) < 0.05:
        finding = f"The shared factor carries about the same part of every cluster, {percent(mass.mean())}."
    else:
        finding = (
            f"The shared factor carries most of all in cluster {mass.argmax()} ({percent(mass.max())}), "
            f"and least in cluster {mass.argmin()} ({percent(mass.min())})."
        )
    about = "The model builds each cluster from a factor that all views share and one that is each view's own. "
    about += (
        "The shared factor starts on the graph that joins the views, and the specific one on a view's own features. "
        if record.method == "bacdl"
        else "Both start at random. "
    )
    about += "The split depends on lambda, so compare clusters within a run; it does not measure the views' agreement."
    return Section("shared", "Shared against view-specific", [finding], about, figure)


def choice_section(choices: Sequence[Choice]) -> Section:
    """The scores of the candidates for k, in one estimate or several."""
    figure, axes = drawing.canvas(NARROW, 2.8)
    for choice in choices:
        scores = {row.k: row.score for row in choice.evidence}
        axes.plot(list(scores), list(scores.values()), ".-", color=BLUE, alpha=1 if len(choices) == 1 else 0.45)
        axes.plot(choice.k, scores[choice.k], "o", color=ORANGE, zorder=3)
    axes.set(xscale="log", xlabel="number of clusters, k", ylabel="score")
    most = max(row.k for choice in choices for row in choice.evidence)
    ticks = [k for k in (2, 3, 4, 5, 7, 10, 15, 20, 30, 50, 100) if k <= most]
    axes.set_xticks(ticks, list(map(str, ticks)))
    axes.minorticks_off()

    if len(choices) == 1:
        findings = [f"k = {choices[0].k} {choices[0].reason}.", f"{choices[0].comparison.capitalize()}."]
        if close := [k for k, score in scores.items() if k != choices[0].k and score >= CLOSE * scores[choices[0].k]]:
            findings.append(f"Within a tenth of it: k = {joined(close)}.")
    else:
        votes = Counter(choice.k for choice in choices).most_common()
        findings = [f"Of {len(choices)} estimates, {joined(f'{count} chose k = {k}' for k, count in votes)}."]
    if unclear := sum(not choice.clear for choice in choices):
        where = f" in {unclear} of them" * (len(choices) > 1)
        findings.append(f"The clusters are not clearly tighter than chance{where}, so the choice may be arbitrary.")
    about = (
        "The score says how tight and how far apart the clusters are at each k; orange marks the choice. "
        "No true labels are used."
    )
    return Section("k", "The number of clusters", findings, about, figure)
