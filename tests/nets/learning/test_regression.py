import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from learnwindow.nets.learning.regression import fit_residual


@pytest.mark.parametrize("reach", [1, 3, 5])
def test_the_residual_is_that_of_least_squares_on_later_steps(reach):
    x = np.random.default_rng(0).normal(size=(60, 14, 3)).cumsum(1)
    x[..., 2] = x[..., 0] - x[..., 1]
    x -= x.mean(0)
    windows = sliding_window_view(x, reach + 1, axis=1).reshape(-1, 3, reach + 1)
    own, later = windows[:, 0, 0], np.insert(windows[..., 1:].reshape(len(windows), -1), 0, 1, axis=1)
    residual = own - later @ np.linalg.lstsq(later, own, rcond=1e-10)[0]
    found = fit_residual(x, reach)(x)[:, :-reach].ravel()
    assert np.allclose(found - found.mean(), residual / residual.std(), atol=1e-5)
