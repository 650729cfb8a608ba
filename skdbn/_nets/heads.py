"""How an autoregressive net reads each kind of unit, and what law its outputs give it.

A head serves all units of its kind at once. It takes `values` of shape (rows, all units): a code
for each discrete unit, and a number for each real one. `slopes` are gradients of `log_prob`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_expit, ndtri

from skdbn._data.coding import Coding
from skdbn._data.shapes import NO_CELL, smooth_basis
from skdbn._kernels.categorical import log_softmax_sums
from skdbn._runtime.records import Record
from skdbn._units.categorical import Categorical

_RANK = 16  # smooth functions of a column's cells
# Of the logistics. Each moves in its own units, or training's noise would blur a narrow one.
_FIRST_SCALES = np.array([0.025, 0.12, 0.3, 0.6], np.float32)[:, None, None]
_N_LOGISTICS = len(_FIRST_SCALES)
_LOG_SCALES = -12, 6
_EM_STEPS = 8
_LEAST_WEIGHT = 0.02
_LARGEST_RESIDUAL = 1e9  # which keeps float32 finite
_SMALL_RESIDUAL = 0.1


def real_units(coding: Coding) -> np.ndarray:
    """Return the units whose numbers matter beyond their cells. Tied ones go by cells alone."""
    is_real = coding.n_codes == 0
    for unit, cells in coding.ordered.items():
        is_real[unit] = not (cells.is_single.all() or unit in coding.tied)
    return np.flatnonzero(is_real)


def smooth_features(coding: Coding) -> np.ndarray:
    """Return functions of the ordered units' cells, padded to (units, cells, features)."""
    ordered = coding.ordered.values()
    features = np.zeros((len(ordered), max((own.n_cells for own in ordered), default=0), _RANK))
    for own, cells in zip(features, ordered, strict=True):
        own[: cells.n_cells, : cells.n_cells] = smooth_basis(cells)[:, :_RANK]
    return features.astype(np.float32)


@dataclass(frozen=True, eq=False)
class Features(Record):
    """How a net reads numbers. It models what a linear guess from the earlier real units leaves."""

    of_cells: np.ndarray  # as from `smooth_features`

    # For each real unit
    units: np.ndarray
    bounds: np.ndarray  # (2, units), within which values are read
    centres: np.ndarray
    slopes: np.ndarray  # (units, units)
    deviations: np.ndarray  # of the residuals

    def frame(self, values: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the guesses of these units, and their deviations."""
        own = np.searchsorted(self.units, units)
        known = np.nan_to_num(np.clip(values[:, self.units], *self.bounds) - self.centres)
        return self.centres[own] + known @ self.slopes[own].T, self.deviations[own]


def _exp(x: np.ndarray) -> np.ndarray:
    """Results that would be denormal in float32 are very slow, and count for nothing."""
    return np.exp(np.maximum(x, -40))


def _log_sigmoid(x: np.ndarray) -> np.ndarray:
    """It is several times as fast as SciPy's."""
    return np.minimum(x, 0) - np.log(1 + _exp(-np.abs(x)))


def _log_softmax(logits: np.ndarray, axis: int) -> np.ndarray:
    logits = logits - logits.max(axis, keepdims=True)
    return logits - np.log(_exp(logits).sum(axis, keepdims=True))


def pick(log_table: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Draw an index from each row of unnormalised log probabilities."""
    totals = np.cumsum(np.exp(log_table - log_table.max(axis=1, keepdims=True)), axis=1)
    return np.count_nonzero(totals < uniforms[:, None] * totals[:, -1:], axis=1)


class Bits:
    """Units of two states, each with one input and one logit."""

    def __init__(self, units: np.ndarray, coding: Coding, features: Features) -> None:
        self.units = self.input_units = self.output_units = units

    def encode(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the inputs, and the targets that `log_prob` takes."""
        bits = values[:, self.units]
        return bits, bits

    def first_biases(self, targets: np.ndarray) -> np.ndarray:
        return np.log((targets.sum(axis=0) + 0.5) / (len(targets) - targets.sum(axis=0) + 0.5))

    def log_prob(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return _log_sigmoid(outputs * (2 * targets - 1)).sum(axis=1, dtype=np.float64)

    def slopes(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return targets - (1 + np.tanh(outputs / 2)) / 2

    def log_table(self, outputs: np.ndarray) -> np.ndarray:
        """Return a lone unit's log probabilities, of shape (rows, states)."""
        return log_expit(np.hstack([-outputs, outputs]))


class Labels:
    """Units of unordered states, with an input and a logit for each."""

    def __init__(self, units: np.ndarray, coding: Coding, features: Features) -> None:
        sizes = coding.n_labels[units]
        self.units = units
        self.input_units = self.output_units = np.repeat(units, sizes)
        self._labels = Categorical(sizes)
        self.edges = self._labels.edges

    def encode(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        one_hot = np.zeros((len(values), self.edges[-1]), np.float32)
        np.put_along_axis(one_hot, values[:, self.units].astype(np.intp) + self.edges[:-1], 1, 1)
        return one_hot, one_hot

    def first_biases(self, targets: np.ndarray) -> np.ndarray:
        return np.log((targets.sum(axis=0) + 0.5) / len(targets))

    def log_prob(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        log_sums = log_softmax_sums(outputs, self.edges).sum(axis=1, dtype=np.float64)
        return np.sum(outputs * targets, axis=1, dtype=np.float64) - log_sums

    def slopes(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return targets - self._labels.mean(outputs)

    def log_table(self, outputs: np.ndarray) -> np.ndarray:
        return _log_softmax(outputs, 1)


class Ordered:
    """Units of ordered cells. Inputs and logits are a few smooth functions of the cell."""

    def __init__(self, units: np.ndarray, coding: Coding, features: Features) -> None:
        self.units = units
        self.input_units = self.output_units = np.repeat(units, _RANK)
        self.cells = [coding.ordered[unit] for unit in units.tolist()]
        self.basis = features.of_cells[np.searchsorted(list(coding.ordered), units)]
        self.log_shares = np.full(self.basis.shape[:2], NO_CELL, np.float32)
        for k, cells in enumerate(self.cells):
            self.log_shares[k, : cells.n_cells] = np.log(cells.shares)

    def _of_codes(self, codes: np.ndarray) -> np.ndarray:
        return self.basis[np.arange(len(self.units)), codes.astype(np.intp)]

    def _log_tables(self, outputs: np.ndarray) -> np.ndarray:
        """Return an array of shape (units, cells, rows)."""
        logits = self.basis @ outputs.T.reshape(len(self.units), _RANK, -1)
        return _log_softmax(logits + self.log_shares[..., None], 1)

    def _at(self, log_tables: np.ndarray, codes: np.ndarray) -> np.ndarray:
        return np.take_along_axis(log_tables, codes.T.astype(np.intp)[:, None], 1)[:, 0].T

    def _errors(self, log_tables: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Return the features less their means, of shape (rows, units, features)."""
        return self._of_codes(codes) - (_exp(log_tables).swapaxes(1, 2) @ self.basis).swapaxes(0, 1)

    def encode(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        codes = values[:, self.units]
        return self._of_codes(codes).reshape(len(codes), -1), codes

    def first_biases(self, targets: np.ndarray) -> np.ndarray:
        return np.zeros(len(self.output_units))

    def log_prob(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self._at(self._log_tables(outputs), targets).sum(axis=1, dtype=np.float64)

    def slopes(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self._errors(self._log_tables(outputs), targets).reshape(outputs.shape)

    def log_table(self, outputs: np.ndarray) -> np.ndarray:
        return self._log_tables(outputs)[0].T


def _log_logistic_mass(low: Any, width: Any, location: Any, scale: Any) -> tuple[Any, Any, Any]:
    """Return the log mass from `low` on, and its slopes in the location and in the log scale."""
    a, w = (low - location) / scale, np.maximum(width / scale, 1e-30)
    b = a + w
    log_below, log_above = _log_sigmoid(b), _log_sigmoid(-a)
    beyond_b, before_a = 1 - _exp(log_below), 1 - _exp(log_above)
    inside = -np.expm1(-w)
    in_log_scale = a * before_a - b * beyond_b - w * (1 - inside) / inside
    return log_below + log_above + np.log(inside), (before_a - beyond_b) / scale, in_log_scale


class Reals(Ordered):
    """Numbers: a mixture of the law over their cells and a few logistics, as in RNADE.

    The cells hold heaps and tails. The logistics can be far narrower than a cell. They are cut off
    at the column's bounds, and summed over its steps. `log_prob` leaves out what the schema adds: a
    value's share of its cell.
    """

    def __init__(self, units: np.ndarray, coding: Coding, features: Features) -> None:
        super().__init__(units, coding, features)
        self.features = features
        self.n_smooth = len(units) * _RANK
        self.input_units = np.append(self.input_units, np.tile(units, 2))
        self.output_units = np.append(self.output_units, np.tile(units, 3 * _N_LOGISTICS))
        self.steps = np.array([cells.grid.step for cells in self.cells])
        self.low, self.high = np.array([cells.bounds for cells in self.cells]).T

    def encode(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = np.empty((3, len(self.units), len(values)))
        for k, (cells, x) in enumerate(zip(self.cells, values.T[self.units], strict=True)):
            parts[:, k] = (
                cells.codes(x),
                cells.log_shares(x),
                cells.grid.values(cells.grid.index(x)),
            )
        codes, log_shares, x = parts.swapaxes(1, 2)
        guesses, deviations = self.features.frame(values, self.units)
        is_inside = (x > self.low - self.steps / 2) & (x < self.high + self.steps / 2)
        residuals = (np.clip(x, self.low, self.high) - guesses) / deviations
        lowest = (self.low - self.steps / 2 - guesses) / deviations
        sizes = np.log1p(np.abs(residuals) / _SMALL_RESIDUAL) / 2
        inputs = [self._of_codes(codes).reshape(len(x), -1), np.arcsinh(residuals), sizes]
        targets = [codes, np.where(is_inside, -log_shares, NO_CELL), residuals, lowest]
        return np.hstack(inputs), np.hstack(targets)

    def first_biases(self, targets: np.ndarray) -> np.ndarray:
        """Weigh the parts by EM, and leave each enough to learn from."""
        outputs = np.zeros((len(targets), len(self.output_units)), np.float32)
        totals, parts, *_ = self._log_parts(outputs, targets.astype(np.float32))
        likelihoods = _exp(parts - totals)
        weights = np.ones((len(parts), 1, len(self.units)), np.float32)
        for _ in range(_EM_STEPS):
            shares = weights * likelihoods
            weights = np.mean(shares / shares.sum(axis=0), axis=1, keepdims=True)
        logits = np.log((weights[1:] + _LEAST_WEIGHT) / (weights[0] + _LEAST_WEIGHT)).ravel()
        return np.pad(logits, (self.n_smooth, 2 * len(logits)))

    def _logistics(self, outputs: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the parts' log weights, the cells first, and the locations and the scales."""
        shape = len(outputs), 3, _N_LOGISTICS, len(self.units)
        parts = outputs[:, self.n_smooth :].reshape(shape).transpose(1, 2, 0, 3).copy()
        logits, locations, log_scales = parts
        log_weights = _log_softmax(np.concatenate([0 * logits[:1], logits]), 0)
        return (
            log_weights,
            _FIRST_SCALES * locations,
            _FIRST_SCALES * np.exp(np.clip(log_scales, *_LOG_SCALES)),
        )

    def _widths(self) -> np.ndarray:
        """Return a step and the whole range, in deviations."""
        own = np.searchsorted(self.features.units, self.units)
        return (
            np.array([self.steps, self.high - self.low + self.steps])
            / self.features.deviations[own]
        )

    def _log_parts(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[Any, ...]:
        codes, log_factors, residuals, lowest = np.hsplit(targets, 4)
        log_weights, locations, scales = self._logistics(outputs)
        step, span = self._widths().astype(outputs.dtype)
        own = _log_logistic_mass(residuals - step / 2, step, locations, scales)
        whole = _log_logistic_mass(lowest, span, locations, scales)
        log_masses, *slopes = (a - b for a, b in zip(own, whole, strict=True))
        log_tables = self._log_tables(outputs[:, : self.n_smooth])
        parts = np.concatenate([self._at(log_tables, codes)[None], log_masses + log_factors])
        parts += log_weights
        peak = parts.max(axis=0)
        totals = peak + np.log(_exp(parts - peak).sum(axis=0))
        return totals, parts, log_weights, log_tables, slopes

    def log_prob(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self._log_parts(outputs, targets)[0].sum(axis=1, dtype=np.float64)

    def slopes(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        totals, parts, log_weights, log_tables, (in_location, in_scale) = self._log_parts(
            outputs, targets
        )
        shares = _exp(parts - totals) * (parts > totals - 20)
        smooth = self._errors(log_tables, targets[:, : len(self.units)]) * shares[0, :, :, None]
        rest = [
            (shares - np.exp(log_weights))[1:],
            shares[1:] * in_location * _FIRST_SCALES,
            shares[1:] * in_scale,
        ]
        return np.hstack([smooth.reshape(len(outputs), -1), *np.concatenate(rest)])

    def draw(self, outputs: np.ndarray, values: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """Draw a lone unit, from three uniforms for each row."""
        (cells,) = self.cells
        log_weights, locations, scales = (own[..., 0].T for own in self._logistics(outputs))
        part = pick(log_weights, uniforms[:, 0])
        codes = pick(self.log_table(outputs[:, :_RANK]), uniforms[:, 1])
        guesses, deviation = self.features.frame(values, self.units)
        chosen = np.arange(len(part)), part - 1
        location, scale = guesses[:, 0] + deviation * locations[chosen], deviation * scales[chosen]
        ends = (
            np.array([self.low - self.steps / 2, self.high + self.steps / 2]) - location
        ) / scale
        log_shares = np.log([1 - uniforms[:, 2], uniforms[:, 2]])
        below, above = (np.logaddexp(*log_shares + log_expit(sign * ends)) for sign in (1, -1))
        places = cells.grid.index(np.clip(location + scale * (below - above), self.low, self.high))
        return np.where(part > 0, cells.at(places), cells.draw(codes, uniforms[:, 2]))


class Gaussians:
    """Numbers with a mean and a deviation each, which stays above half their step."""

    def __init__(self, units: np.ndarray, coding: Coding, features: Features) -> None:
        self.units = self.input_units = units
        self.output_units = np.tile(units, 2)
        self.features = features
        self.deviations = features.deviations[np.searchsorted(features.units, units)]
        types: list[Any] = [coding.types[k] for k in coding.heads[units]]
        self.floors = np.square([own.step for own in types] / self.deviations / 2)

    def encode(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        guesses, deviations = self.features.frame(values, self.units)
        residuals = (values[:, self.units] - guesses) / deviations
        residuals = np.clip(residuals, -_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)
        return np.arcsinh(residuals), residuals

    def first_biases(self, targets: np.ndarray) -> np.ndarray:
        return np.zeros(len(self.output_units))

    def _moments(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means, log_scales = np.hsplit(outputs, 2)
        return means, self.floors + np.exp(2 * np.clip(log_scales, *_LOG_SCALES))

    def log_prob(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        means, variances = self._moments(outputs)
        terms = np.square(targets - means) / variances + np.log(2 * np.pi * variances)
        return -terms.sum(axis=1, dtype=np.float64) / 2 - np.log(self.deviations).sum()

    def slopes(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        means, variances = self._moments(outputs)
        in_mean = (targets - means) / variances
        return np.hstack(
            [in_mean, (in_mean * (targets - means) - 1) * (1 - self.floors / variances)]
        )

    def draw(self, outputs: np.ndarray, values: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        means, variances = self._moments(outputs)
        guesses, deviation = self.features.frame(values, self.units)
        return (guesses + deviation * (means + np.sqrt(variances) * ndtri(uniforms[:, :1])))[:, 0]


def heads_of(coding: Coding, features: Features, units: np.ndarray) -> list[Any]:
    """Return the heads that serve these units."""
    kinds = np.where(coding.n_labels == 2, 0, 1)
    kinds[list(coding.ordered)] = 2
    kinds[features.units] = 3
    kinds[coding.n_codes == 0] = 4
    classes = Bits, Labels, Ordered, Reals, Gaussians
    groups = (units[kinds[units] == k] for k in range(len(classes)))
    return [
        head(own, coding, features) for head, own in zip(classes, groups, strict=True) if len(own)
    ]
