"""The learning curve, and the cheap likelihood that early stopping follows."""

from dataclasses import dataclass, field

import numpy as np

from skdbn._machines.base import Machine
from skdbn._machines.path import Path
from skdbn.likelihood import enumeration
from skdbn.likelihood.annealing import Annealer, linear_schedule, rebalanced, resized
from skdbn.likelihood.weights import effective_size, log_mean

_N_CHAINS = 64
_TINY_WORK = 2**20


@dataclass(frozen=True)
class Checkpoint:
    """A machine with its held-out rows' scores, and the error of the log Z in them."""

    machine: Machine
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
        return earlier.train_score - self.train_score - 2 * noise


def reconstruction_error(machine: Machine, rows: np.ndarray) -> float:
    """Return the mean squared difference between standardised rows and their reconstruction."""
    visible = machine.rescale(rows)
    field = machine.visible_field(machine.hidden_mean(visible))
    pull = machine.self_field(visible)
    error = visible - machine.visible_mean(field if pull is None else field + pull)
    return float(np.mean(np.square(error / machine.rescale(np.ones(machine.n_visible)))))


@dataclass
class Curve:
    """Records a point at each call. Likelihoods are tracked only if there are `held_out` rows."""

    train: np.ndarray
    held_out: np.ndarray | None
    annealer: Annealer
    is_leaked: bool = False  # whether training has begun to use the held-out rows
    points: list[dict[str, float]] = field(default_factory=list)
    _schedule: np.ndarray = field(default_factory=lambda: linear_schedule(100))

    def record(self, machine: Machine, epoch: float, n_updates: int, effort: int) -> Checkpoint:
        """Add a point. `effort`, the updates since the last one, sets the time spent on log Z."""
        point = {
            "epoch": epoch,
            "reconstruction_error": reconstruction_error(machine, self.train[:256]),
        }
        self.points.append(point)
        if self.held_out is None:
            return Checkpoint(machine, n_updates, np.zeros(1), 0.0, 0.0)
        frozen = machine.exact().frozen()
        train, held_out = (frozen.rescale(rows) for rows in (self.train, self.held_out))
        log_z, error = self._log_partition(frozen, train, int(np.clip(effort // 2, 100, 2000)))
        shift = machine.log_jacobian - log_z
        scores = frozen.log_visible_marginal(held_out) + shift
        point["train_log_likelihood"] = frozen.log_visible_marginal(train).mean() + shift
        point["validation_log_likelihood"] = np.nan if self.is_leaked else scores.mean()
        return Checkpoint(machine, n_updates, scores, error, point["train_log_likelihood"])

    def _log_partition(
        self, machine: Machine, train: np.ndarray, n_steps: int
    ) -> tuple[float, float]:
        """Enumerate a tiny layer. Otherwise run a short AIS, on the last point's schedule."""
        if enumeration.enumeration_work(machine) <= _TINY_WORK:
            exact = machine.astype(np.float64)
            return enumeration.log_sum(exact, enumeration.state_blocks(exact)), 0.0
        schedule = resized(self._schedule, n_steps)
        run, log_weights = self.annealer.forward(
            Path.matched_to(machine, train), _N_CHAINS, schedule
        )
        self._schedule = rebalanced(schedule, run, n_steps)
        variance = max(0.0, 1 / effective_size(log_weights) - 1 / _N_CHAINS)
        return float(log_mean(log_weights)), float(np.sqrt(variance))

    def as_arrays(self) -> dict[str, np.ndarray]:
        return {name: np.array([point[name] for point in self.points]) for name in self.points[0]}
