"""Runs the kernels' tests on CPU tensors, in Triton's interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("triton")


def test_the_kernels_pass_their_tests_in_the_interpreter():
    # Triton chooses the interpreter as it is imported, and for good, so that takes a process of its own.
    tests = Path(__file__).with_name("test_gpu_engines.py")
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", "-k", "not on_the_device"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, tests],
        env=os.environ | {"TRITON_INTERPRET": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "passed" in done.stdout and "skipped" not in done.stdout
