"""Fine-tune all layers at once: the contrastive wake-sleep algorithm of Hinton et al. (2006)."""

from dataclasses import replace

import numpy as np

from skdbn._kernels.logistic import activate
from skdbn._kernels.random import new_streams
from skdbn._machines.base import Machine
from skdbn._machines.chains import draw_given_hidden
from skdbn._machines.stack import Stack
from skdbn._runtime.products import product_threads
from skdbn._runtime.progress import progress
from skdbn._training.contrastive import Trainer, check_not_diverged
from skdbn._training.learner import Learner, Recipe, Samples
from skdbn._training.schedule import pace_at
from skdbn._training.source import Source

_RATE_SHARE = 0.25  # of each layer's own learning rate, as in Theis et al.
_SWEEPS = 5


class _Conditional:
    """Learns one direction of one layer, from samples of both its sides."""

    def __init__(self, machine: Machine, recipe: Recipe) -> None:
        self.machine = machine.astype(np.float32)
        self.learner = Learner(self.machine, recipe)
        self._buffers: dict[int, Samples] = {}

    def _paired(self, visible: np.ndarray, hidden: np.ndarray) -> Samples:
        n_rows = len(visible)
        if n_rows not in self._buffers:
            self._buffers[n_rows] = Samples(self.machine, n_rows, n_rows)
        samples = self._buffers[n_rows]
        for half in (slice(n_rows), slice(n_rows, None)):
            samples.visible[half], samples.hidden[half] = visible, hidden
        return samples

    def learn_to_generate(
        self, visible: np.ndarray, hidden: np.ndarray, streams: np.ndarray, pace: float
    ) -> None:
        samples = self._paired(visible, hidden)
        samples.visible[len(visible) :] = draw_given_hidden(
            self.machine, hidden, streams, visible, _SWEEPS
        )
        self.learner.update(samples, pace)

    def learn_to_recognise(self, visible: np.ndarray, hidden: np.ndarray, pace: float) -> None:
        samples, n_rows = self._paired(visible, hidden), len(visible)
        field = visible @ self.machine.weights.T
        activate(field, self.machine.hidden_bias[None], samples.hidden[n_rows:])
        self.learner.update(samples, pace)


def fine_tune(
    stack: Stack,
    source: Source,
    recipes: list[Recipe],
    n_epochs: int,
    rng: np.random.Generator,
    n_jobs: int | None,
    verbose: int,
) -> Stack:
    """Return the tuned float32 stack. `recipes` are the layers' own, bottom first."""
    down = [_Conditional(m, r) for m, r in zip(stack.directed, recipes, strict=False)]
    up = [
        _Conditional(m, replace(r, weight_decay=0.0))
        for m, r in zip(stack.recognition, recipes, strict=False)
    ]
    tuned = Stack(tuple(c.machine for c in down), tuple(c.machine for c in up), stack.top)
    first, batch_size = tuned.directed[0], recipes[0].batch_size
    total = n_epochs * source.n_batches(batch_size)
    with (
        product_threads(n_jobs),
        np.errstate(all="ignore"),
        progress("Wake-sleep", total, verbose) as tick,
    ):
        start = first.rescale(source.sample(1000, rng))
        top = Trainer(
            stack.top, recipes[-1], tuned.draw_up(start, new_streams(rng, len(start)))[-1], rng
        )
        for done, batch in zip(range(total), source.batches(batch_size, rng), strict=False):
            paces = [_RATE_SHARE * pace_at(recipe, done / total) for recipe in recipes]
            streams = new_streams(rng, len(batch))
            awake = tuned.draw_up(first.rescale(batch), streams)
            top.step(awake[-1], paces[-1])
            dreamt = top.sampler.chains.visible
            asleep = tuned.draw_down(dreamt, new_streams(rng, len(dreamt)), 2 * _SWEEPS)
            for k in range(len(down)):
                down[k].learn_to_generate(awake[k], awake[k + 1], streams, paces[k])
                up[k].learn_to_recognise(asleep[k], asleep[k + 1], paces[k])
            if done % 200 == 0 or done == total - 1:
                for learner in (top.learner, *(c.learner for c in down + up)):
                    check_not_diverged(learner.machine, learner.recipe)
            tick(1)
    return replace(tuned, top=top.machine)
