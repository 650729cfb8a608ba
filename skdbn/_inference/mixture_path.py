"""The annealing path from a mixture (t = 0) to a machine (t = 1).

The base already has the modes in about their shares, so no chain has to cross between them. It is a
mixture of plain paths p*_kt, each from independent units of its own:

    p*_t(x, y) = sum_k weight_k(t) p*_kt(x, y).

The component k is drawn anew at each step, as in an expanded ensemble (Lyubartsev et al., 1992).
The hidden states y cannot then be summed out cheaply, so they are part of the chains' state.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import log_softmax, softmax

from skdbn._inference.annealing import Annealer
from skdbn._inference.factorial_path import FactorialPath, real_shares
from skdbn._inference.path import Path, Walk
from skdbn._inference.schedules import N_WINDOWS
from skdbn._kernels.components import blend_biases, reweigh_and_pick
from skdbn._kernels.products import add_dots
from skdbn._kernels.random import new_streams
from skdbn._machines.coupling import new_drive
from skdbn._machines.machine import Chains, Machine
from skdbn._mixtures.of_units import UnitMixture
from skdbn._runtime.sums import log_mean
from skdbn._units.base import draw_under

_PILOT_CHAINS = 64  # in all, but at least two from each component


@dataclass(frozen=True, eq=False)
class MixturePath(Path):
    """The bases have one row for each component."""

    log_weights: np.ndarray  # at both ends of the path
    bulges: np.ndarray  # (knots, components): how far each one's log Z_t lies above its chord

    @classmethod
    def of(cls, machine: Machine, mixture: UnitMixture) -> "MixturePath":
        """Start each component's hidden units under the field of its mean.

        Shared hidden biases would pull every cluster towards the middle, and empty the outer ones.
        """
        fields = machine.without_impossible(mixture.fields)
        hidden_base = machine.hidden_field(machine.visible.mean(fields)).astype(np.float32)
        flat = np.zeros((N_WINDOWS + 1, len(hidden_base)))
        return cls(machine, fields, hidden_base, mixture.log_weights, flat)

    @classmethod
    def joining(cls, path: Path, fields: np.ndarray, weights: np.ndarray) -> "MixturePath":
        """Add components with these visible fields, and these weights beside the path's 1."""
        own = path.log_weights if isinstance(path, MixturePath) else 0.0
        log_weights = log_softmax(np.append(own, np.log(weights))).astype(np.float32)
        fields = np.vstack([path.visible_base, fields], dtype=np.float32)
        joined = cls.of(path.machine, UnitMixture(path.machine.visible, fields, log_weights))
        # Under real units the plain path's hidden base would lead its chains into the new modes.
        kept = 1 - real_shares(path.machine)
        first = joined.hidden_base[: path.n_components]
        first += kept * (path.hidden_base - first)
        return replace(joined, n_flips=path.n_flips)

    @cached_property
    def mixture(self) -> UnitMixture:
        """The base's visible part."""
        return UnitMixture(self.machine.visible, self.visible_base, self.log_weights)

    @property
    def n_components(self) -> int:
        return len(self.log_weights)

    def walk(self, chains: Chains) -> Walk:
        return _MixtureWalk(self, chains)

    def schedule(self, n_steps: int) -> np.ndarray:
        """Components merge only once (1 - t) times their distance is about a nat: slow down."""
        return 1 - np.linspace(1, 0, n_steps + 1) ** 2

    def draw_base(self, streams: np.ndarray) -> np.ndarray:
        return self.mixture.sample(streams)

    @cached_property
    def log_base_sum(self) -> np.ndarray:
        return np.zeros(1)

    @cached_property
    def log_partitions(self) -> np.ndarray:
        """Of each component at t = 0, over both layers."""
        hidden = self.machine.hidden.log_partition(self.hidden_base.astype(np.float64))
        return self.mixture.log_partitions + hidden.astype(np.float32)

    def log_weights_at(self, t: float) -> np.ndarray:
        """Return the log weights less the bulges, which are straight between the knots."""
        knot = min(int(N_WINDOWS * (1 - (1 - t) ** 0.5)), N_WINDOWS - 1)  # as in `schedule`
        intercept, slope = self._lines[knot]
        return intercept + t * slope

    @cached_property
    def _lines(self) -> list[tuple[np.ndarray, np.ndarray]]:
        knots = self.schedule(N_WINDOWS)[:, None]
        heights = self.log_weights - self.bulges
        slopes = np.diff(heights, axis=0) / np.diff(knots, axis=0)
        return list(zip(heights[:-1] - knots[:-1] * slopes, slopes, strict=True))

    def owners(self, visible: np.ndarray) -> np.ndarray:
        """Return the component whose base suits each state best."""
        fits = visible @ self.visible_base.T - self.log_partitions
        return (fits + self.machine.hidden_mean(visible) @ self.hidden_base.T).argmax(axis=1)

    def start_hidden(self, visible: np.ndarray, t: float, streams: np.ndarray) -> np.ndarray:
        if t == 1:
            return self.machine.draw_hidden(visible, streams)
        labels = self.mixture.draw_labels(streams, visible)
        return draw_under(self.machine.hidden, self.hidden_base[labels], streams)

    def levelled(self, annealer: Annealer, n_steps: int) -> "MixturePath":
        """Return the path on which each component keeps its share from end to end.

        A component's log Z_t can bulge tens of nats further than another's. With fixed weights it
        would draw all chains into its mode midway, and they could not return. Chains that each keep
        to one component measure the bulges.
        """
        labels = self._pilot_labels()
        plain = self._plain(labels)
        schedule = self.schedule(N_WINDOWS * max(1, n_steps // N_WINDOWS))
        run, _ = annealer.forward(plain, len(labels), schedule)
        work = run.increments.cumsum(axis=0)  # (windows, chains)
        work -= self.schedule(N_WINDOWS)[1:, None] * work[-1]
        work = work.reshape(N_WINDOWS, self.n_components, -1)
        bulges = work.mean(axis=2) - work.mean(axis=(1, 2))[:, None]
        return replace(self, bulges=np.pad(_signal_share(work) * bulges, [(1, 0), (0, 0)]))

    def reweighted(self, annealer: Annealer, n_steps: int) -> "MixturePath":
        """Move the components' weights halfway to the masses that a few chains from each find.

        However wrong those are, no component loses more than half its chains.
        """
        labels = self._pilot_labels()
        starts = self._plain(labels).draw_base(new_streams(annealer.rng, len(labels)))
        log_ratios = annealer.run(self, starts, self.schedule(n_steps)).log_ratios
        log_ratios = log_ratios.reshape(self.n_components, -1)
        gains = log_mean(log_ratios)
        log_masses = self.log_weights + _signal_share(log_ratios[None]) * gains
        weights = (softmax(log_masses) + softmax(self.log_weights.astype(float))) / 2
        return replace(self, log_weights=np.log(weights).astype(np.float32))

    def _pilot_labels(self) -> np.ndarray:
        return np.arange(self.n_components).repeat(max(2, _PILOT_CHAINS // self.n_components))

    def _plain(self, labels: np.ndarray) -> FactorialPath:
        """Return the path of chains that each keep to the component with their label."""
        bases = self.visible_base[labels], self.hidden_base[labels]
        return FactorialPath(self.machine, *bases, n_flips=self.n_flips)


def _signal_share(values: np.ndarray) -> float:
    """Return how much of the spread of the components' means is real, as James and Stein shrink.

    `values` has the shape (any, components, chains).
    """
    noise = values.var(axis=2, ddof=1).mean() / values.shape[2]
    spread = values.mean(axis=2).var(axis=1).mean()
    return float(1 - noise / spread) if spread > noise else 0.0


class _MixtureWalk:
    def __init__(self, path: MixturePath, chains: Chains) -> None:
        self.path = path
        self.chains = chains
        bases = path.visible_base, path.hidden_base
        self._fits = [new_drive(base.T.copy(), chains.shape) for base in bases]
        self._labels = np.empty(len(chains.visible), np.int64)
        self._biases = np.empty_like(chains.visible), np.empty_like(chains.hidden)
        self._log_weights = np.empty((2, path.n_components))  # before a step and after it
        self._t: float | None = None  # after the last step

    def reweigh(self, old: float, new: float, log_weights: np.ndarray) -> None:
        path, chains = self.path, self.chains
        of_visible, of_hidden = self._fits
        of_visible.update(chains.visible)
        of_hidden.update(chains.hidden)
        fits = of_visible.values + of_hidden.values
        fits -= path.log_partitions  # log q(x | k) + log q(y | k)
        weights = self._log_weights
        weights[0] = weights[1] if old == self._t else path.log_weights_at(old)
        weights[1], self._t = path.log_weights_at(new), new
        reweigh_and_pick(fits, weights, 1 - old, 1 - new, chains.streams, self._labels, log_weights)
        add_dots(chains.hidden, chains.up, new - old, log_weights)
        add_dots(chains.hidden, chains.hidden_bias, new - old, log_weights)
        chains.add_visible_terms(chains.visible_bias, new - old, log_weights)

    def move(self, old: float, new: float) -> None:
        path, chains = self.path, self.chains
        visible_bias, hidden_bias = self._biases
        blend_biases(path.visible_base, self._labels, chains.visible_bias[0], new, visible_bias)
        blend_biases(path.hidden_base, self._labels, chains.hidden_bias[0], new, hidden_bias)
        # To retrace the forward run, a reverse one moves the layers in the other order.
        if new >= old:
            chains.draw_hidden(new, hidden_bias)
        path.move_visible(chains, new, visible_bias, hidden_bias)
        if new < old:
            chains.draw_hidden(new, hidden_bias)
