"""Many textbook updates of a small RBM in one call: Gibbs steps, and then SGD with momentum.

The hidden units are binary, and the visible ones all binary or all Gaussian. Arrays are float32.
"""

from typing import Any, NamedTuple

import numpy as np

from skdbn._kernels.compile import helper, inlined, kernel
from skdbn._kernels.logistic import activate, draw_binary
from skdbn._kernels.random import draw_bits, draw_normal
from skdbn._kernels.scalar import f32
from skdbn._kernels.tiles import tiled_product
from skdbn._kernels.transpose import write_transposed
from skdbn._kernels.updates import momentum_step
from skdbn._kernels.vectors import new_strip, use_widest_vectors

_activate = inlined(activate)
_draw_binary = inlined(draw_binary)
_draw_bits = inlined(draw_bits)
_draw_normal = inlined(draw_normal)
_momentum_step = inlined(momentum_step)


class Parameters(NamedTuple):
    weights: np.ndarray
    upward: np.ndarray  # their transpose
    visible_bias: np.ndarray  # as one row
    hidden_bias: np.ndarray  # likewise


class States(NamedTuple):
    """The chains of the negative phase."""

    visible: np.ndarray
    hidden: np.ndarray
    streams: np.ndarray


class Rule(NamedTuple):
    is_gaussian: bool
    is_persistent: bool  # if not, the chains start at each batch
    n_gibbs_steps: int
    rate: float
    momentum: float
    decay: float
    factors: np.ndarray  # of the weights' gradient, in its shape


# The optimiser's averages for the weights, the visible biases and the hidden biases.
Moments = tuple[np.ndarray, np.ndarray, np.ndarray]


def _ascend(
    batches: np.ndarray, rule: Rule, model: Parameters, moments: Moments, chains: States
) -> None:
    weights, upward, visible_bias, hidden_bias = model
    visible, hidden, streams = chains
    draw_visible = (draw_normal if rule.is_gaussian else draw_binary).twin
    for batch in batches:
        if not rule.is_persistent:
            visible[:] = batch
        for k in range(rule.n_gibbs_steps):
            if k or not rule.is_persistent:
                draw_binary.twin(visible @ upward, 1.0, hidden_bias, streams, hidden)
            draw_visible(hidden @ weights, 1.0, visible_bias, streams, visible)
        positive, negative = batch @ upward, visible @ upward
        for field in positive, negative:
            activate.twin(field, hidden_bias, field)
        draw_bits.twin(negative, streams, hidden)
        gradients = (
            rule.factors * (positive.T @ batch / len(batch) - negative.T @ visible / len(visible)),
            batch.mean(axis=0) - visible.mean(axis=0),
            positive.mean(axis=0) - negative.mean(axis=0),
        )
        for values, gradient, own in zip((weights, *model[2:]), gradients, moments, strict=True):
            settings = rule.rate, rule.momentum, rule.decay * (values is weights)
            momentum_step.twin(values.ravel(), gradient.ravel(), own, *settings, 0, values.size)
        upward[:] = weights.T


@helper
def _multiply(left: Any, right: Any, out: Any) -> None:
    """Every copy of this kernel rounds alike, so it need not be compiled again."""
    tiled_product(left, right, out, np.intp(0), out.shape[1])


@helper
def _write_weighed(states: Any, share: Any, out: Any, first: Any, total: Any) -> None:
    """Write the states times `share` as the columns from `first` on, and add them to `total`."""
    for i in range(len(total)):
        weighed = f32(0)
        for row in range(len(states)):
            value = share * states[row, i]
            out[i, np.uint64(first + row)] = value
            weighed += value
        total[i] += weighed


@kernel(_ascend)
def ascend(
    batches: np.ndarray, rule: Rule, model: Parameters, moments: Moments, chains: States
) -> None:
    """Take an update for each matrix in the stack `batches`."""
    use_widest_vectors()
    weights, upward, visible_bias, hidden_bias = model
    visible, hidden, streams = chains
    n_hidden, n_visible = weights.shape
    n_rows, n_chains = batches.shape[1], len(visible)
    shares = f32(1 / n_rows), f32(-1 / n_chains)

    fields = new_strip(max(n_rows, n_chains), n_hidden, f32)
    data_up, up = fields[:n_rows], fields[:n_chains]  # shared, so that CD starts at the batch
    down = new_strip(n_chains, n_visible, f32)
    means = new_strip(n_rows + n_chains, n_hidden, f32)
    # A last visible unit that is always on gives the hidden biases' gradient in the same product.
    weighed = new_strip(n_visible + 1, n_rows + n_chains, f32)
    weighed[n_visible, :n_rows] = shares[0]
    weighed[n_visible, n_rows:] = shares[1]
    pairs = new_strip(n_visible + 1, n_hidden, f32)
    gradient = np.empty_like(weights)
    flat_gradient, factors = gradient.ravel(), rule.factors.ravel()
    visible_gradient = np.empty(n_visible, f32)
    values = weights.ravel(), visible_bias[0], hidden_bias[0]
    gradients = flat_gradient, visible_gradient, pairs[n_visible]

    for index in range(len(batches)):
        batch = batches[index]
        _multiply(batch, upward, data_up)
        _activate(data_up, hidden_bias, means[:n_rows])

        for k in range(rule.n_gibbs_steps):
            if k or not rule.is_persistent:
                _draw_binary(up, 1.0, hidden_bias, streams, hidden)
            _multiply(hidden, weights, down)
            if rule.is_gaussian:
                _draw_normal(down, 1.0, visible_bias, streams, visible)
            else:
                _draw_binary(down, 1.0, visible_bias, streams, visible)
            _multiply(visible, upward, up)
        _activate(up, hidden_bias, means[n_rows:])
        _draw_bits(means[n_rows:], streams, hidden)

        visible_gradient.fill(0)
        _write_weighed(batch, shares[0], weighed, np.intp(0), visible_gradient)
        _write_weighed(visible, shares[1], weighed, n_rows, visible_gradient)
        _multiply(weighed, means, pairs)
        write_transposed(pairs, gradient, 0, n_visible)
        for j in range(len(flat_gradient)):
            flat_gradient[j] *= factors[j]
        for k, decay in enumerate((rule.decay, 0.0, 0.0)):
            flat = values[k]
            _momentum_step(
                flat, gradients[k], moments[k], rule.rate, rule.momentum, decay, 0, len(flat)
            )
        write_transposed(weights, upward, 0, n_hidden)
