"""Write the sample files beside this script, from the digits that ship in scikit-learn."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import savemat
from sklearn.datasets import load_digits

from bacdl_cli.core.data.missing import hide_views
from bacdl_cli.core.io.in_memory import from_arrays

HERE = Path(__file__).parent
CLASSES = ("zero", "one", "two", "three", "four", "five")
PER_CLASS = 100


def describe(images):
    """Three views of 8 x 8 images, as data frames with named features."""
    flat = len(images), -1
    # The other half of a real image's spectrum mirrors this one.
    fourier = np.abs(np.fft.rfft2(images))[:, :4, :4].reshape(flat).round(1)
    profiles = np.hstack([images.sum(2), images.sum(1)])
    return {
        "pixels": pd.DataFrame(images.reshape(flat), columns=[f"r{r}c{c}" for r, c in np.ndindex(8, 8)]),
        "fourier": pd.DataFrame(fourier, columns=[f"wave_{u}_{w}" for u, w in np.ndindex(4, 4)]),
        "profiles": pd.DataFrame(
            profiles, columns=[f"{side}_{at}_ink" for side in ("row", "column") for at in range(8)]
        ),
    }


def annotate(images, classes):
    """What is known of each digit besides its views: its class, a measure of its image, and a random control."""
    ink = images / images.sum((1, 2), keepdims=True)
    down, across = (at - (ink * at).sum((1, 2), keepdims=True) for at in np.indices((8, 8)))
    shear = (ink * down * across).sum((1, 2)) / (ink * down**2).sum((1, 2))
    return pd.DataFrame(
        {
            "digit": np.array(CLASSES)[classes],
            "slant": np.degrees(np.arctan(-shear)).round(1) + 0.0,
            "coin": np.random.default_rng(1).choice(["heads", "tails"], len(images)),
        }
    )


def cell(entries):
    """A MATLAB cell array of one row."""
    row = np.empty((1, len(entries)), object)
    for at, entry in enumerate(entries):
        row[0, at] = entry
    return row


def main():
    digits = load_digits()
    chosen = np.concatenate([np.flatnonzero(digits.target == c)[:PER_CLASS] for c in range(len(CLASSES))])
    chosen = np.random.default_rng(0).permutation(chosen)
    mask = hide_views(from_arrays(describe(digits.images[chosen])), 0.5, "samples", seed=0).mask
    # Joining the tables lists IDs as they first appear. In that order, every file has the same samples.
    order = np.argsort(mask.argmax(1), kind="stable")
    chosen, mask = chosen[order], mask[order]
    views, classes = describe(digits.images[chosen]), digits.target[chosen]
    ids = pd.Index([f"d{number:04}" for number in chosen], name="id")

    arrays = []
    for (name, view), seen in zip(views.items(), mask.T, strict=True):
        view.set_axis(ids)[seen].to_csv(HERE / f"{name}.csv", float_format="%g", lineterminator="\n")
        arrays.append(np.where(seen[:, None], view, np.nan))
    labels = pd.Series(np.array(CLASSES)[classes], ids, name="label")
    labels.to_csv(HERE / "digit_labels.csv", lineterminator="\n")
    annotate(digits.images[chosen], classes).set_axis(ids).to_csv(HERE / "annotations.csv", lineterminator="\n")
    for name, matrices in (("digits", arrays), ("digits_complete", [view.to_numpy() for view in views.values()])):
        np.savez_compressed(
            HERE / f"{name}.npz",
            **{f"X{r}": matrix for r, matrix in enumerate(matrices)},
            y=classes,
            view_names=list(views),
            class_names=CLASSES,
        )
    stored = {
        "data": cell([array.T for array in arrays]),
        "index": cell([np.flatnonzero(seen)[:, None] + 1.0 for seen in mask.T]),
        "truelabel": cell([classes[:, None] + 1.0] * len(views)),
        "view_meaning": cell(list(views)),
        "class_meaning": cell(CLASSES),
    }
    savemat(HERE / "digits.mat", stored, do_compression=True)


if __name__ == "__main__":
    main()
