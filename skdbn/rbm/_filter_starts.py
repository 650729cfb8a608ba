"""The parameters from which the layers that learn filters start."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from skdbn._estimator.whitening import nearest_rotation
from skdbn._kernels.gated import split
from skdbn._machines.layer import Layer
from skdbn._machines.student import Student
from skdbn._runtime.rows import Rows
from skdbn._training.start import Start
from skdbn._units.binary_form import BinaryForm
from skdbn.rbm._gate_steps import expert_roots

_ICA_ROWS = 5000
_ICA_STEPS = 30
# What hidden units add to a visible unit's variance: one that splits it, and all others together.
_SPLIT_VARIANCE = 1.0
_TAIL_VARIANCE = 0.3
_STRAY = 0.3  # of a unit's weights from its axis
# The pooled variances above which the gates switch off, as shares of the data's: least and most.
_VARIANCES = 0.03, 4.0
_POOL_SPREAD = 2.0  # of the logs of a gate's weights, so that a few filters make most of its pool


@dataclass(frozen=True)
class AxisStart(Start):
    """For Gaussian units. White rows give hidden units that point anywhere next to no gradient.

    So each unit begins on one of the axes along which the rows are least Gaussian. If an axis
    is flatter than a Gaussian, its first unit splits it in half. The others give it tails.
    """

    def set_biases(
        self, blank: Layer, rows: Rows, prior: BinaryForm | None, rng: np.random.Generator
    ) -> None:
        white = _white_sample(rows, rng)
        axes = _independent_axes(white)
        squares = np.square(white @ axes.T)
        excess = np.square(squares).mean(axis=0) - 3 * np.square(squares.mean(axis=0))  # kurtosis
        blank.parameters()["filters"][:] = axes[np.argsort(excess)]
        blank.machine.hidden_bias[np.count_nonzero(excess < 0) :] = logit(self.activity)

    def with_symmetry_broken(self, layer: Layer, rng: np.random.Generator) -> Layer:
        if layer.machine.weights.any():
            return super().with_symmetry_broken(layer, rng)
        layer = layer.astype(np.float64)
        machine = layer.machine
        n_hidden, n_visible = machine.weights.shape
        rounds, axes = np.divmod(np.arange(n_hidden), n_visible)
        activity = np.clip(expit(machine.hidden_bias), self.activity, 1 / 2)
        shares = np.where(activity == 1 / 2, _SPLIT_VARIANCE, _TAIL_VARIANCE / (rounds[-1] + 1))
        variances = activity * (1 - activity)
        weights = machine.weights
        later = weights[n_visible:]
        later[:] = _STRAY / np.sqrt(n_visible) * rng.standard_normal(later.shape)
        weights[np.arange(n_hidden), axes] += (-1) ** rounds
        weights *= np.sqrt(shares / variances)[:, None]
        # These biases keep the mean at zero, and each unit at its activity.
        machine.visible_bias[:] = -activity @ weights
        own_fields = np.square(weights).sum(axis=1)
        machine.hidden_bias[:] = logit(activity) - (1 / 2 - activity) * own_fields
        spreads = np.sqrt(1 + variances @ np.square(weights))
        layer.parameters()["filters"][:] *= spreads[:, None]
        return layer


@dataclass(frozen=True)
class GateStart(Start):
    """`spread` is the length of an expert's mean, and `activity` is for units that gate nothing."""

    def set_biases(
        self, blank: Layer, rows: Rows, prior: BinaryForm | None, rng: np.random.Generator
    ) -> None:
        """Make a blank layer the white rows' Gaussian, seen through sparse filters."""
        filters = blank.scales.parameters()["filters"]
        n_filters, n_features = filters.shape
        square = n_features, n_features
        sparse = _independent_axes(_white_sample(rows, rng))
        others = [
            nearest_rotation(rng.standard_normal(square)) for _ in range(n_filters // n_features)
        ]
        frame = nearest_rotation(np.vstack([sparse, *others])[:n_filters])
        filters[:] = frame * np.sqrt(n_filters / n_features)
        split(blank.machine.visible_bias)[1][:] = n_features / n_filters
        blank.retie()

    def with_symmetry_broken(self, layer: Layer, rng: np.random.Generator) -> Layer:
        """Turn a Gaussian into a mixture of scales, with gates spread evenly over their logs."""
        machine = layer.machine
        if any(values.any() for values in machine.parameters().values() if values.ndim > 1):
            return layer
        layer = layer.astype(np.float64)
        machine = layer.machine
        n_features = layer.scales.parameters()["filters"].shape[1]
        weights, precisions = split(machine.weights)
        base_precision = split(machine.visible_bias)[1]
        pooling = machine.pooling if isinstance(machine, Student) else precisions
        n_gates, n_filters = pooling.shape

        pools = rng.lognormal(0, _POOL_SPREAD, pooling.shape)
        pools *= base_precision * n_filters / n_features / pools.sum(axis=1, keepdims=True)
        variances = np.geomspace(*_VARIANCES, 2 * n_gates + 1)[1::2]
        pooling[:] = 2 * pools / variances[:, None]
        base_precision /= _VARIANCES[1]
        # For all scales to have equal mass, log p must fall by n_features / 2 for each nat of
        # variance. The gates share that fall.
        if isinstance(machine, Student):
            machine.shapes[:] = n_features / 2 / n_gates
            machine.hidden_bias[:] = logit(self.activity)
        else:
            fall = n_features / 2 * np.ptp(np.log(_VARIANCES)) / n_gates
            pooling *= 1 + fall
            machine.hidden_bias[:] = fall + np.log(-np.expm1(-fall))  # whose softplus is `fall`
        means = self.spread / np.sqrt(n_filters) * rng.standard_normal(weights.shape)
        weights[:] = expert_roots(precisions) * means
        return layer


def _white_sample(rows: Rows, rng: np.random.Generator) -> np.ndarray:
    return rows.as_copies().sample(_ICA_ROWS, rng).astype(float)


def _independent_axes(white: np.ndarray) -> np.ndarray:
    """Return a rotation from a few steps of FastICA (Hyvarinen, 1999), which need not converge."""
    axes = np.eye(white.shape[1])
    for _ in range(_ICA_STEPS):
        slopes = np.tanh(white @ axes.T)
        curvatures = (1 - slopes**2).mean(axis=0)
        axes = nearest_rotation(slopes.T @ white / len(white) - curvatures[:, None] * axes)
    return axes
