"""Names for the types that cross module borders."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Answers = str | PathLike[str] | Mapping[int, object]  # a sheet, or the true label of each of some rows
Ids = NDArray[Any]  # the user's identifier, a str, for each stored row
