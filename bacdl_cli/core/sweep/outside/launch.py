"""Run a user's program to its end, leaving none of its processes behind."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from bacdl_cli.core.sweep.meter import Cost
from bacdl_cli.core.sweep.outside.user_method import UserMethod
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.folders.scratch import WORK, scratch_in

STDOUT = "stdout"
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_TAIL_BYTES = 4096
_HERE = Path(__file__).parent


class MethodFailed(InputError):
    """A user's method gave no labels. The message is the reason."""


@contextmanager
def exchange_folder() -> Iterator[Path]:
    """An empty private folder, away from the data and the sweep."""
    with scratch_in(Path(tempfile.gettempdir())) as scratch:
        (scratch / WORK).mkdir()
        yield scratch / WORK


def launch(method: UserMethod, words: Sequence[str], place: Path, cores: int) -> Cost:
    """Run a program with no shell. What it prints goes to ``STDOUT`` in ``place``."""
    report, said = place / "ended.json", place / "stderr"
    with (place / STDOUT).open("wb") as out, said.open("wb") as err:
        guard = subprocess.Popen(
            [sys.executable, "-I", "-S", _HERE / "guard.py", report, *words],
            stdin=subprocess.PIPE,
            stdout=out,
            stderr=err,
            cwd=method.folder if method.folder.is_dir() else None,
            env={"PYTHONHASHSEED": "0"} | os.environ | dict.fromkeys(_THREAD_VARIABLES, str(cores)),
            start_new_session=True,
        )
    with guard:
        try:
            guard.wait(method.timeout)
        except subprocess.TimeoutExpired:
            raise MethodFailed(f"it ran past --timeout {method.timeout:g} and was killed") from None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(guard.pid, signal.SIGKILL)
    ended = json.loads(report.read_bytes()) if report.exists() else {"status": guard.returncode}
    if status := ended.pop("status"):
        how = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
        how += f" ({signal.strsignal(-status)})" if status < 0 else ""
        words = _last_words(said) or _last_words(place / STDOUT)
        raise MethodFailed(f"it {how}: {words}" if words else f"it {how}")
    return Cost(**ended)


def call_python(method: UserMethod, place: Path, cores: int, *numbers: int) -> tuple[dict[str, Any], Cost]:
    """The answer of ``call.py``."""
    # Without -B, Python would take a cached file for current after an edit within the same second.
    script = [sys.executable, "-B", "-P", str(_HERE / "call.py")]
    cost = launch(method, [*script, str(place), method.module, method.attribute, *map(str, numbers)], place, cores)
    if not (place / "answer.json").exists():
        raise MethodFailed("it exited without returning labels")
    return json.loads((place / "answer.json").read_bytes()), cost


def _last_words(path: Path) -> str:
    """The last two lines: R and MATLAB follow an error's line with another."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        lines = [line.strip() for line in file.read().decode(errors="backslashreplace").splitlines()]
    return " ".join([line for line in lines if line][-2:])
