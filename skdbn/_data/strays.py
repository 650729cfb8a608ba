"""Find the numbers that are so far from all others that they are likely slips of the pen."""

import numpy as np

_JUMP = 4  # times the distance from the median of the next nearer value
_MOST_STRAYS = 0.01  # as a share of the rows, and one more
_FEWEST_NEARER = 10  # rows off the median, to judge by


def stray_fences(numbers: np.ndarray) -> np.ndarray:
    """Return the limits of each column's other values, of shape (2, columns). Gaps are NaN."""
    fences = np.empty((2, numbers.shape[1]))
    for k, column in enumerate(numbers.T):
        values = column[~np.isnan(column)]
        centre = np.median(values)
        distances = np.abs(values - centre)
        distances = np.sort(distances[distances > 0])
        n_kept = max(len(distances) - 1 - int(_MOST_STRAYS * len(distances)), _FEWEST_NEARER)
        last = np.append(distances[n_kept - 1 :], np.inf)
        reach = _JUMP * last[np.argmax(last[1:] > _JUMP * last[:-1])] if len(last) > 1 else np.inf
        fences[:, k] = centre - reach, centre + reach
    return fences
