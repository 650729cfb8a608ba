"""The learning curve, and the cheap likelihood that early stopping follows."""

from dataclasses import dataclass, field

import numpy as np

from skdbn._machines.layer import Layer
from skdbn._machines.path import Path
from skdbn._mixtures.of_units import UnitMixture
from skdbn._runtime.sums import log_mean
from skdbn._sampling import enumeration
from skdbn._sampling.annealing import Annealer
from skdbn._sampling.cost import path_seconds
from skdbn._sampling.mixture_path import MixturePath
from skdbn._sampling.schedules import linear_schedule, rebalanced, resized
from skdbn._sampling.weights import bennett, effective_size

_N_CHAINS = 64
_STEPS = 100, 2000  # of annealing: the fewest and the most
_UPDATES_PER_STEP = 2  # which keeps the curve a small share of the training time
_TINY_WORK = 2**20  # of enumeration, which then costs less than that annealing
RECONSTRUCTED_ROWS = 256
_SURE_ERRORS = 2


@dataclass(frozen=True)
class Checkpoint:
    """A layer with its held-out rows' scores, and the error of the log Z in them."""

    layer: Layer
    n_updates: int
    scores: np.ndarray
    error: float
    train_score: float

    def overfits(self, earlier: "Checkpoint") -> bool:
        """Tell whether the held-out rows clearly lost while the training rows gained.

        If both lost, the cause is the noise of the steps, which the falling rate will cure.
        """
        loss = earlier.scores - self.scores
        noise = np.sqrt(loss.var() / len(loss) + self.error**2 + earlier.error**2)
        return bool(loss.mean() > noise and self.train_score > earlier.train_score)

    def shortfall(self, earlier: "Checkpoint") -> float:
        """Return the nats that the training rows surely lost: the mark of chains that are stuck."""
        noise = float(np.hypot(self.error, earlier.error))
        return earlier.train_score - self.train_score - _SURE_ERRORS * noise


def reconstruction_error(layer: Layer, rows: np.ndarray) -> float:
    """Return the mean squared difference between standardised rows and their reconstruction."""
    machine = layer.machine
    visible = layer.scales.encode(rows)
    mean = machine.conditional.mean(machine.visible_field(machine.hidden_mean(visible)), visible)
    return float(np.mean(np.square(rows - layer.scales.decode(mean))))


@dataclass
class Curve:
    """Records a point at each call. Likelihoods are tracked only if there are `held_out` rows."""

    train: np.ndarray
    held_out: np.ndarray | None
    annealer: Annealer
    is_leaked: bool = False  # whether training has begun to use the held-out rows
    points: list[dict[str, float]] = field(default_factory=list)
    _schedule: np.ndarray = field(default_factory=lambda: linear_schedule(_STEPS[0]))

    def record(
        self,
        layer: Layer,
        epoch: float,
        n_updates: int,
        effort: int,
        base: UnitMixture | None = None,
        samples: np.ndarray | None = None,
    ) -> Checkpoint:
        """Add a point. `effort`, the updates since the last one, sets the time spent on log Z.

        `base` is a mixture that is near the machine, and `samples` are chains that jump by it.
        """
        error = reconstruction_error(layer, self.train[:RECONSTRUCTED_ROWS])
        point = {"epoch": epoch, "reconstruction_error": error}
        self.points.append(point)
        if self.held_out is None:
            return Checkpoint(layer, n_updates, np.zeros(1), 0.0, 0.0)
        machine = layer.machine.frozen()
        train = layer.scales.encode(self.train)
        path = plain = Path.matched_to(machine, train)
        if base and not machine.visible.is_unbounded.any():  # real clusters are wider than a base
            path = MixturePath.replacing(plain, base)
        affordable = effort / _UPDATES_PER_STEP * path_seconds(plain) / path_seconds(path)
        n_steps = int(np.clip(affordable, *_STEPS))
        log_z, log_z_error = self._log_partition(layer, path, n_steps, samples)
        shift = layer.codec.log_jacobian - log_z
        scores = machine.log_marginal(layer.scales.encode(self.held_out)) + shift
        point["train_log_likelihood"] = machine.log_marginal(train).mean() + shift
        point["validation_log_likelihood"] = np.nan if self.is_leaked else scores.mean()
        return Checkpoint(layer, n_updates, scores, log_z_error, point["train_log_likelihood"])

    def _log_partition(
        self, layer: Layer, path: Path, n_steps: int, samples: np.ndarray | None
    ) -> tuple[float, float]:
        """Enumerate a tiny layer. Otherwise run a short AIS, on the last point's schedule."""
        if enumeration.enumeration_work(path.machine) <= _TINY_WORK:
            exact = layer.astype(np.float64).machine
            return enumeration.log_sum(exact, enumeration.state_blocks(exact)), 0.0
        schedule = resized(self._schedule, n_steps)
        run, log_weights = self.annealer.forward(path, _N_CHAINS, schedule)
        self._schedule = rebalanced(schedule, run.increments, n_steps)
        variance = max(0.0, 1 / effective_size(log_weights) - 1 / _N_CHAINS)
        if samples is None:
            return float(log_mean(log_weights)), float(np.sqrt(variance))
        # Both directions together are far steadier where the weights have heavy tails.
        reverse = self.annealer.reverse(path, samples[:_N_CHAINS], schedule)
        return bennett(log_weights, reverse), float(np.sqrt(variance))

    def as_arrays(self) -> dict[str, np.ndarray]:
        return {name: np.array([point[name] for point in self.points]) for name in self.points[0]}
