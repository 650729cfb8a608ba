"""Train one masked net: Adam under an L1 penalty, with the weights averaged over the last steps.

Gaps are summed out by stochastic EM. Each row's completion is a Markov chain under the net.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skdbn._data.coding import Coding
from skdbn._inference.particles import Gaps, filtered, particle_width
from skdbn._kernels.random import new_streams
from skdbn._kernels.updates import add_masked_lasso
from skdbn._nets.heads import Features, real_units, smooth_features
from skdbn._nets.made import Masked, Net, unit_values
from skdbn._runtime.blocks import dense, map_rows, row_slices
from skdbn._runtime.gaps import gap_counts, has_gaps
from skdbn._runtime.limits import check_fits_in_memory, check_job_fits
from skdbn._runtime.rows import Rows
from skdbn._training.loop import Tick, epoch, take_steps
from skdbn._training.optimiser import Optimiser

_AVERAGE_EVERY = 4  # updates
_WARM_UP = 30  # updates, since Adam's first steps are all of full size
_START_ROWS = 5000
_RIDGES = 1e-9, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 1, 1e3
_FIRST_LOOK = 32  # updates
_LOOK_GROWTH = 0.3
_PATIENCE = 2
_TRAINING_PARTICLES = 4
_JUDGING_PARTICLES = 16
_UPDATES_PER_FILL = 16
_BYTES_PER_WEIGHT = 45
_SMALLER = "Use fewer columns, fewer labels or smaller hidden layers."


class Settings(NamedTuple):
    hidden_sizes: tuple[int, ...]
    l1: float
    learning_rate: float
    batch_size: int
    momentum: float = 0.9


def fitted_features(coding: Coding, values: np.ndarray, ranks: np.ndarray) -> Features:
    """Regress each real unit on the earlier ones, with a ridge from a quarter of the rows."""
    units = real_units(coding)
    cells = [coding.ordered.get(unit) for unit in units.tolist()]
    bounds = np.array([own.bounds if own else (-np.inf, np.inf) for own in cells]).reshape(-1, 2).T
    x = np.ma.masked_invalid(np.clip(values[:, units], *bounds))
    centres = x.mean(axis=0).filled(np.nan_to_num(np.clip(0, *bounds)))
    types: list[Any] = [coding.types[k] for k in coding.heads[units]]
    steps = np.array(
        [own.grid.step if cut else own.step for own, cut in zip(types, cells, strict=True)]
    )
    centred = (x - centres).filled(0)
    largest = np.maximum(np.abs(centred).max(axis=0), steps)  # so that no square underflows
    scales = np.maximum(largest * (centred / largest).std(axis=0), steps / 2)
    order = np.argsort(ranks[coding.heads[units]])
    z = (centred / scales)[:, order]

    def factor(rows: np.ndarray, ridge: float) -> np.ndarray:
        floors = np.diag(ridge + np.square(steps / 2 / scales)[order])
        return np.linalg.cholesky((rows.T @ rows / max(len(rows), 1) + floors) / (1 + ridge))

    def loss(ridge: float) -> float:
        root = factor(z[len(z) // 4 :], ridge)
        white = np.linalg.solve(root, z[: len(z) // 4].T)
        # Laplace's law, since a few far rows would decide under a Gaussian
        return np.sqrt(2) * np.abs(white).sum() + white.shape[1] * np.log(root.diagonal()).sum()

    root = factor(z, min(_RIDGES[::-1], key=loss))
    back = np.argsort(order)
    slopes = np.tril(-np.linalg.inv(root / root.diagonal()), -1)[np.ix_(back, back)]
    return Features(
        smooth_features(coding),
        units,
        bounds,
        centres,
        scales[:, None] * slopes / scales,
        root.diagonal()[back] * scales,
    )


def new_net(
    coding: Coding,
    rare_share: float,
    rows: Rows,
    ranks: np.ndarray,
    hidden_sizes: tuple[int, ...],
    rng: np.random.Generator,
) -> Net:
    """Return a float32 net of independent units, with random hidden ones that have no effect."""
    n_columns = len(coding.heads)
    check_fits_in_memory(n_columns**2, f"A net of {n_columns:,} columns", _SMALLER)
    values = unit_values(coding, dense(rows.as_copies().sample(_START_ROWS, rng)))
    features = fitted_features(coding, values, ranks)
    seen = np.sort(ranks[coding.heads])[: max(n_columns - 1, 1)]
    degrees = [seen[((np.arange(n) + 0.5) * len(seen) / n).astype(int)] for n in hidden_sizes]
    net = Net(coding, Masked(ranks, features, degrees, [], []), rare_share)
    n_weights = sum(net.layers[-1].stop * n for n in (*hidden_sizes, len(net.output_units)))
    what = f"A net of {n_weights:,} weights"
    check_fits_in_memory(n_weights, what, _SMALLER)
    check_job_fits(_BYTES_PER_WEIGHT * n_weights, what, _SMALLER)
    masks = net.masks()
    weights = [
        rng.standard_normal(mask.shape, np.float32) * mask / np.sqrt(mask.sum(1, keepdims=True))
        for mask in masks[:-1]
    ]
    for unit in np.flatnonzero(np.isnan(values).any(axis=0)).tolist():
        is_gap = np.isnan(values[:, unit])
        usual = features.centres[features.units == unit].sum()
        values[is_gap, unit] = rng.choice(np.append(values[~is_gap, unit], usual), is_gap.sum())
    inputs, targets = net.encode(net.without_rare(values))
    mean = np.pad(inputs.mean(axis=0), (0, sum(hidden_sizes)))
    biases = [-own @ mean[: own.shape[1]] for own in weights]
    biases.append(
        np.concatenate(
            [head.first_biases(own) for head, own in zip(net.heads, targets, strict=True)]
        )
    )
    weights.append(np.zeros(masks[-1].shape))
    return net.with_parameters(
        replace(net.masked, weights=weights, biases=biases).astype(np.float32)
    )


class Learner:
    """Changes a float32 net in place. Steps are taken about the mean state."""

    def __init__(self, net: Net, settings: Settings, rows: Rows, rng: np.random.Generator) -> None:
        self.net = net
        self.settings = settings
        self.rng = rng
        self.masks = net.masks()
        masked = net.masked
        self.arrays = {str(k): own for k, own in enumerate(masked.weights + masked.biases)}
        n_layers = len(masked.weights)
        self.optimiser = Optimiser(self.arrays, "adam", settings.momentum)
        slopes = list(self.optimiser.gradient.values())
        self.gradient = replace(masked, weights=slopes[:n_layers], biases=slopes[n_layers:])
        self.sums = {name: np.zeros_like(own) for name, own in self.arrays.items()}
        self.n_summed = 0
        self.edges: list[int] = []  # between the inputs and each head's targets, in a batch
        self.batches = self._batches(rows)

    def _encoded(self, values: np.ndarray) -> np.ndarray:
        inputs, targets = self.net.encode(values)
        self.edges = np.cumsum([own.shape[1] for own in (inputs, *targets[:-1])]).tolist()
        return np.hstack([inputs, *targets], dtype=np.float32)

    def _batches(self, rows: Rows) -> Iterator[np.ndarray]:
        net, size = self.net, self.settings.batch_size
        width = 2 * len(net.input_units)

        def as_values(block: Any) -> np.ndarray:
            return unit_values(net.coding, dense(block))

        if not has_gaps(rows.data):
            rows = rows.then(as_values).then(self._encoded, width).converted()
            while True:
                yield from epoch(rows, size, self.rng)
        filled = map_rows(as_values, rows.data)
        completed = replace(rows, data=filled).then(self._encoded, width)
        holed = np.intersect1d(rows.index, np.flatnonzero(gap_counts(rows.data)))
        is_first = True
        while True:
            for part in row_slices(len(holed), _TRAINING_PARTICLES * particle_width(net)):
                index = holed[part]
                gaps = Gaps.of(net.coding, dense(rows.data[index]))
                streams = new_streams(self.rng, len(index))
                kept = None if is_first else filled[index]
                fills = filtered(
                    net, gaps, _TRAINING_PARTICLES, streams, allows_rare=False, kept=kept
                )
                filled[index] = fills.chosen(self.rng.random(len(index)))
            is_first = False
            for _ in range(-(-_UPDATES_PER_FILL // rows.n_batches(size))):
                yield from epoch(completed, size, self.rng)

    def step(self, batch: np.ndarray, rate_factor: float) -> None:
        net, optimiser = self.net, self.optimiser
        inputs, *targets = np.hsplit(batch, self.edges)
        state, outputs = net.forward(inputs)
        centre = optimiser.follow_centres({"state": state})["state"]
        net.backward(state, outputs, targets, centre, self.gradient)
        for weights, slopes, mask in zip(
            net.masked.weights, self.gradient.weights, self.masks, strict=True
        ):
            add_masked_lasso(weights.ravel(), slopes.ravel(), mask.ravel(), self.settings.l1)
        rate_factor *= min(1, (optimiser.n_updates + 1) / _WARM_UP)
        optimiser.step(dict.fromkeys(self.arrays, self.settings.learning_rate), rate_factor)
        for bias, step in zip(net.masked.biases, self.gradient.weights, strict=True):
            bias -= step @ centre[: step.shape[1]]
        if optimiser.n_updates % _AVERAGE_EVERY == 0:
            self._add()

    def _add(self) -> None:
        for name, own in self.arrays.items():
            self.sums[name] += own
        self.n_summed += 1

    def finish_steps(self) -> None:
        if not all(np.isfinite(own).all() for own in self.arrays.values()):
            raise ValueError(
                "Training diverged: the weights overflowed. Lower learning_rate "
                f"(now {self.settings.learning_rate:g})."
            )

    def averaged(self, n_updates: int, n_planned: int, tick: Tick) -> Masked:
        """Take more updates, and return the mean of the nets on the way.

        The rate falls to zero over the second half of `n_planned` updates in all.
        """
        done = self.optimiser.n_updates + np.arange(n_updates)
        rate_factors = np.minimum(1, 2 * (1 - done / max(n_planned, 1))).tolist()
        for own in self.sums.values():
            own[:] = 0
        self.n_summed = 0
        take_steps(self, self.batches, rate_factors, tick)
        self._add()
        means = [own / self.n_summed for own in self.sums.values()]
        weights = [own * mask for own, mask in zip(means, self.masks, strict=False)]
        return replace(self.net.masked, weights=weights, biases=means[len(weights) :])


def held_out_score(net: Net, rows: Rows) -> float:
    return float(np.average(row_scores(net, rows), weights=rows.weight))


def row_scores(net: Net, rows: Rows) -> np.ndarray:
    """Gaps get the same random numbers at every call, so that scores compare."""
    scores = np.empty(len(rows.index))
    rng = np.random.default_rng(0)
    for part in row_slices(len(scores), particle_width(net)):
        gaps = Gaps.of(net.coding, block := dense(rows.read(rows.index[part])))
        is_whole = ~np.isnan(gaps.values).any(axis=1)
        if is_whole.any():
            scores[part][is_whole] = net.log_prob(gaps.values[is_whole])
        holed = np.flatnonzero(~is_whole)
        for some in row_slices(len(holed), _JUDGING_PARTICLES * particle_width(net)):
            gaps, streams = (
                Gaps.of(net.coding, block[holed[some]]),
                new_streams(rng, len(holed[some])),
            )
            scores[part][holed[some]] = filtered(net, gaps, _JUDGING_PARTICLES, streams).log_sums
    return scores


class Best(NamedTuple):
    score: float
    n_updates: int
    masked: Masked


def stopped_early(learner: Learner, held: Rows, most_updates: int, tick: Tick) -> Best:
    """Train in ever longer stretches, until the held-out rows stop gaining."""
    net = learner.net
    best = Best(held_out_score(net, held), 0, net.masked.astype(np.float32))
    n_updates = n_strikes = 0
    while n_updates < most_updates and n_strikes < _PATIENCE:
        n_more = max(_FIRST_LOOK, int(_LOOK_GROWTH * n_updates))
        if n_updates + 1.5 * n_more > most_updates:  # a short last stretch would average too little
            n_more = most_updates - n_updates
        masked = learner.averaged(n_more, most_updates, tick)
        n_updates += n_more
        score = held_out_score(net.with_parameters(masked), held)
        n_strikes = 0 if score > best.score else n_strikes + 1
        best = max(best, Best(score, n_updates, masked), key=lambda own: own.score)
    return best
