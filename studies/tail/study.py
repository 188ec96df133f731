"""`learnwindow tail`: the folder that shows the evidence for a verdict."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...base.types import Array
from ...records.storage.folder import check_folder, open_folder
from ...simulate.tails.estimate import TailEstimate, estimate_tail
from ..engine.publishing import publish
from .curves import tail_curves


def estimate_with_report(
    values: Array, folder: Path, source: Mapping[str, Any], **options: Any
) -> tuple[TailEstimate, Path]:
    """Call `estimate_tail` with these `options`, and write its report. `source` names the file and column."""
    # Files of one name, such as each layer's gradients.npy, must not overwrite one another's reports.
    config = {**source, **options, "contents": hashlib.sha256(values.tobytes()).hexdigest()[:16]}
    check_folder(folder, "tail", config)
    estimate = estimate_tail(values, **options)
    content = {"tail": estimate, "curves": tail_curves(values, estimate)}
    with open_folder(folder, "tail", config):
        return estimate, publish(folder, "tail", config, content).report
