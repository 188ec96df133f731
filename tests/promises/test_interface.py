import runpy
import sys
from pathlib import Path

interface = runpy.run_path(str(Path(__file__).with_name("interface.py")))


def test_the_interface_has_only_grown(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    promised, current = interface["promised"](), interface["current"](tmp_path)
    assert not interface["broken"](promised, current), "these promises are broken"
    assert not sorted(current - promised), "if these are to be kept for good, run tests/promises/interface.py"


def test_an_argument_may_become_optional_but_not_required():
    before, after = {"f requires (a, b)", "f takes b"}, {"f requires (a)", "f takes b=None"}
    assert interface["broken"](before, after) == []
    assert interface["broken"](after, before) == sorted(after)
