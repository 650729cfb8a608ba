"""Shorten the steps along the directions in which the rows vary most.

Adam moves all weights by about its rate. Where many columns go together, as in clustered rows,
those moves add up, and one step changes the clusters' masses by several nats. The chains cannot
follow, and the swings drown all finer gradients. So each step is whitened along the rows' first
principal axes, which does for their covariance what centring does for their mean.
"""

from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

from skdbn._machines.samples import Arrays

_MOST_AXES = 24
_PLAIN_VARIANCE = 0.5  # up to which steps stay whole: that of two copies of a fair bit


class Damping(NamedTuple):
    axes: np.ndarray  # (visible, axes), orthonormal
    cuts: np.ndarray  # (axes, visible): each axis, times the share of a step that it loses
    shrinkage: float  # of the root mean square change of a hidden field, under random steps

    def shorten(self, parameters: Arrays, steps: Arrays) -> None:
        """Take back part of the `steps` that the `parameters` have just taken, in both."""
        for name in "weights", "visible_bias":
            excess = steps[name].dot(self.axes).dot(self.cuts)  # `@` takes longer to call
            parameters[name] -= excess
            steps[name] -= excess


def damping_for(states: np.ndarray) -> Damping | None:
    """Return the damping for visible states of shape (rows, units), if they need any."""
    centred = states - states.mean(axis=0)
    _, lengths, axes = randomized_svd(centred, min(_MOST_AXES, *states.shape), random_state=0)
    variances = lengths**2 / len(states)
    plain = max(_PLAIN_VARIANCE, variances[-1])
    is_wide = variances > plain
    if not is_wide.any():
        return None
    cuts = (1 - np.sqrt(plain / variances[is_wide]))[:, None] * axes[is_wide]
    lost = np.sum(variances[is_wide] - plain) / centred.var(axis=0, dtype=float).sum()
    wide = axes[is_wide].T.astype(np.float32, order="C")
    return Damping(wide, cuts.astype(np.float32), float(np.sqrt(1 - lost)))
