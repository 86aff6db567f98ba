import contextlib
import io
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from bacdl_cli.commands.app import main
from bacdl_cli.core.utils.parallel import threads

WITHOUT_WHEELS = {"matio": (3, 14), "h5py": (3, 15), "anndata": (3, 15), "mudata": (3, 15)}
WITHOUT_WHEELS |= {"pyreadstat": (3, 15), "python_calamine": (3, 15)}
"""The libraries that the test extra leaves out, from these Pythons on."""


class SkipWithoutWheel:
    """The last finder of modules: a test that needs such a library, and finds none, is skipped."""

    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in WITHOUT_WHEELS and sys.version_info >= WITHOUT_WHEELS[name]:
            pytest.skip(f"{name} is not installed", allow_module_level=True)


sys.meta_path.append(SkipWithoutWheel)


@dataclass
class Done:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def labels(self):
        assert self.status == 0, self.err
        return [int(line) for line in self.out.split()]

    def refused(self, *words):
        """Whether this is exit 2 with one line of error that holds all the words."""
        lines = [line for line in self.err.splitlines() if not line.startswith("note: ")]
        assert (self.status, self.out, len(lines)) == (2, "", 1), self
        assert all(word in lines[0] for word in words), lines[0]
        return True


@pytest.fixture
def bacdl(tmp_path, monkeypatch):
    """Run the real entry point in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*args, stdin=""):
        monkeypatch.setattr(sys, "argv", ["bacdl", *map(str, args)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        out, err = io.StringIO(), io.StringIO()
        with (
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
            pytest.raises(SystemExit) as end,
        ):
            main()
        return Done(end.value.code or 0, out.getvalue(), err.getvalue())

    return run


@pytest.fixture(scope="session")
def sample_data():
    return Path(__file__).parents[1] / "sample_data"


@pytest.fixture(scope="session")
def blobs():
    """Makes Gaussian classes of these sizes in views of these widths, and their classes. NaN rows are missing."""

    def make(sizes=(40, 40, 40), widths=(10, 14, 12), apart=2.0, ratio=0.4, seed=0):
        rng = np.random.default_rng(seed)
        classes = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
        n, v = len(classes), len(widths)
        views = [apart * rng.standard_normal((len(sizes), w))[classes] + rng.standard_normal((n, w)) for w in widths]
        for row in rng.permutation(n)[: round(ratio * n) * (v > 1)]:
            for r in rng.permutation(v)[rng.integers(1, v) :]:
                views[r][row] = np.nan
        return views, classes

    return make


@pytest.fixture(scope="session")
def save():
    """Writes views and other variables as an .npz, and gives its name."""

    def write(name, views, **others):
        np.savez(name, **{f"X{r}": x for r, x in enumerate(views)}, **others)
        return name

    return write


@pytest.fixture(params=["bacdl", "paper", "cbg", "kmeans"])
def method(request):
    return request.param


@pytest.fixture(autouse=True)
def serial_blas():
    """As in the commands. Small products are far slower on BLAS's own threads."""
    with threads(1):
        yield
