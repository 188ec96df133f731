"""Whatever can be known before training is said before training."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
import torch

from learnwindow.base import machine
from learnwindow.figures.report import redrawing as reports
from learnwindow.nets.cells import CELLS
from learnwindow.records.storage.folder import digest
from learnwindow.studies.sweep import jobs as trials
from learnwindow.studies.sweep import preflight
from learnwindow.studies.sweep import study as sweep
from learnwindow.studies.sweep.config import load_config

SMALL = {"preset": "smoke", "cells": ["const"], "training": {"steps": 1}}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(reports, "redraw", lambda folder: None)


def series(values):
    pd.DataFrame({"y": values}).to_csv("series.csv", index=False)
    return {"data": "series.csv", "target": "y"}


def said_before_training(config, **options):
    said = []

    def progress(stage, done, total):
        said.append(None)

    outcome = sweep.run(config, announce=said.append, progress=progress, device="cpu", **options)
    return " ".join(said[: said.index(None)]), outcome.summary["runs"][0]


@pytest.mark.parametrize("layer_norm", [False, True])
@pytest.mark.parametrize("cell", CELLS)
def test_parameters_are_counted_without_building_the_net(cell, layer_norm):
    (trial,) = trials.list_trials(load_config(SMALL, {"cells": [cell], "net": {"layer_norm": layer_norm}}))
    net, _ = trials.build(trial, torch.device("cpu"))
    assert preflight.count_parameters(trial) == sum(weight.numel() for weight in net.parameters())


@pytest.mark.parametrize("seeds", [range(10**9), range(10**30), itertools.count()])
def test_endless_seeds_are_refused(seeds):
    with pytest.raises(ValueError, match="seeds lists more than 100,000"):
        sweep.run(SMALL, seeds=seeds)


def test_lists_count_by_their_product():
    with pytest.raises(ValueError, match="150,000 jobs"):
        load_config("smoke", {"seeds": range(30_000)})


def test_the_audits_directions_must_fit_under_a_cap(monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "memory_limit", lambda: 10**9)
    with pytest.raises(ValueError, match=r"1\.0 GB can be used: lower net\.hidden_size"):
        sweep.run(SMALL | {"net": {"hidden_size": 6000}}, device="cpu")
    assert not list(tmp_path.iterdir())


def test_a_short_series_is_told_the_rows_that_then_suffice():
    noise = np.random.default_rng(0).normal(size=2000)
    config = SMALL | {"series": {"length": 10}}
    said, entry = said_before_training(config, **series(noise[:300]))
    assert "no learnability window" in said and entry["signal"][0] is None
    rows = int(re.search(r"about ([\d,]+) rows", said)[1].replace(",", ""))
    said, entry = said_before_training(config, **series(noise[:rows]))
    assert "no learnability window" not in said and entry["signal"][0] is not None


def test_the_need_of_a_correlated_series_is_the_audits_own():
    walks = np.random.default_rng(0).normal(size=(2700, 4)).cumsum(0)
    pd.DataFrame(walks, columns=list("yabc")).to_csv("series.csv", index=False)
    config = SMALL | {"series": {"length": 20}, "audit": {"max_lag": 19}}
    said, entry = said_before_training(config, data="series.csv", target="y")
    needed = re.search(r"at least ([\d,]+)\.", said)[1]
    assert entry["sequences"] > 64
    assert f"at least {needed} sequences" in entry["windows"]["from_signal"][0]["reason"]


def test_too_few_sequences_of_the_task_are_announced():
    said, _ = said_before_training(SMALL | {"audit": {"sequences": 63}})
    assert "audit.sequences is 63, and any takes at least 64" in said


def test_the_largest_sample_size_is_served():
    _, entry = said_before_training({"preset": "smoke", "cells": ["const"], "audit": {"n": [4, 1e18]}})
    assert entry["status"] == "ok" and entry["windows"]["from_signal"][1]["lag"] > 0


@pytest.mark.parametrize(
    ("rows", "config", "message"),
    [
        (20_000, {}, "follows exactly from later rows"),
        (50_000, {"series": {"length": 9000}}, "limit is 4,096"),
    ],
)
def test_a_series_that_the_audit_would_refuse_is_not_trained_on(tmp_path, rows, config, message):
    with pytest.raises(ValueError, match=message):
        sweep.run(SMALL | config, **series(np.sin(np.arange(rows) / 7)))
    assert not (tmp_path / "runs").exists()


def test_a_series_folder_and_jobs_keep_the_digests_of_format_1():
    series(np.arange(300) ** 2 % 17)
    config = load_config("smoke", {"series": {"file": "series.csv", "target": "y"}})
    loaded = sweep._load_series(config)
    assert digest(sweep._identity(config, loaded))[:16] == "85e4166be56b3447"
    assert digest(trials.list_trials(config, loaded.source)[0])[:16] == "ecee3c725e65536b"
