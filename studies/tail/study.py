"""`learnwindow tail`: the folder that shows the evidence for a verdict."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...base.types import Array, PathLike
from ...records.storage.folder import check_folder, open_folder
from ...records.storage.summary import versions, write_summary
from ...records.tail_curves import TailCurves
from ...simulate.sampling.sampler import LOWEST_ALPHA
from ...simulate.tails.estimate import TailEstimate
from ...simulate.tails.estimators import hill_curve
from ...simulate.tails.samples import usable_values
from ...theory.stable.law import SymmetricStable

_POINTS = 120


def check_tail_folder(folder: PathLike, values: Array, config: Mapping[str, Any]) -> None:
    """Refuse now, before the estimate is made, a folder that `write_tail_report` would."""
    check_folder(folder, "tail", _identity(values, config))


def write_tail_report(
    folder: PathLike, values: Array, estimate: TailEstimate, config: Mapping[str, Any]
) -> Path:
    from ...figures.report.redrawing import redraw

    config = _identity(values, config)
    content = {
        "config": config,
        "versions": versions(),
        "tail": estimate,
        "curves": _curves(values, estimate),
    }
    with open_folder(folder, "tail", config):
        write_summary(folder, "tail", content)
        return redraw(folder)


def _identity(values: Array, config: Mapping[str, Any]) -> dict[str, Any]:
    # Files of one name, such as each layer's gradients.npy, must not overwrite one another's reports.
    return {**config, "contents": hashlib.sha256(values.tobytes()).hexdigest()[:16]}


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
