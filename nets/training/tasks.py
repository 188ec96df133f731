"""The multi-lag regression task, whose dependencies are known."""

import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np

from ...base import streams
from ...base.checks import check_count, check_finite


@dataclass(frozen=True)
class MultiLagTask:
    """y_t = Σ_k c_k·uᵀx_{t-ℓ_k} + noise, with x_t ~ N(0, I) and nothing before the first step.

    Parameters
    ----------
    lags, weights
        The ℓ_k and the c_k.
    input_size
        The number of channels of x.
    noise
        The standard deviation of Gaussian label noise. Stable noise has the same scale, σ = noise/√2.
    noise_alpha
        The index of the symmetric stable label noise, in (1, 2]. At 2 it is Gaussian.
    seed
        Chooses the unit vector u, which is `direction`.

    Examples
    --------
    >>> task = MultiLagTask((3,), (2.0,), input_size=4, noise=0)
    >>> x, y = task.sample(8, 20)
    >>> bool(np.allclose(y[:, 3:, 0], 2 * x[:, :-3] @ task.direction, atol=1e-5))
    True
    """

    lags: tuple[int, ...]
    weights: tuple[float, ...]
    _: KW_ONLY
    input_size: int = 4
    noise: float = 0.3
    noise_alpha: float = 2.0
    seed: int = 0

    def __post_init__(self) -> None:
        if len(self.lags) != len(self.weights):
            raise ValueError(
                f"there are {len(self.lags)} lags and {len(self.weights)} weights: give each lag one weight"
            )
        object.__setattr__(self, "lags", tuple(check_count("each lag", lag, least=0) for lag in self.lags))
        object.__setattr__(self, "weights", tuple(check_finite("each weight", c) for c in self.weights))
        check_count("input_size", self.input_size)
        check_count("seed", self.seed, least=0)
        if check_finite("noise", self.noise) < 0:
            raise ValueError(f"noise must be 0 or more, got {self.noise}")
        if not 1 < check_finite("noise_alpha", self.noise_alpha) <= 2:
            raise ValueError(
                f"noise_alpha must be in (1, 2], where the noise has a mean, got {self.noise_alpha}"
            )

    @cached_property
    def direction(self) -> np.ndarray:
        """The unit vector u."""
        vector = streams.TASK_DIRECTIONS.generator(self.seed).standard_normal(self.input_size)
        return (vector / np.linalg.norm(vector)).astype(np.float32)

    def check_length(self, length: int) -> None:
        if max(self.lags, default=0) >= check_count("length", length):
            raise ValueError(
                f"the task's lag {max(self.lags)} does not fit in a sequence of length {length}: "
                "lengthen the sequences, or drop the lag"
            )

    def sample(
        self, n: int, length: int, *, seed: int | np.random.Generator = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw `n` sequences: float32 inputs (n, length, input_size) and targets (n, length, 1).

        The same `seed` gives the same inputs whatever the noise.
        """
        self.check_length(length)
        generator = np.random.default_rng(seed)
        inputs = generator.standard_normal((check_count("n", n), length, self.input_size), dtype=np.float32)
        signal = np.einsum("ntd,d->nt", inputs, self.direction)
        targets = self._noise(generator, n, length)
        for lag, weight in zip(self.lags, self.weights, strict=True):
            targets[:, lag:] += weight * signal[:, : length - lag]
        return inputs, targets[..., None]

    def _noise(self, generator: np.random.Generator, n: int, length: int) -> np.ndarray:
        if self.noise_alpha == 2 or self.noise == 0:
            return generator.standard_normal((n, length), dtype=np.float32) * np.float32(self.noise)
        from ...simulate import sample_stable

        seed = int(generator.integers(2**53))
        draws = sample_stable(self.noise_alpha, n * length, scale=self.noise / math.sqrt(2), seed=seed)
        return np.asarray(draws, dtype=np.float32).reshape(n, length)
