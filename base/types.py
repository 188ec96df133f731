"""Names for the types that every folder passes around."""

import os

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
PathLike = str | os.PathLike[str]
