"""What a fitted layer remembers of its data, to find its way among the machine's modes."""

from typing import NamedTuple

import numpy as np

from skdbn._mixtures.of_units import Clusters


class Landmarks(NamedTuple):
    """Both are visible states. Either may be unknown."""

    typical: np.ndarray | None  # like the data
    clusters: Clusters | None  # of more rows than those
