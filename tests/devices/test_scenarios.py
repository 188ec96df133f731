"""Runs every file in scenarios/ on the emulated device, which needs a process of its own.

To add a scenario, put a file of ordinary tests there, with a name that doesn't start with `test_`, and use the
fixtures of scenarios/conftest.py. To run some of them: `python tests/devices/test_scenarios.py -k audit`.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

HERE = Path(__file__).parent


def run_scenarios(*options, **streams):
    files = sorted(path for path in (HERE / "scenarios").glob("*.py") if path.name != "conftest.py")
    paths = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    return subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "--tb=short",
            "-p",
            "no:cacheprovider",
            "-p",
            "emulator",
            *files,
            *options,
        ],
        env=os.environ | {"PYTHONPATH": paths},
        **streams,
    )


@pytest.mark.skipif(torch.__version__ < "2.13", reason="the emulated device needs torch 2.13")
def test_every_scenario_passes_on_the_emulated_device():
    done = run_scenarios(capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "passed" in done.stdout and "skipped" not in done.stdout


if __name__ == "__main__":
    sys.exit(run_scenarios(*sys.argv[1:]).returncode)
