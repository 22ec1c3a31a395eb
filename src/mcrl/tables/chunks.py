"""A Polars column as NumPy arrays, without the copy that joining its chunks would take."""

from typing import Any

import numpy as np
import polars as pl

from mcrl.core.arrays import Array

_WORTH_A_CALL = 20_000


def views(values: pl.Series) -> list[Array]:
    """The consecutive stretches of a column of numbers without nulls. None is empty."""
    apart = len(values) >= _WORTH_A_CALL * values.n_chunks()
    return [
        chunk.to_numpy() for chunk in (values.get_chunks() if apart else [values]) if len(chunk)
    ]


def extremes(arrays: list[Array]) -> tuple[Any, Any]:
    """The least and the greatest value. Both are NaN if any value is."""
    ends = np.array([(array.min(), array.max()) for array in arrays])
    return ends.min().item(), ends.max().item()
