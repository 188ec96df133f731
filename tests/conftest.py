import base64
import os
import re
import sys
from typing import NamedTuple

import pytest
from hypothesis import settings

# The suite runs as two processes on two cores, where more threads would only wait for each other.
for pool in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(pool, "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def triton():
    """Skip the test unless Triton is there, in a version that the kernels support."""
    from learnwindow.nets.kernels.gpu.self_check import require_triton

    try:
        require_triton()
    except ImportError as error:
        pytest.skip(f"no kernels: {error}")


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the `learnwindow` command in this process."""
    from learnwindow.cli.main import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["learnwindow", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return Outcome(stopped.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def shown_figures():
    """The names of a folder's figures, once it is checked that its page shows and describes those and no others."""

    def check(folder):
        page = (folder / "report.html").read_text(encoding="utf-8")
        images = re.findall(r"<img [^>]*>", page)
        assert all(re.search(r'alt="[^"]{10}', image) for image in images)
        shown = [base64.b64decode(re.search(r'base64,([^"]+)', image)[1]) for image in images]
        saved = list(folder.glob("figures/*.png"))
        assert sorted(shown) == sorted(path.read_bytes() for path in saved)
        assert all(image.startswith(b"\x89PNG") for image in shown)
        assert all(path.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for path in saved)
        return {path.stem for path in saved}

    return check
