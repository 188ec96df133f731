import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from learnwindow.records.storage.folder import describe
from learnwindow.studies.sweep.config import PRESETS, load_config
from learnwindow.studies.sweep.jobs import list_trials

SERIES = {"file": "a.csv", "target": "y"}


@pytest.mark.parametrize("source", [*PRESETS, {"series": SERIES, "audit": {"lags": [4, 2]}}])
def test_a_resolved_config_loads_as_itself(source):
    resolved = describe(load_config(source))
    assert describe(load_config(resolved)) == resolved


def test_the_paper_preset_makes_750_epochs():
    config = load_config("paper")
    assert config.training.steps == 750 * -(-config.train_sizes[0] // config.training.batch_size)


def test_options_go_over_the_file_and_the_file_over_its_preset(tmp_path):
    path = tmp_path / "sweep.toml"
    text = 'preset = "smoke"\r\nseeds = [1]\r\ncells = ["gru"]\r\n'
    text += "[training]\r\nsteps = 1e3\r\nlearning_rate.sgd = 0.5"
    path.write_text(text, encoding="utf-8-sig")
    config = load_config(path, {"seeds": [4, 5]})
    assert (config.seeds, config.cells, config.training.steps, config.net.hidden_size) == (
        (4, 5),
        ("gru",),
        1000,
        8,
    )
    assert config.training.learning_rate == load_config("smoke").training.learning_rate | {"sgd": 0.5}


def test_a_series_lies_beside_its_config_and_sets_its_own_lags(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('[series]\nfile = "a.csv"\ntarget = "y"\n[audit]\nn = [2]')
    config = load_config(path)
    assert config.series.file == str(tmp_path / "a.csv")
    assert (config.task, config.audit.max_lag, config.audit.strength, config.audit.n) == (
        None,
        None,
        None,
        (2,),
    )


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (
            {"task": {"lags": [4, 128], "weights": [1, 1]}},
            "task.lags holds 128, beyond a sequence of task.length",
        ),
        (
            {"audit": {"length": 30, "max_lag": 9}},
            "task.lags holds 32, beyond a sequence of audit.length = 30",
        ),
        ({"audit": {"lags": 129}}, "asks for 129 lags, but there are only 128"),
        ({"audit": {"lags": [1, 129]}}, "audit.lags holds 129"),
        ({"audit": {"max_lag": 224}}, "leaves no step to score"),
        ({"task": {"lags": [1, 2]}}, "2 lags and 5 weights"),
        ({"net": {"hiden_size": 3}}, "net.hiden_size is not a known key: did you mean net.hidden_size?"),
        ({"steps": 3}, "did you mean training.steps?"),
        ({"net": {"colour": 3}}, "the keys there are hidden_size, layer_norm, retention"),
        ({"cells": ["gru", "rnn"]}, "each of cells must be one of const, shared, diag, gru, lstm, got 'rnn'"),
        ({"cells": "gru"}, "cells must be a list"),
        ({"cells": []}, "cells is empty"),
        ({"seeds": [1, 1]}, "seeds must list each value once"),
        ({"seeds": [-1]}, "each of seeds must be a whole number of at least 0"),
        ({"seeds": [2**70]}, "below 2**53"),
        ({"noise_alphas": [1.0]}, "noise_alpha must be in (1, 2]"),
        ({"train_sizes": ["all"]}, 'a number of sequences, or "fresh"'),
        ({"training": {"steps": True}}, "training.steps must be a finite number"),
        ({"training": {"learning_rate": {"lion": 1}}}, "each key of training.learning_rate must be one of"),
        ({"training": {"learning_rate": 0}}, "training.learning_rate must be above 0"),
        ({"net": {"layer_norm": "yes"}}, "net.layer_norm must be a valid boolean"),
        ({"net": 3}, "net must be a table"),
        ({"audit": {"error": 0.5}}, "audit.error must be strictly between 0 and 0.5"),
        ({"preset": "huge"}, "preset must be one of smoke, quick, laptop, paper"),
        ({"series": {"file": "a.csv"}}, "name the column to forecast with --target"),
        ({"series": SERIES, "noise_alphas": [1.5]}, "noise_alphas belongs to the synthetic task"),
        ("quik", f"neither a preset ({', '.join(PRESETS)}) nor a TOML file"),
    ],
)
def test_mistakes_are_named(config, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        load_config(config)


def test_a_table_is_not_a_config(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    with pytest.raises(ValueError, match=r"line 1.*--data"):
        load_config(tmp_path / "a.csv")


KEYS = [
    (table, key) for table, keys in describe(load_config()).items() if isinstance(keys, dict) for key in keys
]
SCALARS = st.one_of(st.booleans(), st.integers(-2, 300), st.floats(), st.text(max_size=3))
VALUES = st.one_of(
    SCALARS, st.lists(SCALARS, max_size=3), st.dictionaries(st.text(max_size=3), SCALARS, max_size=2)
)


@given(st.sampled_from(KEYS), VALUES)
def test_any_value_gives_trials_or_one_line(key, value):
    try:
        assert len(list_trials(load_config({key[0]: {key[1]: value}}))) == 5
    except ValueError as error:
        assert type(error) is ValueError
        assert "\0" not in str(error)
        assert "pydantic" not in str(error)


@given(st.integers(1, 300), st.data())
def test_a_count_of_lags_gives_that_many(max_lag, data):
    count = data.draw(st.integers(1, max_lag))
    lags = load_config({"series": SERIES, "audit": {"lags": count}}).audit.probed_lags(max_lag)
    assert lags == sorted(set(lags))
    assert (len(lags), lags[-1]) == (count, max_lag)
    assert lags[0] == (1 if count > 1 else max_lag)


def test_a_sweep_is_the_product_of_its_lists():
    lists = {
        "optimizers": ["adam", "sgd"],
        "seeds": [0, 1],
        "noise_alphas": [2, 1.5],
        "train_sizes": ["fresh", 64],
    }
    trials = list_trials(load_config(lists))
    assert len({trial.key for trial in trials}) == 5 * 2**4
    assert (trials[0].key, trials[-1].key) == ("const-adam-seed0", "lstm-sgd-alpha1.5-n64-seed1")
    assert len({trial.source for trial in trials}) == 2**3
