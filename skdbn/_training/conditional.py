"""Train a machine with covariates. Each row has its own biases, and so keeps a chain of its own.

Under an automatic length, held-out rows choose it: the rate stays full while their likelihood
rises, and then falls, on all rows, over twice the updates that led to their best.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from skdbn._kernels.random import new_streams
from skdbn._machines.clamping import given_gaps
from skdbn._machines.covariates import ConditionalLayer
from skdbn._machines.samples import Samples
from skdbn._runtime.rows import Rows
from skdbn._training.length import FULL_RATE_SHARE, falling_rate
from skdbn._training.loop import Tick, take_steps
from skdbn._training.optimiser import Optimiser
from skdbn._training.recipe import Recipe
from skdbn._training.trainer import Learner

_GAP_STEPS = 2
_FIRST_LOOK = 50  # updates; each later look comes after as many again
_N_AVERAGED = 8
_NOTABLE_LOSS = 0.05  # nats


class ConditionalTrainer(Learner):
    """`values` are rows with any gaps, and `filled` the same with guesses there."""

    def __init__(
        self,
        layer: ConditionalLayer,
        recipe: Recipe,
        covariates: np.ndarray,
        values: np.ndarray,
        filled: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(layer.wide, recipe)
        shifts = layer.hidden_shifts.astype(np.float32)
        self.model = replace(layer, wide=self.layer, hidden_shifts=shifts)
        self.covariates = covariates.astype(np.float32)
        self.values, self.rng = values, rng
        self._filled, self._chains = filled.copy(), filled.copy()  # as rows, which are narrow
        self._own = Optimiser({"shifts": shifts}, recipe.optimizer, recipe.momentum)
        self._own.decays = {"shifts": recipe.weight_decay}
        self._buffers: dict[int, Samples] = {}

    def step(self, index: np.ndarray, rate_factor: float) -> None:
        """Update the layer from the rows with these numbers."""
        model, codec, z = self.model, self.layer.codec, self.covariates[index]
        if len(holed := index[np.isnan(self.values[index]).any(axis=1)]):
            self._move_gaps(holed)
        if len(index) not in self._buffers:
            self._buffers[len(index)] = Samples(self.layer.machine.coupling, len(index), len(index))
        samples = self._buffers[len(index)]
        machine = model.machine.condition(model.shifted(model.unclamped(len(index)), z))
        chains = machine.chains(codec.encode(self._chains[index]), new_streams(self.rng, len(z)))
        chains.run(self.recipe.n_gibbs_steps)
        self._chains[index] = codec.decode(chains.visible)

        n_hidden = machine.n_hidden
        data = codec.encode(self._filled[index]).astype(np.float32)
        for part, states in (samples.positive, data), (samples.negative, chains.visible):
            samples.visible[part] = states
            field = machine.coupling.up(states) + chains.hidden_bias
            samples.hidden[part] = np.hstack([machine.hidden.mean(field), z])
        rises = samples.hidden[samples.positive] - samples.hidden[samples.negative]
        np.matmul(z.T / len(z), rises[:, :n_hidden], out=self._own.gradient["shifts"])
        self._own.step({"shifts": self.recipe.learning_rate}, rate_factor)
        self.update(samples, rate_factor)
        model.machine.coupling.follow_weights()

    def _move_gaps(self, index: np.ndarray) -> None:
        model, codec = self.model, self.layer.codec
        gaps = self.layer.gaps(self.values[index])
        given = model.shifted(given_gaps(model.machine, gaps), self.covariates[index])
        free = codec.encode(self._filled[index]) - gaps.known[:, 0]
        chains = model.machine.condition(given).chains(free, new_streams(self.rng, len(index)))
        chains.run(_GAP_STEPS)
        self._filled[index] = codec.decode(gaps.known[:, 0] + chains.visible)

    def arrays(self) -> dict[str, np.ndarray]:
        return self.layer.parameters() | {"shifts": self.model.hidden_shifts}

    def with_arrays(self, arrays: dict[str, np.ndarray]) -> ConditionalLayer:
        """Return a float64 layer like the one in training."""
        wide = self.layer.with_parameters(arrays).astype(np.float64)
        return replace(self.model, wide=wide, hidden_shifts=arrays["shifts"].astype(np.float64))


def follow_schedule(
    trainer: ConditionalTrainer, rows: Rows, n_updates: int, begun: float, tick: Tick
) -> ConditionalLayer:
    """Take `n_updates`, from the point `begun` of the rate's schedule to its end."""
    factors = map(falling_rate, np.linspace(begun, 1, n_updates, endpoint=False).tolist())
    take_steps(trainer, _batches(trainer, rows), factors, tick)
    return trainer.with_arrays(trainer.arrays())


def best_point(
    trainer: ConditionalTrainer,
    rows: Rows,
    most_updates: int,
    judge: Callable[[ConditionalLayer], float],
    tick: Tick,
) -> tuple[ConditionalLayer, int]:
    """Train at the full rate until `judge` falls. Return the best layer, and its updates."""
    batches, end = _batches(trainer, rows), int(FULL_RATE_SHARE * most_updates)
    best = trainer.with_arrays(trainer.arrays()), 0
    best_score, n_done, strikes = -np.inf, 0, 0
    while n_done < end and strikes < 2:
        n_more = min(max(_FIRST_LOOK, n_done * 2 // 3), end - n_done)
        means = dict.fromkeys(trainer.arrays(), np.zeros(1))
        for part in np.array_split(np.ones(n_more), _N_AVERAGED):
            take_steps(trainer, batches, part.tolist(), tick)
            means = {name: means[name] + a / _N_AVERAGED for name, a in trainer.arrays().items()}
        n_done += n_more
        layer = trainer.with_arrays(means)
        score = judge(layer)
        strikes = strikes + 1 if score < best_score - _NOTABLE_LOSS else 0
        if score > best_score - _NOTABLE_LOSS / 10:  # a flat stretch may be a saddle
            best, best_score = (layer, n_done), max(score, best_score)
    return best


def _batches(trainer: ConditionalTrainer, rows: Rows) -> Iterator[np.ndarray]:
    while True:
        order = rows.pick(len(rows), trainer.rng)
        yield from np.array_split(order, rows.n_batches(trainer.recipe.batch_size))
