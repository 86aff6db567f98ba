"""What ``bacdl cluster`` is asked to do, from its flags and its config file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bacdl_cli.core.io.options import Input, ReadOptions
from bacdl_cli.core.methods.registry import METHODS
from bacdl_cli.core.methods.settings import Settings, whole
from bacdl_cli.core.runs import config
from bacdl_cli.core.utils.daskclient import checked_address
from bacdl_cli.core.utils.errors import InputError

MAX_RESAMPLES = 1000
_KEYS = ("input", "output", "threads", "resamples", "scheduler", *config.SETTING_KEYS, *config.READ_KEYS)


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
    def of(cls, config_file: Path | None, save: bool, force: bool, **flags: Any) -> "Request":
        """The file's values, with each flag that was given in the place of its key."""
        if not save and flags.get("output"):
            raise InputError("--no-save and -o contradict each other; give one")
        written = config.read_config(config_file, _KEYS)
        if flags.get("scheduler") is None:
            config.require_local_scheduler(config_file, written)
        asked = config.overridden(written, **flags)
        return cls(
            inputs=asked.get("input", []),
            settings=Settings(**config.picked(asked, config.SETTING_KEYS)),
            options=ReadOptions(**config.picked(asked, config.READ_KEYS)),
            resamples=whole("--resamples", asked["resamples"], 2, MAX_RESAMPLES) if "resamples" in asked else None,
            scheduler=checked_address(asked["scheduler"]) if "scheduler" in asked else None,
            threads=whole("--threads", asked["threads"], 1) if "threads" in asked else None,
            output=asked.get("output") if save else None,
            save=save,
            force=force,
        )

    @property
    def extras(self) -> dict[str, int]:
        """What changes a run's files, beside the input and the settings."""
        return {"resamples": self.resamples} if self.resamples else {}
