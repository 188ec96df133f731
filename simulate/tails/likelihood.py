"""The maximum-likelihood tail index, with the interval that its profile likelihood gives.

The profile is computed at fixed values of α and interpolated, so that every fit shares the law's tables. The
nodes crowd towards 2, where a little α makes a large difference to the tail.
"""

import math

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize

from ...base.types import Array
from ...theory.stable.law import SymmetricStable
from ..intervals import normal_quantile
from .ecf import fit_line
from .estimators import TailFit

_NODES = np.clip(2 - 1.5 * np.linspace(1, 0, 51) ** 2, 0.5, 2.0)
_GAUSSIAN = len(_NODES) - 1


def mle(z: Array, confidence: float) -> TailFit:
    drop = normal_quantile(confidence) ** 2 / 2
    alphas, profile, log_scales = _interpolate(_walk(z, drop))
    best = int(np.argmax(profile))
    inside = alphas[profile >= profile[best] - drop]
    return TailFit(float(alphas[best]), math.exp(log_scales[best]), float(inside[0]), float(inside[-1]))


def _walk(z: Array, drop: float) -> dict[int, Array]:
    """From the ECF's estimate, go down and then up until two nodes lie `drop` below the best."""
    alpha, scale = (value.item() for value in fit_line(z[None]))
    first = min(int(np.argmin(np.abs(_NODES - alpha))), _GAUSSIAN - 1)
    found = {first: _maximise(z, _NODES[first], np.array([0.0, math.log(scale)]))}
    for step in (-1, 1):
        node, below = first, 0
        while below < 2 and 0 <= node + step <= _GAUSSIAN:
            found[node + step] = _maximise(z, _NODES[node + step], found[node][1:])
            node += step
            below = below + 1 if found[node][0] < max(row[0] for row in found.values()) - drop else 0
    return found


def _interpolate(found: dict[int, Array]) -> tuple[Array, Array, Array]:
    """The profile and the log scale on a fine grid. The last step, which can be a cliff, is straight."""
    nodes = sorted(set(found) - {_GAUSSIAN})
    alphas = np.linspace(_NODES[nodes[0]], _NODES[nodes[-1]], 20_001)
    rows = CubicSpline(_NODES[nodes], [found[node] for node in nodes])(alphas)
    if _GAUSSIAN in found:
        alphas = np.append(alphas, np.linspace(alphas[-1], 2.0, 50))
        rows = np.vstack([rows, np.linspace(rows[-1], found[_GAUSSIAN], 50)])
    return alphas, rows[:, 0], rows[:, 2]


def _maximise(z: Array, alpha: float, start: Array) -> Array:
    """The largest log-likelihood at this α, then the centre and log scale that reach it."""
    law = SymmetricStable(alpha)
    if alpha == 2:
        scale = float(z.std()) / math.sqrt(2)
        value = law.logpdf((z - z.mean()) / scale).sum() - z.size * math.log(scale)
        return np.array([value, z.mean(), math.log(scale)])
    units = np.array([math.exp(start[1]), 1.0]) / math.sqrt(z.size)  # Steps of about a standard error.

    def cost(steps: Array) -> tuple[float, Array]:
        loc, log_scale = start + units * steps
        u = (z - loc) * math.exp(-log_scale)
        score = law.score(u)
        gradient = np.array([score.sum() * math.exp(-log_scale), score @ u + z.size])
        return z.size * log_scale - law.logpdf(u).sum(), units * gradient

    reach = 10 * math.sqrt(z.size)  # With many ties the likelihood grows for ever as the scale shrinks.
    options = {"gtol": 1e-3, "ftol": 1e-14}
    best = minimize(
        cost, np.zeros(2), jac=True, method="L-BFGS-B", bounds=[(-reach, reach)] * 2, options=options
    )
    return np.array([-best.fun, *(start + units * best.x)])
