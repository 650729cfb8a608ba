"""The learning curve, and the cheap likelihood that early stopping follows."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from skdbn._inference import enumeration
from skdbn._inference.annealing import Annealer
from skdbn._inference.cost import path_seconds
from skdbn._inference.factorial_path import FactorialPath
from skdbn._inference.mixture_path import MixturePath
from skdbn._inference.path import Path
from skdbn._inference.schedules import rebalanced, resized
from skdbn._inference.weights import bennett, dissipation, effective_size
from skdbn._machines.layer import Layer
from skdbn._mixtures.of_units import UnitMixture
from skdbn._runtime.sums import log_mean
from skdbn._training.gaps import Watched
from skdbn._training.recipe import Recipe

_N_CHAINS = 64
_STEPS = 100, 2000  # of annealing: the fewest and the most
_UPDATES_PER_STEP = 2  # which keeps the curve a small share of the training time
_TINY_WORK = 2**20  # of enumeration, which then costs less than that annealing
RECONSTRUCTED_ROWS = 256
SURE_ERRORS = 2
_NOTABLE_LOSS = 0.5  # nats. One outlier among the held-out rows can make the noise far larger
_RELAXING_STEPS = 10  # which carry the training chains over to an averaged layer
# The other path is tried once the dissipation is this large, in nats, and again
# each time that it has grown by this factor.
_LARGE_DISSIPATION = 1.0
_DISSIPATION_GROWTH = 2
# By Markov's inequality, a forward run is this many nats above log Z less than once in twenty.
_MARKOV_MARGIN = 3.0


class KnownModes(NamedTuple):
    """What training knows of the machine's modes."""

    states: np.ndarray
    mixture: UnitMixture  # by which they jump


class _Estimate(NamedTuple):
    log_z: float
    error: float
    dissipation: float  # the work that the forward and the reverse runs dissipate
    floor: float = -np.inf  # of log Z, which the forward run proves


@dataclass(frozen=True)
class Checkpoint:
    """A layer with its held-out rows' scores, and the error of the log Z in them."""

    layer: Layer
    n_updates: int
    scores: np.ndarray
    error: float
    train_scores: np.ndarray

    @property
    def train_score(self) -> float:
        return float(self.train_scores.mean())

    def overfits(self, earlier: "Checkpoint", n_rows: int) -> bool:
        """Tell whether the held-out rows clearly lost while the `n_rows` training rows gained.

        If both lost, the cause is the noise of the steps, which the falling rate will cure. So it
        is if the parameters are too few for overfitting to cost a loss that shows (Akaike, 1974).
        """
        loss = earlier.scores - self.scores
        noise = np.sqrt(loss.var() / len(loss) + self.error**2 + earlier.error**2)
        n_parameters = sum(values.size for values in self.layer.parameters().values())
        could_matter = n_parameters / (2 * n_rows) > min(noise, _NOTABLE_LOSS)
        return bool(loss.mean() > noise and could_matter and self.train_score > earlier.train_score)

    def holding_decay(self, earlier: "Checkpoint", recipe: Recipe) -> float:
        """Return the weight decay under which the way from `earlier` would have gained nothing."""
        growth = (self.squared_weights(recipe) - earlier.squared_weights(recipe)) / 2
        return (self.train_score - earlier.train_score) / growth if growth > 0 else 0.0

    def squared_weights(self, recipe: Recipe) -> float:
        couplings = [values for values in recipe.priced(self.layer).values() if values.ndim > 1]
        return float(sum(np.square(values).sum(dtype=float) for values in couplings))

    def shortfall(self, earlier: "Checkpoint") -> float:
        """Return the nats that both kinds of rows surely lost: the mark of stuck chains."""
        noise = float(np.hypot(self.error, earlier.error))
        held_out_loss = float(np.mean(earlier.scores - self.scores))
        return min(earlier.train_score - self.train_score, held_out_loss) - SURE_ERRORS * noise


def reconstruction_error(layer: Layer, rows: np.ndarray) -> float:
    """Return the mean squared difference between standardised rows and their reconstruction."""
    machine = layer.machine
    visible = layer.scales.encode(rows)
    mean = machine.conditional.mean(machine.visible_field(machine.hidden_mean(visible)), visible)
    return float(np.mean(np.square(rows - layer.scales.decode(mean))[:, layer.data_places]))


@dataclass
class Curve:
    """Records a point at each call. Likelihoods are tracked only if there are `held_out` rows."""

    train: np.ndarray
    held_out: np.ndarray | None
    annealer: Annealer
    watched: Watched | None = None  # the same rows, if they have gaps
    is_leaked: bool = False  # whether training has begun to use the held-out rows
    prefers_mixture: bool = False  # as the base of annealing: the mark of barriers between clusters
    points: list[dict[str, float]] = field(default_factory=list)
    _schedules: dict[type[Path], np.ndarray] = field(default_factory=dict)  # of the last runs
    _tolerated_dissipation: float = _LARGE_DISSIPATION
    _last_dissipation: float = 0.0

    def record(
        self,
        layer: Layer,
        epoch: float,
        n_updates: int,
        effort: int,
        known_modes: KnownModes | None = None,
    ) -> Checkpoint:
        """Add a point. `effort`, the updates since the last one, sets the time spent on log Z."""
        if self.watched:
            self.train = self.watched.rows.read(self.watched.train)
        error = reconstruction_error(layer, self.train[:RECONSTRUCTED_ROWS])
        point = {"epoch": epoch, "reconstruction_error": error}
        self.points.append(point)
        if self.held_out is None:
            return Checkpoint(layer, n_updates, np.zeros(1), 0.0, np.zeros(1))
        plain = FactorialPath.matched_to(
            layer.machine.working_copy(), layer.scales.encode(self.train)
        )
        log_z, log_z_error, *_ = self._log_partition(layer, plain, effort, known_modes)
        checkpoint = self.scored(layer, n_updates, log_z, log_z_error)
        point["train_log_likelihood"] = checkpoint.train_score
        point["validation_log_likelihood"] = np.nan if self.is_leaked else checkpoint.scores.mean()
        return checkpoint

    def scored(self, layer: Layer, n_updates: int, log_z: float, log_z_error: float) -> Checkpoint:
        """Score the training rows and the held-out ones."""
        assert self.held_out is not None
        machine = layer.machine.working_copy()
        train = layer.scales.encode(self.train)
        shift = layer.codec.log_jacobian - log_z
        if self.watched:
            on_train, scores = self.watched.log_sums(layer)
        else:
            on_train = machine.log_marginal(train)
            scores = machine.log_marginal(layer.scales.encode(self.held_out))
        scores += shift
        return Checkpoint(layer, n_updates, scores, log_z_error, on_train + shift)

    def _log_partition(
        self, layer: Layer, plain: Path, effort: int, known_modes: KnownModes | None
    ) -> _Estimate:
        """Enumerate a tiny layer. Otherwise run a short AIS, on the path that has done best."""
        machine = plain.machine
        if enumeration.enumeration_work(machine) <= _TINY_WORK:
            exact = layer.astype(np.float64).machine
            return _Estimate(enumeration.log_sum(exact, enumeration.state_blocks(exact)), 0.0, 0.0)
        seconds = effort / _UPDATES_PER_STEP * path_seconds(plain)
        # Real clusters are wider than a base, so the mixture is no help there.
        if not known_modes or machine.visible.is_unit_gaussian.any():
            return self._anneal(plain, seconds, None)
        samples = self.annealer.relax(plain, known_modes.states[:_N_CHAINS], _RELAXING_STEPS).states
        mixed = MixturePath.of(machine, known_modes.mixture)
        path, rival = (mixed, plain) if self.prefers_mixture else (plain, mixed)
        best = self._anneal(path, seconds / 2, samples)
        floor = best.floor
        if best.dissipation > self._tolerated_dissipation:
            other = self._anneal(rival, seconds / 2, samples)
            floor = max(floor, other.floor)
            if other.dissipation < best.dissipation:
                best = other
                self.prefers_mixture = rival is mixed
            self._tolerated_dissipation = max(
                _LARGE_DISSIPATION, _DISSIPATION_GROWTH * best.dissipation
            )
        self._last_dissipation = best.dissipation
        # Bennett's ratio takes the chains for samples. It is far too low if they shun a heavy mode.
        return best._replace(log_z=max(best.log_z, floor))

    def _anneal(self, path: Path, seconds: float, samples: np.ndarray | None) -> _Estimate:
        """Anneal for `seconds` a chain, and also in reverse from any `samples`."""
        fewest, most = _STEPS
        if samples is not None and self._last_dissipation < _LARGE_DISSIPATION:
            fewest //= 2  # for each direction
        n_steps = int(np.clip(seconds / path_seconds(path), fewest, most))
        schedule = resized(self._schedules.get(type(path), path.schedule(n_steps)), n_steps)
        run, forward = self.annealer.forward(path, _N_CHAINS, schedule)
        self._schedules[type(path)] = rebalanced(schedule, run.increments, n_steps)
        error = float(np.sqrt(max(0.0, 1 / effective_size(forward) - 1 / _N_CHAINS)))
        if samples is None:
            return _Estimate(float(log_mean(forward)), error, 0.0)
        # Both directions together are far steadier where the weights have heavy tails.
        reverse = self.annealer.reverse(path, samples, schedule)
        floor = float(log_mean(forward)) - _MARKOV_MARGIN
        return _Estimate(bennett(forward, reverse), error, dissipation(forward, reverse), floor)

    def as_arrays(self) -> dict[str, np.ndarray]:
        return {name: np.array([point[name] for point in self.points]) for name in self.points[0]}
