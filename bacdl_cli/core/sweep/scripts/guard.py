"""A script that runs a user's program, as the leader of its process group: ``guard.py REPORT PROGRAM...``.

It kills the group when its standard input closes, as that does if the sweep dies, even by kill -9. Being small, it
also keeps the sweep's memory out of the program's peak, which Linux would hand down to a direct child.
"""

import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time


def _end_with_the_sweep() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def main(report: str, *words: str) -> None:
    """Run the program, and write how it ended."""
    threading.Thread(target=_end_with_the_sweep, daemon=True).start()
    began = time.perf_counter()
    try:
        status = subprocess.call(words, stdin=subprocess.DEVNULL)
    except OSError as error:
        sys.exit(f"cannot start {words[0]}: {error.strerror}")
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    with open(report, "w", encoding="utf-8") as file:
        json.dump({"status": status, "seconds": time.perf_counter() - began, "peak_bytes": peak}, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
