"""Write simulated/: a clinical study and a survey, both drawn at random, for the recipes in the manual."""

from pathlib import Path

import numpy as np
import pandas as pd

FOLDER = Path(__file__).with_name("simulated")


def clinical_study(rng: np.random.Generator) -> None:
    """Three subtypes in 240 patients and in 120 more for validation. Half of the first have no proteins."""
    subtypes = rng.choice(3, 360, p=[0.45, 0.33, 0.22])
    patients = pd.Index([f"P{number:03}" for number in range(1, 361)], name="patient")

    def assay(prefix: str, features: int, level: float) -> pd.DataFrame:
        is_marker = np.arange(features) // (features // 6) == subtypes[:, None]
        values = level + 2.2 * is_marker + rng.normal(size=(360, features))
        return pd.DataFrame(values.round(2), patients).add_prefix(prefix)

    rna = assay("gene", 60, 7)
    rna[:240].to_csv(FOLDER / "rna.csv")
    rna[240:].to_csv(FOLDER / "validation_rna.csv")
    assay("protein", 18, 0)[:240:2].to_csv(FOLDER / "protein.csv")

    ages = rng.normal(62, 9, 360).round()
    stages = rng.choice(3, 360, p=[0.5, 0.3, 0.2])
    hazards = np.exp(np.array([0, 0.5, 1.2])[subtypes] + 0.03 * (ages - 62) + 0.4 * stages) / 110
    deaths, last_contacts = rng.exponential(1 / hazards), rng.uniform(24, 120, 360)
    columns = {
        "months": np.minimum(deaths, last_contacts).round(1),
        "died": (deaths <= last_contacts).astype(int),
        "age": ages.astype(int),
        "stage": np.array(["Stage I", "Stage II", "Stage III"])[stages],
    }
    pd.DataFrame(columns, patients).to_csv(FOLDER / "clinical.csv")


def survey(rng: np.random.Generator) -> None:
    """Three segments among 600 respondents. Each rates three of nine things highly, and 99 means no answer."""
    segments = rng.choice(3, 600, p=[0.45, 0.35, 0.2])
    topics = ["price", "discounts", "fees", "quality", "design", "brand", "delivery", "opening_hours", "parking"]
    is_important = np.arange(9) // 3 == segments[:, None]
    ratings = np.rint(2.1 + 2.3 * is_important + 0.65 * rng.normal(size=(600, 9))).clip(1, 5).astype(int)
    ratings[rng.random(ratings.shape) < 0.03] = 99
    answers = pd.DataFrame(ratings, pd.Index([f"R{number:03}" for number in range(1, 601)], name="id"), topics)
    answers["home"] = np.where(rng.random(600) < np.array([0.15, 0.3, 0.85])[segments], "suburb", "city")
    answers.to_csv(FOLDER / "survey.csv")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    clinical_study(np.random.default_rng(0))
    survey(np.random.default_rng(1))
