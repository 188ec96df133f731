"""`learnwindow tail`: the folder that shows the evidence for a verdict."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...base.types import Array
from ...records.storage.folder import check_folder, open_folder
from ...records.tail_curves import TailCurves
from ...simulate.sampling.sampler import LOWEST_ALPHA
from ...simulate.tails.estimate import TailEstimate, estimate_tail
from ...simulate.tails.estimators import hill_curve
from ...simulate.tails.samples import usable_values
from ...theory.stable.law import SymmetricStable
from ..engine.publishing import publish

_POINTS = 120


def estimate_with_report(
    values: Array, folder: Path, source: Mapping[str, Any], **options: Any
) -> tuple[TailEstimate, Path]:
    """Call `estimate_tail` with these `options`, and write its report. `source` names the file and column."""
    # Files of one name, such as each layer's gradients.npy, must not overwrite one another's reports.
    config = {**source, **options, "contents": hashlib.sha256(values.tobytes()).hexdigest()[:16]}
    check_folder(folder, "tail", config)
    estimate = estimate_tail(values, **options)
    content = {"tail": estimate, "curves": _curves(values, estimate)}
    with open_folder(folder, "tail", config):
        return estimate, publish(folder, "tail", config, content).report


def _curves(values: Array, estimate: TailEstimate) -> TailCurves:
    fitted = usable_values(values)[0]
    sizes = np.sort(np.abs(fitted - np.median(fitted)))[::-1] / estimate.scale
    hill = hill_curve(sizes)
    k = np.unique(np.geomspace(1, min(hill.size, 0.8 * sizes.size), _POINTS).astype(int))
    law = SymmetricStable(estimate.alpha) if estimate.alpha >= LOWEST_ALPHA else None
    return TailCurves(
        k=k.tolist(),
        size=sizes[k - 1].tolist(),
        share=(k / sizes.size).tolist(),
        fitted_share=None if law is None else (2 * law.sf(sizes[k - 1])).tolist(),
        hill=hill[k - 1].tolist(),
    )
