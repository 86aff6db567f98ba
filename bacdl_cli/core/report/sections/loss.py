"""How the loss fell."""

from bacdl_cli.core.report import drawing
from bacdl_cli.core.report.drawing import BLUE, NARROW, ORANGE, WIDE
from bacdl_cli.core.report.page import Section
from bacdl_cli.core.runs.read import SavedRun
from bacdl_cli.core.utils.wording import counted

TERMS = {
    "reconstruction": "Reconstruction is what the model fails to explain in the views.",
    "alienation": "Alienation is the overlap of shared and view-specific factors, times lambda.",
    "consensus": "Consensus is the views' agreement, times beta; the more negative, the more they agree.",
    "penalty": "The penalty, times lambda, spreads each sample over the anchors.",
}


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
        finding = f"{course}, and had not settled when --max-iter stopped it; a higher one lets it go on."
    parts = ["The loss is the sum of the other curves, each on its own scale.", *(TERMS.get(t, "") for t in curves)]
    about = " ".join(parts) if len(curves) > 1 else "The loss is what the method makes as small as it can."
    return Section("loss", "The loss", [finding], about, figure)
