"""Write gap.png: two clusters that a gap separates, beside the two halves of one cloud."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

rng = np.random.default_rng(1)
separated = rng.normal(size=(400, 2))
separated[:, 0] += np.repeat([-3.25, 3.25], 200)
one_cloud = np.column_stack([rng.uniform(-4, 4, 400), rng.normal(size=400)])

figure, panels = plt.subplots(1, 2, figsize=(9, 2.8), sharex=True, sharey=True, layout="constrained")
for panel, x, verdict in zip(panels, (separated, one_cloud), ("A gap", "No gap"), strict=True):
    is_right = x[:, 0] > 0
    left_mean, right_mean = x[~is_right, 0].mean(), x[is_right, 0].mean()
    residuals = x[:, 0] - np.where(is_right, right_mean, left_mean)
    distance = (right_mean - left_mean) / residuals.std()
    middle, half_band = (left_mean + right_mean) / 2, (right_mean - left_mean) / 8
    in_band = np.count_nonzero(np.abs(x[:, 0] - middle) < half_band)

    panel.axvspan(middle - half_band, middle + half_band, color="0.9")
    panel.scatter(*x.T, s=8, c=np.where(is_right, "#D55E00", "#0072B2"))
    panel.scatter([left_mean, right_mean], [0, 0], marker="X", s=110, c="black", edgecolors="white")
    panel.set_title(f"{verdict}: d = {distance:.1f}, and the band holds {in_band} of 400", fontsize=11)
    panel.set(xticks=[], yticks=[])
figure.savefig(Path(__file__).with_name("gap.png"), dpi=110)
