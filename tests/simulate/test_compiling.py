import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from learnwindow.simulate import compiling

KERNEL = """
from .compiling import kernel
from .sampling.elementary import quarter_sine

@kernel
def peak():
    return quarter_sine(1.0)

print(peak(), sum(peak.stats.cache_hits.values()))
"""


def test_the_cache_serves_until_an_inlined_file_is_edited(tmp_path):
    for name in ("simulate/compiling.py", "simulate/sampling/elementary.py", "base/checks.py"):
        (tmp_path / "copied" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path(compiling.__file__).parents[1] / name, tmp_path / "copied" / name)
    (tmp_path / "copied/simulate/peak.py").write_text(KERNEL)

    def peak_and_hits():
        command = [sys.executable, "-m", "copied.simulate.peak"]
        return list(map(float, subprocess.check_output(command, cwd=tmp_path).split()))

    assert peak_and_hits() == pytest.approx([1, 0])
    assert peak_and_hits() == pytest.approx([1, 1])
    edited = tmp_path / "copied/simulate/sampling/elementary.py"
    edited.write_bytes(edited.read_bytes().replace(b"return total * x", b"return 2 * total * x"))
    assert peak_and_hits() == pytest.approx([2, 0])
