"""The importance weights of a two-layer net, in one kernel.

If the first layer's hidden marginal has the form of a binary layer, as the top has, then a
log-weight is the difference of two such forms plus a linear term.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from skdbn._kernels.flips import Units, draw_and_weigh
from skdbn._kernels.logistic import softplus_sums
from skdbn._kernels.random import branch
from skdbn._machines.stack import Stack
from skdbn.likelihood.dbn_importance import Rows

_BINARY_FORM = {"weights", "visible_bias", "hidden_bias", "lateral"}


@dataclass(frozen=True)
class FusedWeights:
    """Gives the same weights as `importance_weights`, several times faster."""

    constant: float
    slope: np.ndarray
    pairs: np.ndarray
    summed: tuple[Units, ...]

    @classmethod
    def of(cls, stack: Stack) -> "FusedWeights | None":
        """Return None if the net does not have that form."""
        first, top = stack.directed[0], stack.top.parameters()
        fits = len(stack.directed) == 1 and top.keys() <= _BINARY_FORM
        if not fits or (prior := first.hidden_prior()) is None:
            return None
        at_zero = first.independent_log_sum(first.visible_bias[None])[0]
        constant = np.logaddexp(0, prior["hidden_bias"]).sum() - at_zero
        slope = top["visible_bias"] - prior["visible_bias"] + first.hidden_bias
        pairs = np.subtract(top.get("lateral", 0.0), prior.get("lateral", 0.0), order="C")
        summed = tuple(
            (_single(form["weights"].T), _single(form["hidden_bias"][None]), sign)
            for form, sign in ((top, 1.0), (prior, -1.0))
        )
        return cls(constant, slope, pairs if pairs.ndim else np.empty((0, 0)), summed)

    def __call__(
        self, stack: Stack, rows: Rows, streams: np.ndarray, n_samples: int
    ) -> tuple[np.ndarray, float]:
        seeds = branch(streams, n_samples).reshape(-1, n_samples)
        slope, out = rows.drive - rows.proposal + self.slope, np.empty(seeds.shape)
        draw_and_weigh(_single(expit(rows.proposal)), slope, self.pairs, self.summed, seeds, out)
        offset = self.constant + rows.constant + softplus_sums(rows.proposal, np.zeros(1))
        return out + offset[:, None], 0.0


def _single(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float32, order="C")
