"""Importance weights p*(x, y) / q(y | x) of a deep belief net: Theis et al., section 3.3.

Written with the conditionals rather than the marginals of their equation 10, the weights stay
right when q is a separate recognition network. States have shape (rows, samples, units), so each
row gets its own matrix products, and rounding cannot depend on the rows beside it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from skdbn._kernels.logistic import draw_binary, softplus_sums
from skdbn._kernels.products import row_dots
from skdbn._kernels.random import branch, draw_bits
from skdbn._machines.stack import Stack
from skdbn.likelihood.annealing import step_seconds

_LARGEST_SLOPE = 1e4


@dataclass(frozen=True)
class Rows:
    """What the first layer contributes for each row, worked out in float64."""

    visible: np.ndarray
    drive: np.ndarray  # Wx: the slope of log p(x | y) in y, before its normaliser
    proposal: np.ndarray  # logits of q(y | x)
    constant: np.ndarray

    @classmethod
    def of(cls, stack: Stack, visible: np.ndarray) -> "Rows":
        first, each = stack.directed[0], visible[:, None]
        constant = first.self_term(visible) + row_dots(visible, first.visible_bias)
        proposal = stack.recognition[0].hidden_field(each)[:, 0]
        return cls(visible, (each @ first.upward)[:, 0], proposal, constant + first.log_jacobian)

    def __getitem__(self, rows: np.ndarray) -> "Rows":
        return Rows(self.visible[rows], self.drive[rows], self.proposal[rows], self.constant[rows])

    def linear_terms(self, hidden: np.ndarray, slope: np.ndarray) -> np.ndarray:
        """Return `constant + slope . hidden`, keeping an outlier's huge slopes out of float32."""
        modest = np.clip(slope, -_LARGEST_SLOPE, _LARGEST_SLOPE)
        offset = self.constant + row_dots(slope - modest, self.proposal > 0)
        return offset[:, None] + row_dots(hidden, modest.astype(np.float32))


def sample_seconds(stack: Stack) -> float:
    """Return the nominal time of one importance sample."""
    inner = sum(step_seconds(machine) for machine in stack.directed if not machine.factorial)
    return 0.5 * sum(step_seconds(machine) for machine in stack.layers) + 4 * inner


def importance_weights(
    stack: Stack, rows: Rows, streams: np.ndarray, n_samples: int, inner_steps: int = 0
) -> np.ndarray:
    """Return log-weights of shape (rows, samples). `stack` is frozen.

    `inner_steps` is passed to `log_conditional_sum`, and does not change the states drawn.
    """
    first, shape = stack.directed[0], (len(streams), n_samples)
    streams, inner = branch(streams, n_samples), branch(streams, n_samples)
    hidden = np.empty((*shape, first.n_hidden), np.float32)
    draw_bits(expit(rows.proposal).astype(np.float32), streams, _flat(hidden))
    log_weights = rows.linear_terms(hidden, rows.drive - rows.proposal)
    log_weights += softplus_sums(rows.proposal, np.zeros(1))[:, None]
    log_weights -= first.log_conditional_sum(first.visible_field(hidden), inner, inner_steps)
    for machine, recognition in zip(stack.directed[1:], stack.recognition[1:], strict=True):
        visible, logits = hidden, recognition.hidden_field(hidden)
        hidden, no_bias = np.empty_like(logits), np.zeros((1, machine.n_hidden), np.float32)
        draw_binary(_flat(logits), 1.0, no_bias, streams, _flat(hidden))
        field = machine.visible_field(hidden)
        log_weights += row_dots(visible, field) + machine.self_term(visible)
        log_weights -= machine.log_conditional_sum(field, inner, inner_steps)
        log_weights -= row_dots(hidden, logits) - softplus_sums(logits, no_bias)
    return log_weights + stack.top.log_visible_marginal(hidden)


def inflation_ratios(
    stack: Stack, rows: Rows, streams: np.ndarray, n_samples: int, inner_steps: int
) -> np.ndarray:
    """Return logs of ratios whose mean is the factor by which the weights are too large.

    A weight divides by an estimated normaliser, and the reciprocal of an unbiased estimate is
    too large on average. An independent, annealed estimate over the quick one measures that.
    """
    annealed = importance_weights(stack, rows, streams.copy(), n_samples, inner_steps)
    return importance_weights(stack, rows, streams, n_samples) - annealed


def _flat(states: np.ndarray) -> np.ndarray:
    return states.reshape(states.shape[0] * states.shape[1], states.shape[2])
