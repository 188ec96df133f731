import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

from learnwindow.records import AuditResult

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments), "--out", str(tmp_path)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return AuditResult.load(tmp_path / "audit.json")

    return run


def test_forecaster_on_the_series_of_statsmodels(example, tmp_path, capsys):
    result = example("forecaster.py", "--steps", 30)
    assert result.tail is not None and result.layers[0].kind == "torch_lstm"
    assert str(result.sequences_needed(4)) in capsys.readouterr().out
    assert (tmp_path / "windows.png").exists()


def test_forecaster_on_a_file(example, tmp_path):
    values = np.random.default_rng(0).normal(size=6000)
    (tmp_path / "load.csv").write_text("Load\n" + "\n".join(map(str, values)))
    result = example("forecaster.py", tmp_path / "load.csv", "load", "--lag", 2, "--steps", 10)
    assert result.sequences == 499 and result.significant[0]


def test_language_model(example, tmp_path):
    result = example("language_model.py", "--length", 12, "--sequences", 256, "--steps", 30)
    assert result.significant[0] and result.layers[0].kind == "torch_gru"
    assert (tmp_path / "history.png").exists() and (tmp_path / "truncation.png").exists()


def test_learnt_window(tmp_path, monkeypatch, capsys):
    options = ["--steps", "5", "--repeats", "1", "--lag", "30", "--out", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["learnt_window.py", *options])
    runpy.run_path(str(EXAMPLES / "learnt_window.py"), run_name="__main__")
    assert "Lag 30 is learnt by: none of them" in capsys.readouterr().out
    assert (tmp_path / "learnt.png").exists()
