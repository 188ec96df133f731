import errno
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import xarray as xr

from learnwindow.records.storage.folder import default_folder, describe, open_folder
from learnwindow.records.storage.job_result import Checkpoint, JobResult

CONFIG = {"seeds": (0, 1), "net": {"units": 4}}
RESULT = JobResult(
    {"loss": (0.1, np.float32(0.5)), "unknown": float("nan")},
    xr.Dataset({"f": ("lag", [0.5, np.nan]), "status": ("lag", ["none", "ℓ"])}, {"lag": [1, 2]}),
    {"w": np.arange(6, dtype=np.float32).reshape(2, 3).T, "step": np.array(7)},
)


@dataclass(frozen=True)
class Settings:
    rows: np.ndarray
    rate: float = 0.1


SETTINGS = Settings(np.arange(3.0))


@pytest.fixture
def folder(tmp_path):
    with open_folder(tmp_path / "out", "run", CONFIG) as opened:
        yield opened


def test_a_result_comes_back_and_other_libraries_read_it(folder):
    folder.write_result("a", SETTINGS, RESULT)
    found = folder.read_result("a", Settings(np.arange(3.0)))
    assert found.values == {"loss": [0.1, 0.5], "unknown": None}
    xr.testing.assert_identical(found.arrays, RESULT.arrays)
    xr.testing.assert_identical(xr.load_dataset(folder.job("a") / "arrays.nc"), RESULT.arrays)
    for weights in (found.weights, safetensors.numpy.load_file(folder.job("a") / "weights.safetensors")):
        for name, array in RESULT.weights.items():
            np.testing.assert_array_equal(weights[name], array, strict=True)


@pytest.mark.parametrize("other", [Settings(np.arange(3.0), 0.2), Settings(np.array([0.0, 1.0, 3.0]))])
def test_work_under_other_settings_is_not_reused(folder, other):
    folder.write_result("a", SETTINGS, RESULT)
    folder.write_checkpoint("a", SETTINGS, Checkpoint({"step": 3}, {}))
    assert folder.read_checkpoint("a", SETTINGS).values == {"step": 3}
    assert folder.read_result("a", other) is None
    assert folder.read_checkpoint("a", other) is None


@pytest.mark.parametrize("name", ["result.json", "arrays.nc", "weights.safetensors"])
@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:40])])
def test_a_damaged_job_counts_as_unfinished(folder, name, harm):
    folder.write_result("a", SETTINGS, RESULT)
    harm(folder.job("a") / name)
    assert folder.read_result("a", SETTINGS) is None


def zero_the_end(path):
    harmed = path.read_bytes()[:-8] + bytes(8)
    assert harmed != path.read_bytes()
    path.write_bytes(harmed)
    return harmed


def test_zeroed_weights_are_found_and_set_aside(folder, caplog):
    folder.write_result("a", SETTINGS, RESULT)
    harmed = zero_the_end(folder.job("a") / "weights.safetensors")
    assert folder.read_result("a", SETTINGS) is None
    folder.make_room("a", SETTINGS)
    folder.write_result("a", SETTINGS, RESULT)
    assert folder.read_result("a", SETTINGS) is not None
    assert (folder.job("a") / "weights.safetensors.old1").read_bytes() == harmed
    assert "damaged" in caplog.text


def test_only_a_sound_checkpoint_is_resumed(folder):
    folder.write_checkpoint("a", SETTINGS, Checkpoint(1, RESULT.weights))
    folder.make_room("a", SETTINGS)
    assert folder.read_checkpoint("a", SETTINGS).values == 1
    zero_the_end(folder.job("a") / "checkpoint.safetensors")
    assert folder.read_checkpoint("a", SETTINGS) is None


def test_an_unreadable_summary_is_set_aside(tmp_path):
    for text in ("first", "second", "third"):
        with open_folder(tmp_path, "run", CONFIG):
            (tmp_path / "summary.json").write_text(text)
    assert [path.read_text() for path in sorted(tmp_path.glob("summary.json.old*"))] == ["first", "second"]


def test_a_result_replaces_the_checkpoint(folder):
    folder.write_checkpoint("a", SETTINGS, Checkpoint(1, {"w": np.ones(2)}))
    folder.write_result("a", SETTINGS, JobResult(1))
    assert [path.name for path in folder.job("a").iterdir()] == ["result.json"]


def test_a_second_writer_is_refused_until_the_first_ends(tmp_path):
    with (
        open_folder(tmp_path, "run", CONFIG),
        pytest.raises(ValueError, match="another run is writing"),
        open_folder(tmp_path, "run", CONFIG),
    ):
        pass
    with open_folder(tmp_path, "run", CONFIG):
        assert json.loads((tmp_path / "config.json").read_text())["config"] == describe(CONFIG)


@pytest.mark.parametrize(
    ("kind", "config", "message"),
    [
        ("run", CONFIG | {"net": {"units": 5}}, r"different config \(net.units is 4 there and 5 here\)"),
        ("run", {"seeds": [0, 1]}, "only one of them has net"),
        ("parity", CONFIG, "results of 'run', not of 'parity'"),
    ],
)
def test_other_work_is_refused(tmp_path, kind, config, message):
    with open_folder(tmp_path, "run", CONFIG):
        pass
    with pytest.raises(ValueError, match=message), open_folder(tmp_path, kind, config):
        pass


@pytest.mark.parametrize("name", ["config.json", "summary.json", "report.html"])
def test_a_users_files_are_left_alone(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(ValueError, match=name), open_folder(tmp_path, "run", CONFIG):
        pass
    with pytest.raises(ValueError, match="is a file"), open_folder(tmp_path / name, "run", CONFIG):
        pass
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "mine"}


def test_the_default_folder_steps_aside_for_another_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for config in (CONFIG, {"seeds": [2]}, {"seeds": [3]}):
        with open_folder(default_folder("quick", "run", config), "run", config) as opened:
            assert default_folder("quick", "run", config) == opened.path
    assert default_folder("quick", "run", CONFIG) == Path("runs/quick")
    assert len(list(Path("runs").iterdir())) == 3


@pytest.mark.parametrize("writes_left", [0, 1, 2])
def test_a_full_disk_loses_nothing(tmp_path, monkeypatch, writes_left):
    write_bytes, room = Path.write_bytes, iter(range(writes_left))

    def filling(path, content):
        if next(room, None) is None:
            write_bytes(path, content[:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, content)

    with (
        pytest.raises(OSError, match="Finished jobs are kept"),
        open_folder(tmp_path, "run", CONFIG) as folder,
    ):
        folder.write_result("done", SETTINGS, RESULT)
        folder.write_checkpoint("next", SETTINGS, Checkpoint(5, {}))
        monkeypatch.setattr(Path, "write_bytes", filling)
        folder.write_result("next", SETTINGS, RESULT)
    assert folder.read_result("done", SETTINGS) is not None
    assert folder.read_result("next", SETTINGS) is None
    assert folder.read_checkpoint("next", SETTINGS).values == 5
    assert not list(tmp_path.rglob(".partial-*"))


def test_what_a_kill_left_half_written_is_cleared(tmp_path):
    with open_folder(tmp_path, "run", CONFIG):
        pass
    leftover = tmp_path / "jobs" / "a" / ".partial-0123abcd-result.json"
    leftover.parent.mkdir(parents=True)
    leftover.write_text("{")
    with open_folder(tmp_path, "run", CONFIG):
        assert not leftover.exists()
