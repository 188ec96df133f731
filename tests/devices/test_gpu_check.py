"""`make gpu-check`, with stand-ins for the GPU and for the steps that need one."""

import importlib
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[2]


@pytest.fixture
def gpu_check(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("gpu_check")


def test_without_a_gpu_it_says_so_and_fails(gpu_check, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert gpu_check.main(["--out", str(tmp_path)]) == 2
    assert "no GPU to check" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("code", "status", "shown"),
    [
        ("print('fine')", 0, "fine"),
        ("raise SystemExit('broken')", 1, "broken"),
        ("""print("graphs can't be used on cuda:0", *range(500), sep='\\n')""", 1, "can't be used on"),
    ],
)
def test_one_short_file_holds_every_step(gpu_check, monkeypatch, tmp_path, code, status, shown):
    steps = [gpu_check.Step("First", ("-c", code)), gpu_check.Step("Second", ("-c", "pass"))]
    monkeypatch.setattr(gpu_check, "choose_device", lambda name: None)
    monkeypatch.setattr(gpu_check, "hardware", lambda name: "Some GPU")
    monkeypatch.setattr(gpu_check, "steps", lambda scratch: steps)
    assert gpu_check.main(["--out", str(tmp_path)]) == status
    (report,) = (path.read_text(encoding="utf-8") for path in tmp_path.iterdir())
    assert f"First: {'FAILED' if status else 'passed'}" in report and "Second: passed" in report
    assert shown in report and "Some GPU" in report and report.count("\n") < 70
