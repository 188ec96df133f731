"""What a job hands back, finished or half-way, and the files that hold it."""

from __future__ import annotations

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors
import safetensors.numpy

from ...base.documents import damaged
from ...base.types import PathLike
from ...base.writing import to_json, write_bytes

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class JobResult:
    """A finished job.

    `values` is anything that JSON holds: dataclasses come back as dictionaries, tuples and arrays as lists,
    and NaN and infinity as None. `arrays` is stored as netCDF, and `weights` as safetensors.
    """

    values: Any
    arrays: xr.Dataset | None = None
    weights: Mapping[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoint:
    """All that a half-finished job needs in order to go on: JSON-able `values`, and `tensors`."""

    values: Any
    tensors: Mapping[str, np.ndarray]


def write_arrays(path: PathLike, arrays: xr.Dataset) -> None:
    # HDF5 does not recover from a failed write, so the file is put together in memory.
    content = _KeptOpen()
    arrays.to_netcdf(content, engine="h5netcdf")
    write_bytes(path, content.getvalue())


class _KeptOpen(io.BytesIO):
    def close(self) -> None:
        """Stay readable after a writer that closes its file."""


def read_arrays(path: PathLike) -> xr.Dataset:
    import xarray as xr

    content = io.BytesIO(Path(path).read_bytes())
    try:
        return xr.load_dataset(content, engine="h5netcdf")
    except (OSError, ValueError, KeyError) as error:
        raise damaged(path, f"it is not netCDF: {error}") from None


def write_tensors(path: PathLike, tensors: Mapping[str, np.ndarray], values: Any = None) -> None:
    """Write safetensors, with `values` as JSON in the header."""
    contiguous = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    write_bytes(path, safetensors.numpy.save(contiguous, metadata={"values": to_json(values)}))


def read_tensors(path: PathLike) -> tuple[dict[str, np.ndarray], Any]:
    """Read what `write_tensors` wrote: the tensors, and the values."""
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            names = file.keys()
            values = json.loads((file.metadata() or {}).get("values", "null"))
            return {name: file.get_tensor(name) for name in names}, values
    except (safetensors.SafetensorError, ValueError) as error:
        raise damaged(path, f"it is not safetensors: {error}") from None
