"""Samplers for the negative phase: contrastive divergence, persistent chains and tempering."""

import numpy as np

from skdbn._kernels.random import draw_bits, new_streams
from skdbn._machines.base import Machine
from skdbn._machines.chains import Chains
from skdbn._machines.path import Path
from skdbn._training.learner import Recipe

N_REPLICAS = 8
_LADDER = np.sqrt(np.linspace(1, 0.2, N_REPLICAS)).tolist()


class Persistent:
    """PCD: chains that go on from one update to the next."""

    def __init__(
        self, machine: Machine, recipe: Recipe, start: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.n_steps, self.rng = recipe.n_gibbs_steps, rng
        self.chains = self._start(machine, start, recipe.n_chains)

    def _start(self, machine: Machine, start: np.ndarray, n_chains: int) -> Chains:
        states = start[np.arange(n_chains) % len(start)]
        chains = Chains(machine, states, new_streams(self.rng, n_chains))
        chains.draw_hidden()
        return chains

    @property
    def states(self) -> np.ndarray:
        """The visible states to start from when training goes on."""
        return self.chains.visible

    def draw(self, batch: np.ndarray, up: np.ndarray) -> Chains:
        """Return chains at negative samples. `up` is the batch's field on the hidden units."""
        # Going on from the hidden states saves recomputing their field with the new weights.
        chains = self.chains
        chains.forget()
        chains.draw_visible()
        if self.n_steps > 1:
            chains.run(self.n_steps - 1)
        return chains

    def keep(self, probability: np.ndarray) -> None:
        """Draw the hidden states to go on from, given their `probability` after `draw`."""
        draw_bits(probability, self.chains.streams, self.chains.hidden)


class Contrastive(Persistent):
    """CD(n): chains that start at the batch."""

    def draw(self, batch: np.ndarray, up: np.ndarray) -> Chains:
        if len(batch) != len(self.chains.visible):
            self.chains = self._start(self.chains.machine, batch, len(batch))
        self.chains.visible[:], self.chains.up[:] = batch, up
        self.chains.draw_hidden()
        return super().draw(batch, up)


class Tempered(Persistent):
    """Parallel tempering: replicas along the annealing path swap states with their neighbours."""

    def __init__(
        self, machine: Machine, recipe: Recipe, start: np.ndarray, rng: np.random.Generator
    ) -> None:
        super().__init__(machine, recipe, start, rng)
        parts = np.array_split(start, N_REPLICAS)
        if len(start) != N_REPLICAS * recipe.n_chains:  # not the `states` of an earlier run
            parts = [start] * N_REPLICAS
        self.replicas = [self._start(machine, part, recipe.n_chains) for part in parts]
        self.chains, self.typical, self.parity = self.replicas[0], start, 0

    @property
    def states(self) -> np.ndarray:
        return np.concatenate([replica.visible for replica in self.replicas])

    def draw(self, batch: np.ndarray, up: np.ndarray) -> Chains:
        path = Path.matched_to(self.chains.machine, self.typical[:128])
        for replica in self.replicas:
            replica.refresh()
        self.parity = 1 - self.parity
        for cold in range(self.parity, N_REPLICAS - 1, 2):
            self._swap(path, cold)
        for replica, t in zip(self.replicas, _LADDER, strict=True):
            for _ in range(self.n_steps):
                path.step(replica, t)
        return self.chains

    def _swap(self, path: Path, rung: int) -> None:
        (cold, hot), (t_cold, t_hot) = self.replicas[rung : rung + 2], _LADDER[rung : rung + 2]
        log_ratio = np.zeros(len(cold.visible))
        path.add_log_ratio(cold, t_cold, t_hot, log_ratio)
        path.add_log_ratio(hot, t_hot, t_cold, log_ratio)
        swaps = -self.rng.exponential(size=len(log_ratio)) < log_ratio
        cold.visible[swaps], hot.visible[swaps] = hot.visible[swaps], cold.visible[swaps]
        cold.refresh()
        hot.refresh()


SAMPLERS = {"pcd": Persistent, "cd": Contrastive, "pt": Tempered}
