"""Array aliases shared by every layer."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.intp]
Booleans: TypeAlias = NDArray[np.bool_]
Draws: TypeAlias = dict[str, NDArray[Any]]
"""Arrays shaped (walker, draw, ...), by name."""
