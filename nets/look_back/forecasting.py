"""A user's model as a function from numpy windows to the forecasts made at their end."""

import numpy as np
import torch

from ...base.types import Array
from ..adapter.model import ModelAdapter
from ..kernels.stock import compiled_layers
from .statistics.windows import Predict

_STEPS_AT_ONCE = 16_384


def forecaster(adapter: ModelAdapter) -> Predict:
    """Call it while the model is `preserved`."""

    def predict(windows: np.ndarray, numbers: np.ndarray) -> Array:
        size, parts = max(_STEPS_AT_ONCE // windows.shape[1], 16), []
        with torch.no_grad(), compiled_layers(adapter.model):
            for start in range(0, len(windows), size):
                inputs = torch.from_numpy(np.ascontiguousarray(windows[start : start + size]))
                parts.append(adapter.outputs(inputs)[:, -1].clone())
        forecasts = torch.cat(parts).cpu().double().numpy()
        if not np.isfinite(forecasts).all():
            raise ValueError(
                "the model's forecasts are not finite on some windows. Their older steps are replaced by linear "
                "guesses, which may leave the usual range: clamp whatever the model takes a root or a logarithm of"
            )
        return forecasts

    return predict
