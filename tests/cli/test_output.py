"""What reaches the terminal, or a file that the output is sent to."""

import io
import sys

import numpy as np
import pandas as pd

from learnwindow import simulate
from learnwindow.cli import output
from learnwindow.studies.engine.jobs import JobRunner

HOSTILE = "\x1b]0;title\x1b[31m\x9b2J\u202ey"
SHOWN = r"\x1b]0;title\x1b[31m\x9b2J\u202ey"


def test_an_encoding_without_greek_still_gets_the_result(cli, tmp_path, monkeypatch):
    pd.DataFrame({"é値": simulate.sample_stable(1.5, 300)}).to_csv(tmp_path / "g.csv", index=False)
    file = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", file)
        assert cli("tail", tmp_path / "g.csv").status == 0
    written = file.buffer.getvalue().decode("cp1252")
    assert r"é\u5024" in written and "Verdict" in written
    assert "alpha = " in written and "\\u03b1" not in written


def test_control_codes_in_a_columns_name_are_shown_as_text(cli, tmp_path, monkeypatch):
    def stop(*arguments, **options):
        raise ValueError(f"stopped at {HOSTILE}")

    monkeypatch.setattr(JobRunner, "run", stop)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["y", HOSTILE])
    table.to_csv(tmp_path / "s.csv", index=False)
    options = ["--cells", "const", "--target", "y", "--out", tmp_path / "out"]
    printed = cli("run", "smoke", "--data", tmp_path / "s.csv", *options).err
    assert f"from y, {SHOWN}." in printed and f"Error: stopped at {SHOWN}" in printed
    assert printed.replace("\n", "").isprintable()


def test_control_codes_in_a_table_are_shown_as_text(capsys):
    output.print_table([HOSTILE], [[HOSTILE]])
    assert capsys.readouterr().out.count(SHOWN) == 2


def test_running_out_of_memory_is_one_message(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("learnwindow.simulate.tails.estimate.estimate_tail", lambda *_, **__: np.empty(2**59))
    np.save(tmp_path / "x.npy", np.arange(100.0) ** 2)
    outcome = cli("tail", tmp_path / "x.npy")
    assert outcome.status == 2 and "the memory ran out" in outcome.err
