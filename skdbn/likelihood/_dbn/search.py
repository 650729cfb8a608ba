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
    LARGEST_LOGIT,
    N_COMPONENTS,
    MixtureWeigher,
    biases_about,
    draw_states,
    log_components,
    recognition_biases,
)

# The quick look
_PILOT_SAMPLES = 16  # they need only give p*(x) to within a nat or two
_MAX_SPREAD = 2.0  # of the pilot's log-weights; normal ones would need over 4,096 samples
_MAX_SECOND_MOMENT = 12  # of the weights over their mean; more would need over 1,000 samples
_SCOUTED_LANDMARKS = 3
_MEAN_FIELD_STEPS = 3
_MEAN_FIELD_RATE = 0.7  # undamped, units that explain each other away flip in step
_HEAVY_WEIGHT = 30  # times the mean weight: too rare a state for a row's first samples
_LIGHT_MODE = 1e-3  # of p*(x); far below what matters, since the quick look only nears a mode

# The search
_STARTS = 1, 12  # of each kind, in the largest nets and in small ones
_SECONDS_FOR_STARTS = 3e-4  # nominal, for each kind; a climb takes about a sample for each unit
_ROUNDS = 2
_EXPLORING_SAMPLES = 128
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
        """Tell for each row whether its weights under q are uneven, or hide a mode that matters."""
        stack = self.stack
        pilot = self._pilot(rows, streams)
        states, logits = self._scout(rows)
        recognition = recognition_biases(stack, rows)

        first = slice(stack.directed[0].n_hidden)
        log_moment = _log_second_moment(logits[:, 0, first], recognition[:, 0, first])
        is_uneven = (pilot.std(axis=1) > _MAX_SPREAD) | (log_moment > np.log(_MAX_SECOND_MOMENT))

        log_posterior = log_joint(stack, rows, states) - log_mean(pilot)[:, None]
        log_q = log_components(stack, recognition, states)[..., 0]
        is_heavy = log_posterior - log_q > np.log(_HEAVY_WEIGHT)
        matters = log_posterior + _log_breadth(logits) > np.log(_LIGHT_MODE)
        return is_uneven | (is_heavy & matters).any(axis=1)

    def with_components(self, rows: Evidence, streams: np.ndarray) -> Evidence:
        """Return the rows with their mixtures. Each round climbs from the heaviest samples."""
        stack = self.stack
        climb_seconds = sample_seconds(stack) * self.landmarks.states.shape[1]
        n_starts = int(np.clip(_SECONDS_FOR_STARTS / climb_seconds, *_STARTS))
        starts = [
            self._scout(rows)[0],
            self.landmarks.best(rows, n_starts),
            draw_states(stack, recognition_biases(stack, rows), branch(streams, n_starts)),
        ]
        modes = climb(self.slopes, rows, np.concatenate(starts, axis=1))
        for _ in range(_ROUNDS):
            draws = self.weigher.draw(self._mixed(rows, modes), streams, _EXPLORING_SAMPLES)
            heaviest = np.argsort(-draws.log_weights, axis=1)[:, :n_starts, None]
            samples = np.take_along_axis(draws.states, heaviest, axis=1)
            modes = climb(self.slopes, rows, samples, modes)
        return self._mixed(rows, modes)

    def _pilot(self, rows: Evidence, streams: np.ndarray) -> np.ndarray:
        """Return a few log-weights under q."""
        if self.weigher.fused:
            return self.weigher.fused(rows, streams, _PILOT_SAMPLES)[0]
        return quick_log_weights(self.stack, rows, streams, _PILOT_SAMPLES)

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

    def _scout(self, rows: Evidence) -> tuple[np.ndarray, np.ndarray]:
        """Return the states that mean-field updates lead to, and their logits. q's own is first."""
        starts = self._upward(rows), self.landmarks.best(rows, _SCOUTED_LANDMARKS)
        mean = np.concatenate(starts, axis=1)
        n_units = mean.shape[-1]
        no_bias = np.zeros((1, n_units), np.float32)
        target = np.empty_like(mean)
        logits = self.slopes(rows, mean)
        for _ in range(_MEAN_FIELD_STEPS - 1):
            activate(logits.reshape(-1, n_units), no_bias, target.reshape(-1, n_units))
            mean += _MEAN_FIELD_RATE * (target - mean)
            logits = self.slopes(rows, mean)
        return (logits > 0).astype(np.float32), logits

    def _mixed(self, rows: Evidence, modes: Modes) -> Evidence:
        """Share the components between the recognition network and the distinct modes."""
        stack = self.stack
        limit = np.log1p(stack.directed[0].n_hidden / _STRAY_FLIPS)
        biases = biases_about(stack, modes.states, modes.logits, limit)
        log_mass = modes.log_joint + _log_breadth(modes.logits)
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


def _log_second_moment(logits: np.ndarray, proposal: np.ndarray) -> np.ndarray:
    """Return log E_q[(p / q)^2] for independent units with these logits under p and under q."""
    no_bias = np.zeros(logits.shape[-1], np.float32)
    p = np.clip(logits, -LARGEST_LOGIT, LARGEST_LOGIT)
    q = np.ascontiguousarray(proposal)
    normalisers = softplus_sums(q, no_bias) - 2 * softplus_sums(p, no_bias)
    return softplus_sums(2 * p - q, no_bias) + normalisers
