"""The score over lambda and beta."""

import numpy as np

from bacdl_cli.core.report import drawing
from bacdl_cli.core.report.drawing import NARROW, WIDE
from bacdl_cli.core.report.page import Section
from bacdl_cli.core.report.sweep_scores import SetScores, ordered
from bacdl_cli.core.report.sweep_sections.parts import LEAST_SPAN, held


def heat_section(scores: SetScores, method: str) -> Section:
    """The score over lambda and beta."""
    rows, fixed = scores.slice(method, ("lambda", "beta"))
    lambdas, betas = ordered(rows["lambda"]), ordered(rows["beta"])
    values = rows.pivot(index="lambda", columns="beta", values="score").reindex(index=lambdas, columns=betas).to_numpy()
    low, high, best = rows["score"].min(), rows["score"].max(), rows.loc[rows["score"].idxmax()]
    figure, axes = drawing.canvas(NARROW if len(betas) <= 7 else WIDE, min(1.3 + 0.4 * len(lambdas), 7))
    span = (min(low, high - LEAST_SPAN), high)
    drawing.heat_map(axes, values, lambdas, betas, legend=scores.score, span=span, texts=np.char.mod("%.3f", values))
    axes.set(xlabel="beta", ylabel="lambda")
    if high - low < 0.001:
        finding = f"Lambda and beta make no difference to {method}: its {scores.score} stays at {high:.3f}."
    else:
        finding = (
            f"Over lambda and beta, the {scores.score} of {method} runs from {low:.3f} to {high:.3f}; "
            f"it is highest at lambda {best['lambda']}, beta {best['beta']}."
        )
    about = "Lambda keeps shared and view-specific parts apart; beta pulls the views to agree. "
    about += f"A cell is the mean of {scores.repeats} {scores.repeated}. " * (scores.repeats > 1)
    about += "A grey cell has no result. " * bool(np.isnan(values).any())
    return Section(
        f"lambda-beta-{method}", f"Lambda and beta: {method}", [finding], about + held({method: fixed}), figure
    )
