"""The study from end to end, and its plans."""

import json

import numpy as np
import pytest
import torch

from learnwindow.base.streams import MATCHING, STATISTIC
from learnwindow.figures.report import redrawing as reports
from learnwindow.nets.training.tasks import MultiLagTask
from learnwindow.records.storage.documents import parse
from learnwindow.studies.engine import jobs
from learnwindow.studies.engine.named import run_study
from learnwindow.studies.paper.plan import SIZES
from learnwindow.studies.paper.planted_stream import Fresh
from learnwindow.studies.paper.results import INSTRUMENTS, Results
from learnwindow.studies.paper.study import list_jobs


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    return run_study("paper", size="smoke", out=tmp_path_factory.mktemp("paper") / "out", device="cpu")


@pytest.fixture(scope="module")
def results(smoke):
    return parse(smoke.summary["results"], Results)


def test_nine_claims_are_judged_and_drawn(smoke, results, shown_figures):
    claims = smoke.summary["claims"]
    assert [claim["claim"].split(".")[0] for claim in claims] == list("123456789")
    assert all(claim["criterion"] and claim["measured"] for claim in claims)
    assert all(tuple(verdicts) == INSTRUMENTS for verdicts in results.verdicts[:7])
    evidence = {"envelopes", "windows", "spectra", "tail-indices", "heavy-tails", "null", "predictions"}
    assert evidence <= shown_figures(smoke.report.parent)


def test_judging_again_runs_no_job(smoke, cli, monkeypatch):
    monkeypatch.setattr(jobs, "_execute", lambda job, context: pytest.fail(f"{job.key} ran again"))
    monkeypatch.setattr(reports, "redraw", lambda folder: None)
    status, out, _ = cli("study", "paper", "--size", "smoke", "--out", smoke.folder, "--json")
    assert status == 0
    assert json.loads(out)["claims"] == smoke.summary["claims"]


def test_a_fixed_gate_under_sgd_decays_at_about_its_retention(results):
    (reading,) = (
        r for r in results.readings if (r.cell, r.optimizer, r.instrument) == ("const", "sgd", "paper")
    )
    assert reading.shape == "exponential"
    assert reading.decay_length == pytest.approx(-1 / np.log(0.7), rel=0.3)


def test_stable_label_noise_reaches_the_gradients_and_clipping_removes_it(results):
    (run,) = results.tails
    cases = {(case.alpha, case.clipped): case for case in run.cases}
    assert run.sequences >= 128 * max(window.n for window in run.cases[0].windows)
    assert cases[1.4, False].tail.alpha == pytest.approx(1.4, abs=0.25)
    assert cases[1.4, True].tail.alpha_used == 2
    assert cases[1.4, True].exponent == pytest.approx(0.5, abs=0.06)


def test_pure_noise_fools_the_papers_estimator_but_not_the_planted_test(results):
    (run,) = results.nulls
    assert run.trained.window(8000, threshold=0.1).lag > 0
    assert run.tests > 0
    assert run.alarms <= 0.1 * run.tests
    assert run.memoryless.status == "none"


def test_full_is_the_papers_configuration():
    groups = list_jobs(SIZES["full"], seed=0)
    trials = [job.settings.trial for job in groups["cells"]]
    assert len({(trial.cell, trial.optimizer, trial.seed) for trial in trials}) == 5 * 2 * 5
    for trial in trials:
        source, training = trial.source, trial.training
        assert (source.length, source.task.input_size, trial.net.hidden_size) == (1024, 16, 128)
        assert (source.train_size, source.audit_sequences, source.max_lag) == (8000, 8000, 256)
        assert (training.steps, training.batch_size, trial.net.layer_norm) == (750 * 16, 512, True)
    assert groups["learning"][0].settings.trial.source.task.lags == (32, 64, 128, 192, 256)


def test_laptop_enlarges_only_the_nets_that_compare_the_cells():
    groups = list_jobs(SIZES["laptop"], seed=0)
    units = {name: {job.settings.trial.net.hidden_size for job in jobs} for name, jobs in groups.items()}
    assert units == {"cells": {64}, "tails": {32}, "nulls": {32}, "learning": {32}}
    with pytest.raises(ValueError, match="smoke, quick, full, got 'laptop'"):
        run_study("memory", size="laptop")


@pytest.mark.parametrize("size", SIZES)
def test_plans_have_distinct_keys_and_a_quarter_of_their_largest_n(size):
    plan = SIZES[size]
    keys = [job.key for seed in (0, 1) for group in list_jobs(plan, seed).values() for job in group]
    assert len(set(keys)) == len(keys)
    assert max(plan.n) // 4 in plan.n
    assert {task.held_out for task in plan.tasks} == {False, True}


def test_streams_are_lazy_and_never_repeat_a_sequence():
    fresh = Fresh(MultiLagTask((1,), (1.0,)), 4, torch.device("cpu"))
    assert len(next(fresh.inputs(STATISTIC, 10**12))) == 64
    drawn = torch.cat([*fresh.inputs(STATISTIC, 150), *fresh.inputs(MATCHING, 150)])
    assert len(drawn.unique(dim=0)) == 300
