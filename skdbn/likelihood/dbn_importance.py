"""Importance weights p*(x, y) / q(y | x) of a deep belief net: Theis et al., section 3.3.

Written with the conditionals rather than the marginals of their equation 10, the weights stay
right when q is a separate recognition network. States have shape (rows, samples, units), so each
row gets its own matrix products, and rounding cannot depend on the rows beside it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from skdbn._kernels.logistic import draw_binary, softplus_sums
from skdbn._kernels.products import row_dots
from skdbn._kernels.random import branch, draw_bits, uniforms
from skdbn._machines.stack import Stack
from skdbn.likelihood.annealing import step_seconds
from skdbn.likelihood.weights import log_mean

_MIN_AUDITED = 8
_SAMPLES_PER_AUDIT = 16
_AUDIT_STEPS = 40
_AUDIT_VARIANCE = 0.04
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

    def __getitem__(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(self.visible[rows], self.drive[rows], self.proposal[rows], self.constant[rows])

    def linear_terms(self, hidden: np.ndarray, slope: np.ndarray) -> np.ndarray:
        """Return `constant + slope . hidden`, keeping an outlier's huge slopes out of float32."""
        modest = np.clip(slope, -_LARGEST_SLOPE, _LARGEST_SLOPE)
        offset = self.constant + row_dots(slope - modest, self.proposal > 0)
        return offset[:, None] + row_dots(hidden, modest.astype(np.float32))


def sample_seconds(stack: Stack) -> float:
    """Return the nominal time of one importance sample."""
    inner = sum(step_seconds(machine) for machine in stack.directed if not machine.factorial)
    return 0.5 * sum(step_seconds(machine) for machine in stack.layers) + 12 * inner


def importance_weights(
    stack: Stack, rows: Rows, streams: np.ndarray, n_samples: int
) -> tuple[np.ndarray, np.ndarray | float]:
    """Return log-weights of shape (rows, samples), and each row's error from normalisers."""
    seeds = branch(streams, n_samples)
    if all(machine.factorial for machine in stack.directed):
        return _log_weights(stack, rows, seeds, seeds[:0], 0), 0.0
    log_weights = _log_weights(stack, rows, seeds.copy(), branch(streams, n_samples), 0)
    excess, doubt = _audit(stack, rows, seeds, log_weights, streams)
    return log_weights - excess[:, None], doubt


def _log_weights(
    stack: Stack, rows: Rows, streams: np.ndarray, inner: np.ndarray, inner_steps: int
) -> np.ndarray:
    """`streams` draw the hidden states; `inner` and `inner_steps` estimate the normalisers."""
    first, shape = stack.directed[0], (len(rows.visible), len(streams) // len(rows.visible))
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


def _audit(
    stack: Stack, rows: Rows, seeds: np.ndarray, log_weights: np.ndarray, streams: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log of the factor by which each row's weights are too large, and its error.

    A weight divides by an estimated normaliser, so the heavy ones tend to be those whose estimate
    fell short. Some samples, picked by weight, are drawn again from their `seeds` and weighed
    with normalisers from two annealing runs, which are lengthened if they disagree.
    """
    n_picks = max(_MIN_AUDITED, log_weights.shape[1] // _SAMPLES_PER_AUDIT)
    points = (np.arange(n_picks) + uniforms(streams, 1)) / n_picks
    edges = softmax(log_weights, axis=1).cumsum(axis=1)[:, None, :-1]
    picks = (points[..., None] > edges).sum(axis=2)
    picked = np.take_along_axis(seeds.reshape(log_weights.shape), picks, axis=1)
    runs, pending = np.empty((2, *picks.shape)), np.arange(len(picks))
    inner = branch(streams, 2 * n_picks).reshape(-1, 2, n_picks)
    first_steps = max(_AUDIT_STEPS, log_weights.shape[1] // 4)  # more samples ask for less bias
    for n_steps in (first_steps, 8 * _AUDIT_STEPS):
        for k in range(2 * bool(len(pending))):
            both = picked[pending].ravel(), inner[pending, k].ravel()
            runs[k, pending] = _log_weights(stack, rows[pending], *both, n_steps)
        variance = np.square(runs[0] - runs[1]).mean(axis=1) / 2
        pending = np.flatnonzero(variance > _AUDIT_VARIANCE)
    # Divide by the mean of the two estimates, less the inflation that their difference shows.
    careful = np.log(2) - np.logaddexp(*-runs) - np.log1p(np.tanh((runs[0] - runs[1]) / 2) ** 2)
    excess = -log_mean(careful - np.take_along_axis(log_weights, picks, axis=1))
    return excess, np.abs(excess) / 4 + variance / 2


def _flat(states: np.ndarray) -> np.ndarray:
    return states.reshape(states.shape[0] * states.shape[1], states.shape[2])
