"""The hidden layers of a deep machine given x: a smaller machine, with biases for each row."""

from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from skdbn._kernels.products import row_dots
from skdbn._kernels.sweeps import mean_field_sweep
from skdbn._machines.bipartite import Bipartite
from skdbn._machines.lateral import Lateral
from skdbn._machines.machine import Machine
from skdbn._runtime.blocks import CACHED_ELEMENTS, row_slices
from skdbn._runtime.sums import log_sum, log_sum_products
from skdbn._units.binary import Binary
from skdbn._units.protocols import list_states

_SURE_LOGIT = 30


def above(machine: Machine, n_given: int) -> Machine:
    """Return the machine without its first visible units, which leaves it binary."""
    rest = slice(n_given, None)
    sides = Binary(machine.n_visible - n_given), machine.hidden
    arrays = machine.weights[:, rest], machine.visible_bias[rest], machine.hidden_bias
    if isinstance(machine, Lateral):
        return Lateral(*sides, *arrays, np.ascontiguousarray(machine.lateral[rest, rest]))
    return Bipartite(*sides, *arrays)


def listing_work(upper: Machine) -> float:
    """Return the terms that one row's exact sum evaluates."""
    by_latents = 2**upper.n_visible * max(1, upper.n_hidden)
    return min(by_latents, 2**upper.n_hidden) if isinstance(upper, Bipartite) else by_latents


@dataclass(frozen=True, eq=False)
class GivenRows:
    """p*(x, latents, hidden) = exp(constant - E), with E that of `upper` under a row's biases."""

    upper: Machine
    visible_bias: np.ndarray
    hidden_bias: np.ndarray
    constant: np.ndarray

    @classmethod
    def of(cls, machine: Machine, upper: Machine, x: np.ndarray) -> "GivenRows":
        """`upper` is what lies `above` x in the machine."""
        n_given = x.shape[1]
        states = np.hstack([x, np.zeros((len(x), upper.n_visible), x.dtype)])
        constant = machine.conditional.own_term(states) + x @ machine.visible_bias[:n_given]
        visible_bias = np.tile(upper.visible_bias, (len(x), 1))
        if isinstance(machine, Lateral):
            visible_bias += x @ machine.lateral[:n_given, n_given:]
        hidden_bias = machine.hidden_bias + x @ machine.upward[:n_given]
        return cls(upper, visible_bias, hidden_bias, constant)

    def __getitem__(self, rows: Any) -> "GivenRows":
        arrays = self.visible_bias[rows], self.hidden_bias[rows], self.constant[rows]
        return GivenRows(self.upper, *arrays)

    def repeated(self, count: int) -> "GivenRows":
        return self[np.arange(len(self.constant)).repeat(count)]

    def bounded(self) -> "GivenRows":
        """Move what an outlier adds to the biases of sure units into the float64 constant."""
        couplings = np.abs(self.upper.weights)
        on_latents = couplings.sum(axis=0)
        if isinstance(self.upper, Lateral):
            on_latents += np.abs(self.upper.lateral).sum(axis=0)
        limits = _SURE_LOGIT + on_latents, _SURE_LOGIT + couplings.sum(axis=1)
        pairs = list(zip((self.visible_bias, self.hidden_bias), limits, strict=True))
        excess = sum(np.maximum(bias - limit, 0).sum(axis=1) for bias, limit in pairs)
        visible_bias, hidden_bias = (np.clip(bias, -limit, limit) for bias, limit in pairs)
        return GivenRows(self.upper, visible_bias, hidden_bias, self.constant + excess)

    def frozen(self, upper: Machine) -> "GivenRows":
        """Return this in float32, given a frozen copy of `upper`."""
        biases = self.visible_bias.astype(np.float32), self.hidden_bias.astype(np.float32)
        return GivenRows(upper, *biases, self.constant)

    @property
    def machine(self) -> Machine:
        """The machine whose biases have a row for each row."""
        machine = copy(self.upper)
        machine.visible_bias = self.visible_bias
        machine.hidden_bias = self.hidden_bias
        return machine

    def fields(self, latents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean fields of both sides, given the latents' means."""
        machine = self.machine
        hidden_field = machine.hidden_field(latents)
        return machine.slope_field(latents, machine.hidden.mean(hidden_field)), hidden_field

    def mean_field(self, latents: np.ndarray, n_updates: int) -> np.ndarray:
        """Return the latents' float64 means after updates that each raise `bound`."""
        latents = np.array(latents, float, order="C")
        for _ in range(n_updates):
            if isinstance(self.upper, Lateral):
                mean_field_sweep(self.visible_bias, self.upper.lateral, latents)
            else:
                latents = self.upper.visible.mean(self.fields(latents)[0])
        return latents

    def bound(self, latents: np.ndarray) -> np.ndarray:
        """Return the variational bound on log p*(x), less `constant`, under these means."""
        both = np.clip([latents, 1 - latents], np.finfo(float).tiny, 1)
        entropy = -np.sum(both * np.log(both), axis=(0, 2))
        own = self.upper.conditional.own_term(latents) + row_dots(latents, self.visible_bias)
        return entropy + own + self.upper.hidden.log_partition(self.machine.hidden_field(latents))

    def log_sums(self) -> np.ndarray:
        """Return log p*(x) exactly, less `constant`."""
        upper = self.upper
        by_hidden = isinstance(upper, Bipartite) and listing_work(upper) == 2**upper.n_hidden
        units = upper.hidden if by_hidden else upper.visible
        total = np.full(len(self.constant), -np.inf)
        for part in row_slices(2**units.width, sum(upper.weights.shape), CACHED_ELEMENTS):
            states = list_states(units, part)
            if by_hidden:
                summed = upper.visible.log_partition(upper.visible_field(states))
                terms = log_sum_products(self.hidden_bias, states, summed)
            else:
                terms = self._over_latents(states)
            total = np.logaddexp(total, terms)
        return total

    def _over_latents(self, states: np.ndarray) -> np.ndarray:
        upper = self.upper
        if not upper.n_hidden:
            own = upper.conditional.own_term(states) + np.zeros(len(states))
            return log_sum_products(self.visible_bias, states, own)
        drive = upper.hidden_drive(states)
        blocks = row_slices(len(self.constant), drive.size, CACHED_ELEMENTS)
        summed = [upper.hidden.log_partition(self.hidden_bias[b, None] + drive) for b in blocks]
        return log_sum(self.visible_bias @ states.T + np.concatenate(summed))

    def draw(self, latents: np.ndarray, n_steps: int, streams: np.ndarray) -> np.ndarray:
        """Take Gibbs steps from these latents, which may be means. All arrays are float32."""
        chains = self.upper.chains(latents, streams)
        for _ in range(n_steps):
            chains.draw_hidden(1.0, self.hidden_bias)
            chains.draw_visible(1.0, self.visible_bias)
        return chains.visible
