"""What ``bacdl cluster`` is asked to do, from its flags and its config file."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bacdl_cli.core.io.common.options import Input, ReadOptions
from bacdl_cli.core.methods.registry import METHODS
from bacdl_cli.core.methods.settings import Settings, whole
from bacdl_cli.core.runs import config
from bacdl_cli.core.utils.daskclient import checked_address
from bacdl_cli.core.utils.errors import InputError

MAX_RESAMPLES = 1000


@dataclass(frozen=True)
class Request:
    """A request, validated."""

    inputs: list[Input | Path]
    options: ReadOptions
    settings: Settings
    resamples: int | None = None
    scheduler: str | None = None
    threads: int | None = None
    output: Path | None = None
    """None for the default folder."""
    save: bool = True
    force: bool = False

    def __post_init__(self) -> None:
        if self.scheduler and not METHODS[self.settings.method].fits_on_a_sample:
            able = " or ".join(name for name, method in METHODS.items() if method.fits_on_a_sample)
            raise InputError(
                f"--method {self.settings.method} needs all samples at once, so it cannot use --scheduler; "
                f"leave that out, or use --method {able}"
            )

    @classmethod
    def of(cls, asked: Mapping[str, Any]) -> "Request":
        """From the values that ``config.with_flags`` gives."""
        return cls(
            inputs=asked.get("input", []),
            settings=Settings(**config.picked(asked, config.SETTING_KEYS)),
            options=ReadOptions(**config.picked(asked, config.READ_KEYS)),
            resamples=whole("--resamples", asked["resamples"], 2, MAX_RESAMPLES) if "resamples" in asked else None,
            scheduler=checked_address(asked["scheduler"]) if "scheduler" in asked else None,
            threads=whole("--threads", asked["threads"], 1) if "threads" in asked else None,
            output=asked.get("output") if not asked["no_save"] else None,
            save=not asked["no_save"],
            force=asked["force"],
        )

    @property
    def extras(self) -> dict[str, int]:
        """What changes a run's files, beside the input and the settings."""
        return {"resamples": self.resamples} if self.resamples else {}
