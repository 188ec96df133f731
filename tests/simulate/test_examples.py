import doctest
from importlib import import_module

import pytest

from learnwindow import simulate

MODULES = sorted({getattr(simulate, name).__module__ for name in simulate.__all__})


@pytest.mark.parametrize("name", MODULES)
def test_the_docstrings_examples_hold(name):
    result = doctest.testmod(import_module(name))
    assert result.attempted > 0
    assert result.failed == 0
