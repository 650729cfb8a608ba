"""The state of one fit, and the stretches of updates that it is made of."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from skdbn._machines.layer import Layer
from skdbn._mixtures.of_units import MAX_CLUSTERED_ROWS
from skdbn._runtime.rows import Rows
from skdbn._training.curve import Checkpoint, Curve, KnownModes
from skdbn._training.jumping import IndependenceSampler
from skdbn._training.length import falling_rate, update_seconds
from skdbn._training.loop import Tick, epochs, take_steps
from skdbn._training.mcml import BiasTilter, searched
from skdbn._training.recipe import Recipe
from skdbn._training.shards import ShardedTrainer, count_shards
from skdbn._training.trainer import Trainer

# Points of the learning curve. One with a likelihood costs an annealing run.
_MAX_POINTS = 20
_MAX_SCORED_POINTS = 3
_UPDATES_PER_SCORED_POINT = 300
_WATCHING_EFFORT = 1 / 8  # of the updates since the last point; for the final point, of all

_FIRST_RECLUSTERING = 200  # updates, of a fit with gaps; then each time that they have doubled
_N_AVERAGED = 8  # layers, from the later half of the updates before a look

_MIN_TILTED_UPDATES = 200  # a shorter fit costs less than tilting its biases would
_UPDATES_PER_TILTING_CHAIN = 16  # a chain costs about half an update
_TILTING_ROWS = 10_000  # for the data's mean


class Run:
    def __init__(
        self,
        layer: Layer,
        recipe: Recipe,
        jumping: IndependenceSampler | None,
        curve: Curve,
        rng: np.random.Generator,
        tick: Tick,
        n_guided: float = 0,
    ) -> None:
        """`n_guided` updates pass before the layer fills any gaps itself."""
        self.n_guided = n_guided
        self.jumping = jumping
        self.curve = curve
        self.rng = rng
        self.tick = tick
        self.epoch = 0.0
        self._n_updates = 0
        self._n_updates_when_clustered = _FIRST_RECLUSTERING // 2
        self.tilter = BiasTilter(curve.annealer)
        self.restart(layer, recipe)
        self.trainer.finish_steps()
        if not np.isfinite(np.square(curve.train).sum()):
            raise ValueError("X / sigma overflows float32: sigma must be near the scale of X.")
        self.start = curve.record(layer.astype(np.float32), 0, 0, 0)

    @property
    def recipe(self) -> Recipe:
        return self.trainer.recipe

    def restart(self, layer: Layer, recipe: Recipe) -> None:
        """Go on from `layer`, with new chains and a new optimiser."""
        start = layer.scales.encode(self.curve.train)
        # Gaps and latents are drawn from the whole layer, as it is after each step.
        is_sharded = not self.curve.watched and count_shards(layer, recipe) > 1
        self.trainer = (ShardedTrainer if is_sharded else Trainer)(
            layer, recipe, start, self.rng, self.jumping
        )
        if self.jumping:
            self.jumping.restart()
        if self.curve.watched:
            self.curve.watched.rows.missing.follow(self.trainer.layer, self.jumping)

    def follow_schedule(self, rows: Rows, n_updates: int, begun: float = 0.0) -> Checkpoint:
        """Take `n_updates`, from the point `begun` of the rate's schedule to its end."""
        batches = epochs(rows, self.recipe.batch_size, self.rng)
        n_points = min(n_updates // rows.n_batches(self.recipe.batch_size), _MAX_POINTS)
        if self.curve.held_out is not None:
            n_points = min(n_points, n_updates // _UPDATES_PER_SCORED_POINT, _MAX_SCORED_POINTS)
        edges = np.linspace(0, n_updates, max(n_points, 1) + 1).astype(np.int64)
        last = self.start
        for start, stop in pairwise(np.unique(edges).tolist()):
            first, end = (begun + (1 - begun) * k / n_updates for k in (start, stop))
            self._updates(rows, batches, stop - start, (first, end))
            if stop == n_updates:
                self._tilt_biases(self.trainer.layer, rows, is_final=True)
            effort = int(_WATCHING_EFFORT * (n_updates if stop == n_updates else stop - start))
            last = self._record(self.trainer.layer, effort)
        return last

    def look(self, rows: Rows, batches: Iterator[np.ndarray], n_updates: int) -> Checkpoint:
        """Train on at the full rate, and score the mean of the later layers, free of step noise."""
        parameters = self.trainer.layer.parameters()
        means = {name: np.zeros_like(values) for name, values in parameters.items()}
        self._updates(rows, batches, n_updates // 2)
        edges = np.linspace(n_updates // 2, n_updates, _N_AVERAGED + 1).astype(np.int64)
        for count in np.diff(edges):
            self._updates(rows, batches, int(count))
            for name, values in parameters.items():
                means[name] += values / _N_AVERAGED
        average = self.trainer.layer.with_parameters(means)
        if self.curve.prefers_mixture:  # or the clusters' swinging masses would drown the gains
            self._tilt_biases(average, rows, is_final=False)
        return self._record(average, n_updates)

    def remeasure(self, earlier: Checkpoint) -> Checkpoint:
        """Score a layer again, with the search for far modes that `score` makes."""
        machine = earlier.layer.machine.working_copy()
        data = earlier.layer.scales.encode(self.curve.train).astype(np.float32)
        estimate = searched(machine, data, None, self._seconds, self.curve.annealer)[1]
        return self.curve.scored(
            earlier.layer, earlier.n_updates, estimate.value, estimate.std_error
        )

    @property
    def _seconds(self) -> float:
        """The nominal time of the updates so far, which a search may take too."""
        return self._n_updates * update_seconds(self.trainer.layer.machine, self.recipe)

    def _updates(
        self,
        rows: Rows,
        batches: Iterator[np.ndarray],
        n_updates: int,
        span: tuple[float, float] = (0, 0),
    ) -> None:
        """Take updates that cover `span` of the rate's schedule."""
        recipe = self.recipe
        shares = np.linspace(*span, n_updates, endpoint=False).tolist()
        factors = [1.0 if recipe.is_plain else falling_rate(done) for done in shares]
        n_guided = max(0, int(self.n_guided - self._n_updates))
        if rows.missing and n_guided < n_updates:
            take_steps(self.trainer, batches, factors[:n_guided], self.tick)
            rows.missing.guide = None
            factors = factors[n_guided:]
        take_steps(self.trainer, batches, factors, self.tick)
        self._n_updates += n_updates
        self.epoch += n_updates / rows.n_batches(recipe.batch_size)
        if self.jumping and rows.missing and self._n_updates >= 2 * self._n_updates_when_clustered:
            # The gaps' first values were noise, which blurred the clusters.
            self.jumping.recluster(rows.sample(MAX_CLUSTERED_ROWS, self.rng), self.trainer.layer)
            self._n_updates_when_clustered = self._n_updates

    def _record(self, layer: Layer, effort: int) -> Checkpoint:
        mixture = self.jumping.mixture if self.jumping else None
        known_modes = KnownModes(self.trainer.sampler.states, mixture) if mixture else None
        return self.curve.record(layer, self.epoch, self._n_updates, effort, known_modes)

    def _tilt_biases(self, layer: Layer, rows: Rows, *, is_final: bool) -> None:
        if not (self.jumping and self.recipe.tilts_biases) or self._n_updates < _MIN_TILTED_UPDATES:
            return
        clusters = self.jumping.visible_clusters(layer)
        data = layer.scales.encode(rows.sample(_TILTING_ROWS, self.rng))
        data = data.astype(np.float32, copy=False)
        if is_final:
            n_chains = self._n_updates // _UPDATES_PER_TILTING_CHAIN
            self.tilter.finish(layer.machine, data, clusters, n_chains, self._seconds)
        else:
            self.tilter.tilt(layer.machine, data, clusters, 0)
