"""`learnwindow learn`, from the command line to the report."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from learnwindow import nets
from learnwindow.nets.learning import windows
from learnwindow.studies.engine.jobs import JobCheckpoints

MODELS = """
import torch

class Filter(torch.nn.Conv1d):
    def forward(self, x):
        return super().forward(x.mT)[..., : x.shape[1]].mT

def short():
    print("building")
    return Filter(1, 1, 3, padding=2)

def long(seed):
    return Filter(1, 1, 6, padding=5)
"""
SMALL = ("--n", 32, "--steps", 60, "--length", 16, "--learning-rate", 0.05, "--repeats", 1)


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "learn_models", raising=False)
    Path("learn_models.py").write_text(MODELS)


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("learnwindow.figures.report.redrawing.redraw", lambda folder: None)


def test_a_users_designs_are_ranked_in_a_report(cli, shown_figures):
    done = cli("learn", "learn_models:short", "learn_models:long", *SMALL)
    assert done.status == 0 and "2 of 2 searches to run" in done.err
    assert done.out.startswith("From 32 sequences in 60 updates, learn_models:long learns lags up to 5.")
    assert shown_figures(Path("runs/learn")) == {"learnt", "overlay", "curves"}
    assert pd.read_csv("runs/learn/tables/windows.csv")[["lag", "rank"]].values.tolist() == [[2, 2], [5, 1]]


def test_an_interrupted_command_resumes_to_the_functions_result(cli, no_report, monkeypatch):
    train, lags = windows.train_lag, []

    def interrupted(*given, **options):
        lags.append(options["lag"])
        if len(lags) == 2:
            raise KeyboardInterrupt
        return train(*given, **options)

    monkeypatch.setattr(JobCheckpoints, "due", lambda self: True)
    monkeypatch.setattr(windows, "train_lag", interrupted)
    command = ("learn", "--hidden-size", 4, "--retention", 0.5, *SMALL, "--json")
    assert cli(*command).status == 130
    summary = json.loads(cli(*command).out)
    assert lags[1] == lags[2] and len(lags) == len(summary["windows"][0]["runs"]) + 1
    expected = nets.learnt_window(
        {"gru": lambda seed: nets.make_net("gru", input_size=1, hidden_size=4, retention=0.5, seed=seed)},
        n=32,
        steps=60,
        length=16,
        optimizer=lambda parameters: torch.optim.Adam(parameters, lr=0.05, fused=True),
        repeats=1,
    )
    assert summary["windows"] == expected.to_dict()["windows"]
    assert "Every search is already in" in cli(*command).err


def test_a_changed_model_is_trained_again_on_a_series_of_ones_own(cli, no_report, monkeypatch):
    pd.DataFrame({"load": 100 + np.random.default_rng(0).normal(size=2000)}).to_csv("load.csv", index=False)
    command = ("learn", "learn_models:short", "--data", "load.csv", "--columns", "load", *SMALL, "--json")
    assert json.loads(cli(*command).out)["windows"][0]["lag"] == 2
    Path("learn_models.py").write_text(MODELS.replace("3, padding=2)", "5, padding=4)  # Longer."))
    monkeypatch.delitem(sys.modules, "learn_models")
    assert json.loads(cli(*command).out)["windows"][0]["lag"] == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gru"], "Built-in cells follow --cells"),
        (["--cells", "rnn"], "must be one of const"),
        (["learn_models:short", "--input-size", 2], "set input_size"),
        (["--data", "learn_models.py"], "--columns"),
        (["--columns", "load"], "name it with --data"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_no_folder(cli, arguments, message):
    done = cli("learn", *arguments)
    assert done.status == 2 and message in done.err and not Path("runs").exists()
