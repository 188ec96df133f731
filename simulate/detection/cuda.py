"""The sampler and the detectors' sums in torch, for GPUs. The draws are the CPU's, up to rounding."""

import math
import warnings
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray

from ...base.types import Array
from ..sampling.sampler import FIRST_MIXER, SECOND_MIXER, STRIDE
from .detectors import TABLE_KNEE, TABLE_STEPS, Influence


def unit_draws(alpha: float, key: int, start: int, count: int, *, device: str) -> torch.Tensor:
    """Draws `start` to `start + count` of a stream of the unit law, in float64."""
    require(device)
    steps = torch.arange(count, dtype=torch.int64, device=device)
    state = steps * _signed(2 * STRIDE) + _signed(key + (2 * start + 1) * STRIDE)
    bits = _mix(state)
    gap, wait = _uniform(bits), -_uniform(_mix(state + _signed(STRIDE))).log()
    tilt = abs(1 - alpha)
    ratio = _quarter_sine((1 - tilt) + tilt * gap) / wait
    sine = _quarter_sine(torch.minimum(alpha * (1 - gap), (2 - alpha) + alpha * gap))
    size = sine * torch.exp(((1 - alpha) * ratio.log() - _quarter_sine(gap).log()) / alpha)
    return torch.where(bits & 1 == 1, size, -size)


def add_sums(
    psi: Influence, noise: torch.Tensor, shifts: Array, edges: NDArray[np.int64], out: Array
) -> None:
    """As `detectors.add_sums`. Only the sums leave the device."""
    offsets = torch.as_tensor(shifts, device=noise.device)
    tables = None if psi.tables is None else torch.as_tensor(psi.tables, device=noise.device)
    sums = noise.new_empty(out.shape)
    for k in range(shifts.shape[1]):
        y = noise + offsets[:, k, None]
        terms = (psi.slope * y).clamp(-psi.limit, psi.limit) if tables is None else _look_up(tables[k], y)
        for j, part in enumerate(terms.split(np.diff(edges).tolist(), dim=1)):
            sums[:, j, k] = part.sum(dim=1)
    out += sums.cpu().numpy()


def require(device: str) -> None:
    asked, found = torch.device(device), torch.cuda.device_count()
    if asked.type == "cuda" and (asked.index or 0) >= found:
        raise ValueError(f"device {device} is not available, since torch finds {found} CUDA GPUs: use cpu")
    if asked.type == "cuda" and (cause := obstacle(asked.index or 0)):
        raise ValueError(f"device {device} is not available, since {cause}, or use cpu")


@cache
def obstacle(index: int) -> str | None:
    """Why this build of torch can't compute on a GPU that it lists, and the remedy. None if it can.

    Torch lists every GPU that the driver has, also those for which it was built without kernels.
    """
    try:
        # Torch's own warnings on such a GPU run to many lines, and are followed by no error.
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=torch.device("cuda", index)).add(1).item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        if "out of memory" not in cause:
            return (
                f"torch {torch.__version__} can't compute on cuda:{index} ({cause}): install a build of torch "
                "for this GPU and its driver, from https://pytorch.org/get-started/locally/"
            )
    return None


def _look_up(table: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    place = TABLE_STEPS * (y.abs() / (TABLE_KNEE + y.abs()))
    index = place.long()
    return torch.lerp(table[index], table[index + 1], place - index).copysign(y)


def _signed(value: int) -> int:
    """torch computes in signed integers, which wrap to the same bits."""
    return (value + 2**63) % 2**64 - 2**63


def _shifted(bits: torch.Tensor, by: int) -> torch.Tensor:
    return (bits >> by) & ((1 << (64 - by)) - 1)


def _mix(state: torch.Tensor) -> torch.Tensor:
    state = (state ^ _shifted(state, 30)) * _signed(FIRST_MIXER)
    state = (state ^ _shifted(state, 27)) * _signed(SECOND_MIXER)
    return state ^ _shifted(state, 31)


def _uniform(bits: torch.Tensor) -> torch.Tensor:
    return (_shifted(bits, 12).double() + 0.5) * 2.0**-52


def _quarter_sine(x: torch.Tensor) -> torch.Tensor:
    return torch.sin(math.pi / 2 * x)
