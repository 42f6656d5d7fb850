"""Array aliases shared by every layer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Singles = NDArray[np.float32]
type Integers = NDArray[np.intp]
type Booleans = NDArray[np.bool_]
type Draws = dict[str, NDArray[Any]]
"""Arrays shaped (walker, draw, ...), by name."""
