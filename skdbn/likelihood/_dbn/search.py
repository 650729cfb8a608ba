"""Find the rows whose posterior the recognition network misses, and a mixture that covers it.

Every row gets a quick look, which costs about as much as its first samples. A row that raises a
doubt gets a search for its modes. No draw made here is counted in a score, so the estimate of
p*(x) is unbiased whatever the search finds.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from skdbn._kernels.logistic import activate, softplus_sums
from skdbn._kernels.random import branch
from skdbn._machines.stack import Stack
from skdbn._runtime.sums import log_mean
from skdbn.likelihood._dbn.ascent import Modes, climb
from skdbn.likelihood._dbn.fused import FusedWeigher
from skdbn.likelihood._dbn.importance import (
    Evidence,
    quick_log_weights,
    sample_seconds,
    widest_layer,
)
from skdbn.likelihood._dbn.joint import Slopes, log_joint
from skdbn.likelihood._dbn.landmarks import Landmarks
from skdbn.likelihood._dbn.mixture import (
    N_COMPONENTS,
    MixtureWeigher,
    biases_about,
    draw_states,
    log_components,
    recognition_biases,
)

# The quick look
_PILOT_SAMPLES = 24
_MAX_SPREAD = 2.0  # of the pilot's log-weights; normal ones would need over 4,096 samples
_SCOUTS = 4  # landmarks that it starts from
_MEAN_FIELD_STEPS = 3
_MEAN_FIELD_RATE = 0.7  # undamped, units that explain each other away flip in step
_HEAVY_WEIGHT = 30  # times the mean weight: too rare a state for a row's first samples
_LIGHT_MODE = 1e-3  # of p*(x); far below what matters, since the quick look only nears a mode

# The search
_STARTS = 2, 12  # of each kind, in the largest nets and in small ones
_SECONDS_FOR_STARTS = 6e-5  # nominal, for one sample at each start of a kind
_ROUNDS = 2
_EXPLORING_SAMPLES = 256
_DEFENSIVE_COMPONENTS = 8  # so no weight is over 4 times what the recognition network gives it
_STRAY_FLIPS = 0.3  # that a component expects among units it is sure of, for its tails
_MASS_EXPONENT = 0.5  # below 1, since a mode's mass is known only roughly


@dataclass(frozen=True)
class ModeSearch:
    stack: Stack  # frozen
    weigher: MixtureWeigher
    landmarks: Landmarks
    slopes: Slopes

    @classmethod
    def of(cls, stack: Stack, typical: np.ndarray | None, seed: int) -> "ModeSearch":
        """`typical` holds visible states of the top layer."""
        frozen = stack.frozen()
        weigher = MixtureWeigher(frozen, FusedWeigher.of(stack))
        landmarks = Landmarks.of(frozen, typical, seed)
        return cls(frozen, weigher, landmarks, Slopes.of(frozen, landmarks.states))

    @property
    def numbers_per_look(self) -> int:
        """How many numbers `doubts` keeps in an array for each row."""
        return max(_PILOT_SAMPLES * widest_layer(self.stack), len(self.landmarks.states))

    @property
    def numbers_per_search(self) -> int:
        """The same for `with_components`."""
        return _EXPLORING_SAMPLES * self.weigher.numbers_per_sample

    def doubts(self, rows: Evidence, streams: np.ndarray) -> np.ndarray:
        """Tell for each row whether its weights are uneven, or hide a mode that matters."""
        stack = self.stack
        if self.weigher.fused:
            pilot = self.weigher.fused(rows, streams, _PILOT_SAMPLES)[0]
        else:
            pilot = quick_log_weights(stack, rows, streams, _PILOT_SAMPLES)
        starts = np.concatenate([self._upward(rows), self.landmarks.best(rows, _SCOUTS)], axis=1)
        states, logits = self._mean_field(rows, starts)
        log_share = log_joint(stack, rows, states) - log_mean(pilot)[:, None]
        log_q = log_components(stack, recognition_biases(stack, rows), states)[..., 0]
        is_heavy = log_share - log_q > np.log(_HEAVY_WEIGHT)
        matters = log_share + _log_breadth(logits) > np.log(_LIGHT_MODE)
        return (pilot.std(axis=1) > _MAX_SPREAD) | (is_heavy & matters).any(axis=1)

    def with_components(self, rows: Evidence, streams: np.ndarray) -> Evidence:
        """Return the rows with their mixtures. Each round climbs from the heaviest samples."""
        stack = self.stack
        n_starts = int(np.clip(_SECONDS_FOR_STARTS / sample_seconds(stack), *_STARTS))
        drawn = draw_states(stack, recognition_biases(stack, rows), branch(streams, n_starts))
        starts = [self._upward(rows), self.landmarks.best(rows, n_starts), drawn]
        modes = climb(self.slopes, rows, np.concatenate(starts, axis=1))
        for _ in range(_ROUNDS):
            draws = self.weigher.draw(self._mixed(rows, modes), streams, _EXPLORING_SAMPLES)
            heaviest = np.argsort(-draws.log_weights, axis=1)[:, :n_starts, None]
            modes = modes.joined(
                climb(self.slopes, rows, np.take_along_axis(draws.states, heaviest, axis=1))
            )
        return self._mixed(rows, modes)

    def _upward(self, rows: Evidence) -> np.ndarray:
        """Return the likeliest state under the recognition weights, and the generative ones."""
        stack = self.stack
        fields = rows.proposal, rows.drive + stack.directed[0].hidden_bias
        passes = []
        for field, machines in zip(fields, (stack.recognition, stack.directed), strict=True):
            layers = [(field[:, None] > 0).astype(np.float32)]
            for machine in machines[1:]:
                layers.append((machine.hidden_field(layers[-1]) > 0).astype(np.float32))
            passes.append(np.concatenate(layers, axis=-1))
        return np.concatenate(passes, axis=1)

    def _mean_field(self, rows: Evidence, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the states that a few parallel updates lead to, and their logits."""
        n_units = starts.shape[-1]
        no_bias = np.zeros((1, n_units), np.float32)
        mean = starts.copy()
        target = np.empty_like(mean)
        for step in range(_MEAN_FIELD_STEPS):
            logits = self.slopes(rows, mean)
            activate(logits.reshape(-1, n_units), no_bias, target.reshape(-1, n_units))
            mean += _MEAN_FIELD_RATE * (target - mean)
        return (logits > 0).astype(np.float32), logits

    def _mixed(self, rows: Evidence, modes: Modes) -> Evidence:
        """Share the components between the recognition network and the distinct modes."""
        stack = self.stack
        limit = np.log1p(stack.directed[0].n_hidden / _STRAY_FLIPS)
        biases = biases_about(stack, modes.states, modes.logits, limit)
        log_mass = modes.log_joint + _log_breadth(modes.logits)
        log_mass[_repeats(modes.states)] = -np.inf
        edges = softmax(_MASS_EXPONENT * log_mass, axis=1).cumsum(axis=1)
        n_free = N_COMPONENTS - _DEFENSIVE_COMPONENTS
        points = (np.arange(n_free) + 0.5) / n_free
        chosen = (points[:, None] > edges[:, None, :-1]).sum(axis=2)
        about_modes = np.take_along_axis(biases, chosen[..., None], axis=1)
        defensive = recognition_biases(stack, rows).repeat(_DEFENSIVE_COMPONENTS, axis=1)
        return replace(rows, components=np.concatenate([defensive, about_modes], axis=1))


def _log_breadth(logits: np.ndarray) -> np.ndarray:
    """Return the log of a mode's mass over that of its peak, if its units were independent."""
    return softplus_sums(-np.abs(logits), np.zeros(logits.shape[-1], np.float32))


def _repeats(states: np.ndarray) -> np.ndarray:
    """Tell which states equal an earlier one of their row."""
    signs = 2 * states - 1
    is_equal = signs @ signs.transpose(0, 2, 1) == states.shape[-1]
    return np.tril(is_equal, -1).any(axis=2)
