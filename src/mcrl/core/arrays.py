"""Names for the kinds of array that pass between folders."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
# Unsigned, which spares every look-up in a kernel the test for a negative index.
Ids = NDArray[np.uint32]
Array = NDArray[Any]
