import numpy as np
import pytest
from numpy.lib import format as npy

from learnwindow import records
from learnwindow.base import machine
from learnwindow.datafiles.sequences import read_sequences

resource = pytest.importorskip("resource")


def cap(monkeypatch, size):
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (size, resource.RLIM_INFINITY))


def test_a_containers_limit_counts_unless_it_has_none(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "_CONTAINER_LIMITS", [tmp_path / "absent", tmp_path / "memory.max"])
    (tmp_path / "memory.max").write_text("max\n")
    assert 10**8 < machine.memory_limit() < 10**15
    (tmp_path / "memory.max").write_text("1000\n")
    assert machine.memory_limit() == 1000


@pytest.mark.parametrize(
    ("shape", "gigabytes", "message"),
    [((47_500_000, 10), 6, r"needs at least 7\.6 GB"), ((60_000_000,), 6, "60,000,000 rows")],
)
def test_an_array_is_refused_from_its_header(tmp_path, monkeypatch, shape, gigabytes, message):
    cap(monkeypatch, gigabytes * 10**9)
    with (tmp_path / "big.npy").open("wb") as file:
        npy.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with pytest.raises(ValueError, match=message):
        records.read_series(tmp_path / "big.npy", "1")


def test_the_arrays_of_an_archive_count_together(tmp_path, monkeypatch):
    cap(monkeypatch, 10**6)
    np.savez_compressed(tmp_path / "d.npz", inputs=np.zeros((100, 800)), targets=np.zeros((100, 800)))
    with pytest.raises(ValueError, match="GB of memory"):
        read_sequences(tmp_path / "d.npz")
