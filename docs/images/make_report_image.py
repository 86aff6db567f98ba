"""Write report.png: the top of the sample's report. Needs bacdl and chromium on PATH."""

import os
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
SAMPLE = HERE.parents[1] / "sample_data"
WINDOW = "1120,1560"
BROWSER = [
    *("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--hide-scrollbars"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]

with tempfile.TemporaryDirectory() as scratch:
    run, shot = Path(scratch, "run"), HERE / "report.png"
    views = [SAMPLE / f"{name}.csv" for name in ("pixels", "fourier", "profiles")]
    page = (run / "report.html").as_uri()
    for command in (
        ["bacdl", "cluster", *views, "-k", "6", "--resamples", "30", "-o", run],
        ["bacdl", "report", run, "--annotations", SAMPLE / "annotations.csv", "--format", "svg"],
        [*BROWSER, f"--user-data-dir={scratch}/browser", f"--window-size={WINDOW}", f"--screenshot={shot}", page],
    ):
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
