"""How the sum over binary hidden units changes when two moves of their fields are made together."""

import numpy as np

from skdbn._kernels.compile import kernel

LARGEST_MOVE = 150  # beyond it a product of two factors may leave float64
_LOG_RANGE = 600


def _write_pair_sums(field: np.ndarray, moves: np.ndarray, out: np.ndarray) -> None:
    before = np.logaddexp(0, field)[:, None]
    for s in range(len(out)):
        both = (field + moves[:, s])[:, None] + moves[:, :s]
        out[s, :s] = (np.logaddexp(0, both) - before).sum(axis=0)


@kernel(_write_pair_sums)
def write_pair_sums(field: np.ndarray, moves: np.ndarray, out: np.ndarray) -> None:
    """Below the diagonal, write the rise of sum_j softplus(field[j]) under moves s and t together.

    `moves` is units x moves, in float64. Each rise is the log of 1 - p + p exp(move) exp(move), so
    many units share one logarithm.
    """
    factors = np.exp(moves)
    off = 1 / (1 + np.exp(field))
    on = 1 / (1 + np.exp(-field))
    n_shared = int(_LOG_RANGE / (1 + 2 * np.abs(moves).max()))
    products = np.empty(len(out))
    for s in range(len(out)):
        out[s, :s] = 0
        for first in range(0, len(field), n_shared):
            products[:s] = 1
            for j in range(first, min(first + n_shared, len(field))):
                rest = off[j]
                scale = on[j] * factors[j, s]
                for t in range(s):
                    products[t] *= rest + scale * factors[j, t]
            for t in range(s):
                out[s, t] += np.log(products[t])
