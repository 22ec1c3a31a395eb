"""Looking a column up for every step."""

from mcrl.core.arrays import Array, Ids
from mcrl.core.jit import kernel
from mcrl.core.scratch import scratch


def gather(name: str, column: Array, rows: Ids) -> Array:
    """column[rows], in the working memory of this name and without the GIL."""
    out = scratch(name, len(rows), column.dtype)
    _gather(column, rows, out)
    return out


@kernel
def _gather(column: Array, rows: Ids, out: Array) -> None:
    for t in range(len(rows)):
        out[t] = column[rows[t]]
