import json

import pytest

FAILED = {"cell": "gru", "optimizer": "sgd", "seed": 0, "noise_alpha": 2.0, "train_size": None}
FAILED |= {"status": "failed", "reason": "Out of memory.", "training": None}
RUN = {"format": 1, "kind": "run", "notes": [], "data": None, "runs": [FAILED]}


def test_a_report_is_drawn_from_the_summary_alone(cli, tmp_path):
    (tmp_path / "summary.json").write_text(json.dumps(RUN))
    outcome = cli("report", tmp_path, "--json")
    assert (outcome.status, json.loads(outcome.out)) == (0, {"report": str(tmp_path / "report.html")})
    assert "Out of memory." in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "has no summary.json"),
        (json.dumps(RUN)[:40], "is damaged (it is not JSON"),
        (json.dumps(RUN | {"format": 2}), "upgrade learnwindow"),
        (json.dumps(RUN | {"kind": "audit_panels"}), "its kind is 'audit_panels'"),
        (json.dumps({"format": 1, "kind": "run"}), "it lacks 'runs'"),
        (json.dumps(RUN | {"runs": [FAILED | {"status": "ok"}]}), "lags: Field required"),
        (json.dumps(RUN | {"runs": 3}), "is damaged"),
    ],
)
def test_a_bad_folder_gets_one_message_and_keeps_its_report(cli, tmp_path, content, message):
    (tmp_path / "report.html").write_text("earlier")
    if content is not None:
        (tmp_path / "summary.json").write_text(content)
    outcome = cli("report", tmp_path)
    assert outcome.status == 2
    assert message in outcome.err and outcome.err.count("\n") == 1
    assert (tmp_path / "report.html").read_text() == "earlier"


@pytest.mark.parametrize("error", [KeyError("a new detector"), ValueError("no such colour")])
def test_a_bug_in_drawing_is_not_called_damage(cli, tmp_path, monkeypatch, error):
    def broken(*arguments):
        raise error

    monkeypatch.setattr("learnwindow.studies.sweep.report._unfinished", broken)
    (tmp_path / "summary.json").write_text(json.dumps(RUN))
    outcome = cli("report", tmp_path)
    assert outcome.status == 2 and "damaged" not in outcome.err
    assert f"failed to draw the report ({type(error).__name__}: {error})" in outcome.err
