"""The columns of a sweep's results by which methods can be compared."""

from dataclasses import dataclass

from bacdl_cli.core.report.phrases import SCORES


@dataclass(frozen=True)
class Measure:
    """A column's name in a sentence, and how to read and print it."""

    words: str
    needs: str = ""
    """What a sweep must have had for the column to be filled."""
    lower_is_better: bool = False
    decimals: int = 3
    factor: int = 1
    is_tested: bool = True
    """False where runs in one process repeat each other, so that any difference would be significant."""

    def text(self, value: float) -> str:
        """A value as a table prints it."""
        return f"{value * self.factor:z.{self.decimals}f}"


MEASURES = {
    **{key: Measure(words, "true labels") for key, words in SCORES.items()},
    "quality": Measure("quality"),
    "stability": Measure("stability", "several seeds or --resamples"),
    "pac": Measure("PAC", "--resamples", lower_is_better=True),
    "seconds": Measure("seconds", lower_is_better=True, decimals=2),
    "peak_mb": Measure("peak MB", "a later release of bacdl", lower_is_better=True, decimals=0, is_tested=False),
}
