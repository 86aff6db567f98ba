"""Write the manual's pictures of reports: report.png, and the figures that the tutorial and the recipes show.

It runs the commands of those two pages, and needs bash, bacdl and chromium on PATH.
"""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from PIL import Image

HERE = Path(__file__).resolve().parent
SAMPLE = HERE.parents[1] / "sample_data"
WINDOW = "1120,1290"
BROWSER = [
    *("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--hide-scrollbars"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]

FIGURES = {
    "digits": ("map", "k-splits"),
    "study": ("critical-difference",),
    "subtypes": ("survival", "cox"),
}

with tempfile.TemporaryDirectory() as scratch:
    shutil.copytree(SAMPLE, Path(scratch, "sample_data"))
    for page in ("tutorial.md", "recipes.md"):
        text = (HERE.parent / page).read_text(encoding="utf-8").partition("## Some classes are known")[0]
        script = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
        script = script.replace("bacdl report ", "bacdl report --format png ")
        subprocess.run(["bash", "-ec", script], cwd=scratch, check=True, stdout=subprocess.DEVNULL)
    for folder, names in FIGURES.items():
        for name in names:
            with Image.open(Path(scratch, folder, "report-figures", f"{name}.png")) as image:
                image.reduce(2).save(HERE / f"{name}.png")
    shot = [f"--user-data-dir={scratch}/browser", f"--window-size={WINDOW}", f"--screenshot={HERE / 'report.png'}"]
    subprocess.run([*BROWSER, *shot, Path(scratch, "subtypes", "report.html").as_uri()], check=True)
